// Applications, and for one the tree of its components down to the cause of any fault.
import { object } from '../core/api.js';
import { h } from '../core/dom.js';
import { capital, clip, number, words } from '../core/format.js';
import { hrefOf } from '../core/route.js';
import { badge, bar, callout, choices, empty, link, nameOf, note, stateOf, toneOf, when } from '../parts/bits.js';
import { detail, timelineTab } from '../parts/detail.js';
import { listing } from '../parts/listing.js';
import { pager, pageSize } from '../parts/table.js';
import { branch, maxOpen, toggle, toggled, tree } from '../parts/tree.js';

function readiness({ counts: { total = 0, ready, progressing, failed } = {} }) {
  return h('span.slots', h('span.number', `${number(ready)} / ${number(total)}`), bar([['good', ready, 'ready'], ['busy', progressing, 'progressing'], ['bad', failed, 'failed']]));
}

const staleness = (stale) => stale && h('span.label', { title: 'Its worker cannot be reached, so this is what was last known' }, 'stale');

export const applications = listing({
  kind: 'application', title: 'Applications', first: 'roost apply -f application.yaml',
  columns: (scope) => ({
    Name: (a) => nameOf('application', a, scope), State: (a) => stateOf('application', a), 'Ready.roomy': (a) => readiness(a.status),
    'Why.wide': ({ status }) => [staleness(status.stale), status.state !== 'READY' && note(status.message, toneOf(status.state) === 'bad' ? 'bad' : null)],
    'Changed.number.faint': (a) => when(a.metadata.updateTime),
  }),
});

const isChild = (component) => component.kind === 'application' && component.reason !== 'Missing';

// Children that are not ready are open unless the address says otherwise, so the cause is in sight.
async function readTree(scope, { tenant, name }) {
  const flipped = toggled(scope);
  const nodes = new Map();
  async function read(application, parameters) {
    nodes.set(application, null);
    const path = object(tenant, 'application', application);
    const [{ status }, page] = await Promise.all([scope.read(path), scope.read(`${path}/components`, { pageSize, ...parameters })]);
    const { fault, core } = status;
    const offPage = fault && !parameters?.state && ![core, ...page.items].some((c) => c?.kind === fault.kind && c.name === fault.name);
    const components = offPage ? [fault, ...page.items] : page.items;
    nodes.set(application, { status, components, next: page.nextPageToken });
    const wanted = components.filter((c) => isChild(c) && c.ready === flipped.includes(c.name));
    // Those that were asked for by name are sure of a place.
    wanted.sort((a, b) => flipped.includes(b.name) - flipped.includes(a.name) || (b.name === fault?.name) - (a.name === fault?.name));
    await Promise.all(wanted.map((c) => !nodes.has(c.name) && nodes.size <= maxOpen && read(c.name).catch((error) => error.code === 'NOT_FOUND' || Promise.reject(error))));
  }
  await read(name, { state: scope.query.state, pageToken: scope.query.page });
  return nodes;
}

function components(nodes, { metadata: { tenant, name }, status }, scope) {
  // An application that is a component twice has its own components shown once.
  const drawn = new Set([name]);

  function row(component, role) {
    const { kind, name: own, state, ready, reason, message, stale } = component;
    const below = isChild(component) && !drawn.has(own) && nodes.get(own);
    if (below) drawn.add(own);
    return branch(`${role} ${own}`, [
      h('span.kind', role), reason === 'Missing' ? h('span.name', own) : h('a.name', { href: hrefOf(kind, tenant, own), 'data-row': true }, own),
      badge(state), isChild(component) && toggle(scope, own, Boolean(below)), staleness(stale),
      !ready && !below && note(message || words(reason), state === 'FAILED' ? 'bad' : null),
    ], below ? [rows(below), below.next && branch('more', h('a', { href: hrefOf(kind, tenant, own) }, `All ${number(below.status.counts.total)} components`))] : []);
  }

  const rows = (node) => [node.status.core && row(node.status.core, 'core'), ...node.components.map((component) => row(component, component.kind))].filter(Boolean);
  const { total = 0, ready = 0, progressing = 0, failed = 0 } = status.counts ?? {};
  const top = rows(nodes.get(name));
  return [
    h('.toolbar', choices('state', scope.query.state, [['', 'All', total], ['FAILED', 'Failed', failed], ['PROGRESSING', 'Progressing', progressing], ['READY', 'Ready', ready]])),
    top.length ? tree(branch(name, [h('span.kind', 'application'), h('b.self', name), badge(status.state)], top)) : empty(total ? 'Nothing matches.' : 'It has no components, so it is not ready.'),
    pager(nodes.get(name).next),
  ];
}

export const application = detail({
  kind: 'application', section: 'Applications',
  about: ({ metadata, spec, status }) => ({
    Ready: readiness(status), Reason: status.reason && capital(words(status.reason)), Since: when(status.conditions?.find((c) => c.status === 'TRUE')?.lastTransitionTime),
    Parent: link('application', metadata.tenant, spec?.parent),
  }),
  alerts: ({ status }) => [
    status.state !== 'READY' && status.message && callout(toneOf(status.state), capital(clip(status.message, 2000))),
    status.stale && callout('busy', 'A worker cannot be reached, so part of this is what was last known.'),
  ],
  tabs: { components: { label: 'Components', load: readTree, render: components }, timeline: timelineTab },
});
