// The list of actors, and one actor.
import { h } from '../core/dom.js';
import { bytes, capital, clip, plural, span, words } from '../core/format.js';
import { state } from '../core/state.js';
import { actions } from '../parts/actions.js';
import { badge, callout, labels, link, nameOf, note, stateOf, when } from '../parts/bits.js';
import { detail, logsTab, timelineTab } from '../parts/detail.js';
import { lineage, readLineage } from '../parts/lineage.js';
import { listing } from '../parts/listing.js';

// Only the admin can open a worker.
export const workerLink = (name) => (state.viewer.tenant ? name : link('worker', '', name));

function templateLink({ metadata, spec }) {
  return spec.template.includes('/') ? spec.template : link('template', metadata.tenant, spec.template);
}

function remark({ metadata, status }) {
  if (status.message) return note(status.message, status.failure ? 'bad' : null);
  return [status.healthStatus === 'UNHEALTHY' && note('unhealthy', 'bad'), status.holds?.length > 0 && h('span.label.tag', 'held'), labels(metadata.labels, 3)];
}

export const actorColumns = (scope) => ({
  Name: (a) => nameOf('actor', a, scope),
  'State.steady': (a) => stateOf('actor', a),
  'Template.quiet': templateLink,
  'Worker.quiet': (a) => workerLink(a.status.worker),
  'Notes.wide': remark,
  'Changed.number.faint': (a) => when(a.metadata.updateTime),
  '.controls': state.viewer.mayWrite && ((a) => actions(a)),
});

export const actors = listing({ kind: 'actor', title: 'Actors', columns: actorColumns, first: 'roost actor create NAME --template TEMPLATE' });

function awake({ awakeSeconds, countTime }) {
  const total = Number(awakeSeconds) + (countTime ? Math.max(0, Math.floor((Date.now() - Date.parse(countTime)) / 1000)) : 0);
  return total ? span(total) : '0 s';
}

function about(item) {
  const { metadata: { tenant }, status } = item;
  const { origin, usage, upgrade } = status;
  return {
    Template: [templateLink(item), upgrade?.pendingFrom && h('span.faint', ` from its next wake; was ${upgrade.pendingFrom}`)],
    Goal: status.goal !== status.state && status.state !== 'CRASHED' && badge(status.goal),
    Worker: workerLink(status.worker) || (status.lastWorker && [h('span.faint', 'last on '), workerLink(status.lastWorker)]),
    Health: status.healthStatus && badge(status.healthStatus),
    'Last started': when(status.startTime),
    'Last saved': when(status.saveTime) || (!status.latestSnapshot && 'never'),
    'Asleep because': status.sleepCause && capital(words(status.sleepCause)),
    Holds: status.holds?.map(({ key, until }) => h('div', key, h('span.faint', ' ends ', when(until)))),
    Wakes: when(status.wakeTime),
    Expires: when(status.expireTime),
    'Awake in all': usage && awake(usage),
    Snapshots: status.snapshots && [status.snapshots.length, usage && h('span.faint', ` · ${bytes(usage.storedBytes)}`)],
    Crashes: status.crashes && [`${status.crashes} in a row`, Date.parse(status.retryTime) > Date.now() && h('span.faint', ' · may wake ', when(status.retryTime))],
    'Made from': origin && link('actor', tenant, origin.actor, { tab: 'tree' }),
    Volumes: status.volumes && plural(status.volumes.length, 'volume'),
  };
}

function alerts({ status: { message, failure, dataLoss, saving } }) {
  const say = (tone, text, lead) => text && callout(tone, lead && h('strong', lead), capital(clip(text, 2000)));
  return [say(failure ? 'bad' : 'busy', message), dataLoss !== message && say('busy', dataLoss, 'Data was lost. '), say('bad', saving?.failure?.message, 'The last save failed. ')];
}

export const actor = detail({
  kind: 'actor', section: 'Actors', about, alerts, buttons: (item) => actions(item, { all: true }),
  tabs: {
    timeline: timelineTab,
    tree: { label: 'Snapshots and forks', load: (scope, { tenant, name }) => readLineage(scope, tenant, name), render: lineage },
    logs: logsTab,
  },
});
