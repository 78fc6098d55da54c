// Executables and replica sets.
import { h } from '../core/dom.js';
import { clip, number } from '../core/format.js';
import { href, route } from '../core/route.js';
import { count } from '../core/state.js';
import { badge, labels, link, nameOf, note, stateOf, when } from '../parts/bits.js';
import { detail, logsTab, timelineTab } from '../parts/detail.js';
import { listing } from '../parts/listing.js';
import { workerLink } from './actors.js';

const commandLine = (spec) => h('span.mono', clip([spec?.executablePath, ...(spec?.args ?? [])].join(' ')));

function top() {
  return h('nav.choices', [['executable', 'Executables'], ['replicaset', 'Replica sets']].map(([kind, label]) =>
    h('a', { href: href([`${kind}s`]), 'aria-current': route().path[0] === `${kind}s` && 'true' }, label, h('span.count', number(count(kind))))));
}

export const executables = listing({
  kind: 'executable', title: 'Executables', top, first: 'roost run -- COMMAND',
  columns: (scope) => ({
    Name: (e) => nameOf('executable', e, scope), State: (e) => stateOf('executable', e), 'Exit.number': (e) => e.status.exitCode, 'Worker.quiet': (e) => workerLink(e.status.worker),
    'Notes.wide': (e) => note(e.status.message) || commandLine(e.spec), 'Changed.number.faint': (e) => when(e.metadata.updateTime),
  }),
});

export const executable = detail({
  kind: 'executable', section: 'Executables', tabs: { logs: logsTab, timeline: timelineTab },
  about: ({ metadata, spec, status }) => ({
    Command: commandLine(spec), Worker: workerLink(status.worker), Health: status.healthStatus && badge(status.healthStatus), 'Exit code': status.exitCode,
    'Replica of': link('replicaset', metadata.tenant, status.replica?.set), Started: when(status.startupTimestamp), Ended: when(status.finishTimestamp),
  }),
});

const running = ({ spec, status }) => `${number(status.runningReplicas)} / ${number(spec.replicas ?? 1)}`;

export const replicasets = listing({
  kind: 'replicaset', title: 'Replica sets', top, first: 'roost replicaset create NAME --replicas 3 -- COMMAND',
  columns: (scope) => ({
    Name: (r) => nameOf('replicaset', r, scope), State: (r) => stateOf('replicaset', r), 'Running.number': running, 'Restarts.number': (r) => number(r.status.restarts),
    'Notes.wide': (r) => note(r.status.message) || labels(r.metadata.labels, 3), 'Changed.number.faint': (r) => when(r.metadata.updateTime),
  }),
});

export const replicaset = detail({
  kind: 'replicaset', section: 'Replica sets',
  about: (item) => ({
    Command: commandLine(item.spec.template?.spec), Running: running(item), Healthy: item.status.healthyReplicas, Failed: item.status.failedReplicas,
    Restarts: number(item.status.restarts), 'Next restart': when(item.status.nextRestartTime),
  }),
});
