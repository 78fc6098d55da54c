// An actor's tree: its ancestors, its snapshots, and the forks that start from each.
import { path } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, plural, words } from '../core/format.js';
import { hrefOf } from '../core/route.js';
import { state } from '../core/state.js';
import { badge, when } from './bits.js';
import { openFork } from './fork.js';
import { pager } from './table.js';
import { branch, maxOpen, toggle, toggled, tree } from './tree.js';

export async function readLineage(scope, tenant, name) {
  const read = (actor, pageToken) => scope.read(`console/${path('tenants', tenant, 'actors', actor, 'lineage')}`, { pageToken });
  const [own, ...opened] = await Promise.all([read(name, scope.query.page), ...toggled(scope).slice(-maxOpen).map((fork) => read(fork).catch(() => null))]);
  return { own, opened: new Map(opened.filter(Boolean).map((lineage) => [lineage.actor.name, lineage])) };
}

export function lineage({ own, opened }, actor, scope) {
  const { tenant } = actor.metadata;
  const kind = (word) => h('span.kind', word);
  const relative = ({ name, state: word }) => [
    kind('actor'), word ? h('a.name', { href: hrefOf('actor', tenant, name, { tab: 'tree' }), 'data-row': true }, name) : h('span.name', name), badge(word ?? 'DELETED'),
  ];

  function fork(child) {
    const below = opened.get(child.name);
    return branch(child.name, [relative(child), child.forks > 0 && [toggle(scope, child.name, Boolean(below)), h('span.faint', plural(child.forks, 'fork'))]],
      below ? [offspring(below), below.nextPageToken && branch('more', h('a', { href: hrefOf('actor', tenant, child.name, { tab: 'tree' }) }, 'More forks'))] : []);
  }

  function saved({ snapshot: { metadata, spec }, tags = [] }, isOwn) {
    return [
      kind('snapshot'), h('span.mono', metadata.name), isOwn && metadata.name === actor.status.latestSnapshot && h('span.label', 'latest'), tags.map((tag) => h('span.label.tag', tag)),
      h('span.faint', words(spec.content?.scope ?? ''), ' · ', bytes(spec.content?.sizeBytes), ' · ', when(metadata.createTime)),
      isOwn && state.viewer.mayWrite && h('span.actions', h('button', { onclick: () => openFork(actor, metadata.name) }, 'Fork from here')),
    ];
  }

  // Forks stand under the snapshot that they began with, even if that is no longer kept, or was inherited.
  function offspring({ actor: parent, snapshots, forks }) {
    const from = Map.groupBy(forks, (child) => child.origin.snapshot ?? '');
    const kept = snapshots.map((entry) => entry.snapshot.metadata.name);
    const fate = (name) => (name === parent.origin?.snapshot ? 'which it began with' : 'no longer kept');
    return [
      snapshots.map((entry, i) => branch(kept[i], saved(entry, parent === own.actor), (from.get(kept[i]) ?? []).map(fork))),
      [...from].filter(([name]) => name && !kept.includes(name)).map(([name, children]) => branch(name, [kind('snapshot'), h('span.mono', name), h('span.faint', fate(name))], children.map(fork))),
      (from.get('') ?? []).map(fork),
    ].flat();
  }

  const below = offspring(own);
  let top = branch('self', [kind('actor'), h('b.self', own.actor.name), badge(own.actor.state)],
    below.length ? below : [branch('none', h('span.faint', 'No snapshots or forks of its own yet. A suspend makes a snapshot.'))]);
  own.ancestors.forEach((ancestor, i) => {
    const { snapshot } = (own.ancestors[i - 1] ?? own.actor).origin;
    top = branch(ancestor.name, [relative(ancestor), ancestor.forks > 1 && h('span.faint', plural(ancestor.forks, 'fork'))], [snapshot ? branch(snapshot, [kind('snapshot'), h('span.mono', snapshot)], [top]) : top]);
  });
  return [tree(top), pager(own.nextPageToken)];
}
