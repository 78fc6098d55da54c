// The first page: what is wrong, how full things are, and what is going on.
import { collection } from '../core/api.js';
import { h } from '../core/dom.js';
import { number, plural, words } from '../core/format.js';
import { href } from '../core/route.js';
import { count, counts, state } from '../core/state.js';
import { bar, card, choices, empty, heading, nameOf, note, stateOf, toneOf, when } from '../parts/bits.js';
import { commandPlot, wakePlot } from '../parts/plot.js';
import { table } from '../parts/table.js';
import { feed } from '../parts/timeline.js';
import { progress, subject } from './operations.js';
import { isUp, slots, workerState } from './workers.js';

const shown = 4;
const troubles = [['worker', 'LOST'], ['tenant', 'FAILED'], ['application', 'FAILED'], ['application', 'ORPHANED'], ['actor', 'CRASHED'], ['executable', 'FAILED_TO_START'], ['executable', 'UNKNOWN']];

async function readTroubles(scope) {
  const census = await scope.read('console/census', { tenant: scope.tenant });
  const present = troubles.map(([kind, word]) => census.counts.find((c) => c.kind === kind && c.state === word)).filter(Boolean);
  return Promise.all(present.map(async (trouble) => {
    const tenant = ['worker', 'tenant'].includes(trouble.kind) ? '' : scope.tenant;
    return { ...trouble, ...(await scope.read(collection(tenant, trouble.kind), { state: trouble.state, pageSize: shown })) };
  }));
}

function attention(found, scope) {
  if (!found.length) return h('p.all-well', h('span.badge.good', 'Nothing needs attention'));
  const rows = found.flatMap(({ kind, items }) => items.map((item) => ({ kind, ...item })));
  const more = found.filter((trouble) => trouble.count > shown && trouble.kind !== 'tenant');
  return card('Needs attention', more.map((t) => h('a', { href: href([`${t.kind}s`], { state: t.state }) }, `all ${plural(t.count, `${words(t.state)} ${t.kind}`)}`)),
    h('.headless', table(rows, {
      'Kind.faint': (row) => row.kind, Name: (row) => nameOf(row.kind, row, scope), State: (row) => stateOf(row.kind, row),
      'Why.wide': (row) => note(row.status.message), 'Since.number.faint': (row) => when(row.metadata.updateTime),
    })));
}

function tile(label, target, value, of, parts, caption) {
  return h('a.card.tile', { key: label, href: href([target]) }, h('h2', label), h('p', h('b', number(value)), h('span.faint', ` ${of}`)), bar(parts), h('p.faint.caption', caption));
}

function stateTile(label, kind, good) {
  const states = counts(kind);
  const order = ['good', 'busy', 'held', 'bad', 'rest'];
  const parts = states.map(([word, n]) => [toneOf(word), n, words(word)]).sort((a, b) => order.indexOf(a[0]) - order.indexOf(b[0]));
  const others = parts.filter(([, , word]) => word !== words(good)).map(([, n, word]) => `${number(n)} ${word}`);
  return tile(label, `${kind}s`, count(kind, good), states.length ? `${words(good)} of ${number(count(kind))}` : 'so far', parts, others.join(' · '));
}

function slotTile(loads) {
  const up = loads.filter(isUp);
  const [used, all] = [up.reduce((sum, load) => sum + load.usedSlots, 0), up.reduce((sum, load) => sum + load.worker.spec.slots, 0)];
  const waiting = state.census?.waitingActors;
  return tile('Slots', 'workers', used, `used of ${number(all)}`, [['good', used, 'used'], ['none', all - used, 'free']],
    [plural(up.length, 'worker'), waiting && `${plural(waiting, 'actor')} waiting`].filter(Boolean).join(' · '));
}

function workerCard(loads, scope) {
  const most = 8;
  return card('Workers', loads.length > most && h('a', { href: href(['workers']) }, `all ${number(loads.length)}`), loads.length
    ? h('.headless', table(loads.slice(0, most), { Name: (load) => nameOf('worker', load.worker, scope), State: (load) => workerState(load.worker), 'Slots.wide': slots }, (load) => load.worker.metadata.uid))
    : empty('No worker has joined, so nothing can run.', 'roost worker run --name w1'));
}

function operationCard(operations, scope) {
  return card('Operations', h('a', { href: href(['operations']) }, 'all'), operations.length
    ? h('.headless', table(operations.slice(0, shown), {
      // Half the page has no room for both the progress and the time.
      Operation: (o) => subject(o, scope), State: (o) => stateOf('operation', o), 'Progress.wide': (o) => progress(o) || h('span.faint', when(o.metadata.createTime)),
    }))
    : empty('There are no operations.'));
}

export const overview = {
  title: () => 'Overview',
  async load(scope) {
    const { tenant, query } = scope;
    const [found, activity, operations, workers] = await Promise.all([
      readTroubles(scope), scope.read('console/activity', { tenant, span: query.span }), scope.read('console/operations', { tenant }),
      !state.viewer.tenant && scope.read('console/workers'),
    ]);
    return { found, activity, operations: operations.items, loads: workers.items };
  },
  render({ found, activity, operations, loads }, scope) {
    return [
      heading(null, 'Overview', choices('span', scope.query.span, [['5m', '5 min'], ['', '15 min'], ['1h', '1 h']])),
      h('.tiles', { key: 'tiles' }, stateTile('Actors', 'actor', 'RUNNING'), loads && slotTile(loads), stateTile('Applications', 'application', 'READY'), stateTile('Executables', 'executable', 'RUNNING')),
      attention(found, scope),
      h('.columns', { key: 'plots' }, wakePlot(activity), commandPlot(activity)),
      h('.columns', { key: 'lists' }, h('.stack', loads && workerCard(loads, scope), operationCard(operations, scope)), card('Changes', null, feed(state.changes, scope))),
    ];
  },
};
