// Pools, with who holds their items and who waits.
import { path } from '../core/api.js';
import { h } from '../core/dom.js';
import { capital, clip, number, seconds, span } from '../core/format.js';
import { bar, callout, card, choices, empty, link, nameOf, note, stateOf, when } from '../parts/bits.js';
import { detail, timelineTab } from '../parts/detail.js';
import { listing } from '../parts/listing.js';
import { pager, readPage, table } from '../parts/table.js';

const phaseTones = new Map(Object.entries({ free: 'good', busy: 'held', leased: 'held', dirty: 'busy', cleaning: 'busy' }));

// A phase is free text, so it is shown as it is.
const phase = (text) => h('span.badge', { class: phaseTones.get(text) ?? 'rest' }, clip(text, 40));
const phases = ({ phases: counts = {} }) => Object.entries(counts).map(([text, n]) => [phaseTones.get(text) ?? 'rest', n, clip(text, 40)]);
const size = (status) => phases(status).reduce((sum, [, n]) => sum + n, 0);
const summary = (status) => phases(status).map(([, n, text]) => `${number(n)} ${text}`).join(' · ');
const leased = (status) => h('span.slots', h('span.number', `${number(status.leased)} / ${number(size(status))}`), bar(phases(status)));

export const pools = listing({
  kind: 'pool', title: 'Pools', first: 'roost pool create NAME --items a,b',
  columns: (scope) => ({
    Name: (p) => nameOf('pool', p, scope), State: (p) => stateOf('pool', p),
    'Leased.roomy': ({ status }) => leased(status),
    'Items.wide': ({ status }) => [note(summary(status), 'faint'), ' ', note(status.message, 'bad')],
  }),
});

const under = ({ tenant, name }, ...rest) => path('console', 'tenants', tenant, 'pools', name, ...rest);
const leaseEnd = ({ touchTime, ttl }) => ttl && when(new Date(Date.parse(touchTime) + seconds(ttl) * 1000).toISOString());
const itemName = (i) => nameOf('item', i, i.metadata);

function holders(held, { leased = 0 }) {
  return card('Holders', held.length < leased ? `${number(held.length)} of ${number(leased)}; see Items for all` : number(leased), held.length
    ? table(held, {
      Item: itemName, 'Owner.wide': (i) => note(i.status.owner), Phase: (i) => phase(i.status.phase),
      'Renewed.number.faint': (i) => when(i.status.touchTime), 'Ends.number.faint': (i) => leaseEnd(i.status),
    })
    : empty('No caller holds an item.'));
}

function queue(waiters, length) {
  const place = (waiter, i) => waiters.slice(0, i + 1).filter((other) => other.phase === waiter.phase).length;
  return card('Queue', waiters.length < length ? `the first ${waiters.length} of ${number(length)}` : number(length), waiters.length
    ? table(waiters, { 'Place.number': place, 'Owner.wide': (w) => note(w.owner), Wants: (w) => phase(w.phase), 'Waited.number': (w) => span(Math.ceil(seconds(w.waited))) })
    : empty('Nobody waits.'));
}

const itemsTab = {
  label: 'Items',
  async load(scope, target) {
    const use = await scope.read(under(target, 'use'));
    const group = scope.query.group ?? (use.staticItems ? 'static' : 'dynamic');
    return { use, group, ...(await readPage(scope, under(target, 'items', group))) };
  },
  render: ({ use, group, items, nextPageToken }) => [
    use.staticItems && use.dynamicItems && h('.toolbar', choices('group', group, [['static', 'Named', use.staticItems], ['dynamic', 'Made by the pool', use.dynamicItems]])),
    items.length ? table(items, {
      Item: itemName, Phase: (i) => phase(i.status.phase), 'Owner.roomy': (i) => note(clip(i.status.owner, 60)),
      'Notes.wide': (i) => note(i.status.message, 'bad') || link('actor', i.metadata.tenant, i.status.actor), 'Touched.number.faint': (i) => when(i.status.touchTime),
    }) : empty('The pool has no items.'),
    pager(nextPageToken),
  ],
};

export const pool = detail({
  kind: 'pool', section: 'Pools',
  about: ({ spec, status }) => ({
    Items: summary(status) || 'none', Leased: leased(status), Type: spec.type, Size: spec.maxCount && `${spec.minCount ?? 0} to ${spec.maxCount}`,
    Leases: spec.leaseTtl && span(seconds(spec.leaseTtl)), Warm: spec.actors?.warm,
  }),
  alerts: ({ metadata, status: { message, lastFailure } }) => [
    message && callout('bad', capital(clip(message))),
    lastFailure && callout('busy', 'A chore of ', lastFailure.item, ' failed ', when(lastFailure.time), ': ', clip(lastFailure.message), ' ', link('executable', metadata.tenant, lastFailure.executable)),
  ],
  tabs: {
    use: {
      // Joining a queue is no event.
      label: 'Holders and queue', bare: true, interval: 2000, load: (scope, target) => scope.read(under(target, 'use')),
      render: (use, { status }) => h('.columns.ragged', holders(use.held, status), queue(use.queue, use.queueLength)),
    },
    items: itemsTab,
    timeline: timelineTab,
  },
});

export const item = detail({
  kind: 'item',
  about: ({ metadata: { tenant }, spec, status }) => ({
    Pool: link('pool', tenant, spec.pool), Phase: phase(status.phase), Owner: status.owner, Fence: status.fence, Touched: when(status.touchTime),
    Ends: status.owner && leaseEnd(status), Actor: link('actor', tenant, status.actor),
  }),
});
