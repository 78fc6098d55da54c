// Workers and their slots.
import { path } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, number } from '../core/format.js';
import { badge, bar, empty, heading, labels, nameOf, note } from '../parts/bits.js';
import { detail, timelineTab } from '../parts/detail.js';
import { pager, readPage, table } from '../parts/table.js';
import { actorColumns } from './actors.js';

const maxCells = 48;

export const isUp = ({ worker }) => !['OFFLINE', 'LOST'].includes(worker.status.state);

export function workerState({ status }) {
  return status.unreachable && !['OFFLINE', 'LOST'].includes(status.state) ? badge('UNREACHABLE', 'bad') : badge(status.state);
}

// slots has a cell for each, or a bar if there are many.
export function slots(load) {
  const { usedSlots, freeingSlots, worker: { spec } } = load;
  const parts = [['good', usedSlots - freeingSlots, 'in use'], ['busy', freeingSlots, 'being freed'], ['none', Math.max(0, spec.slots - usedSlots), 'free']];
  const cells = () => h('span.cells', parts.flatMap(([tone, amount, label]) => Array.from({ length: amount }, () => h('i', { class: tone, title: label }))));
  return h('span.slots', { class: !isUp(load) && 'down' }, h('span.number', `${number(usedSlots)} / ${number(spec.slots)}`), spec.slots > maxCells ? bar(parts) : cells());
}

function share(reserved, capacity, format) {
  return Number(capacity) > 0 && `${format(reserved ?? 0)} / ${format(capacity)}`;
}

const cores = (milli) => number(milli / 1000);

export const workers = {
  title: () => 'Workers',
  load: (scope) => scope.read('console/workers'),
  render: ({ items }, scope) => [
    heading(null, 'Workers'),
    h('.card', items.length ? table(items, {
      Name: ({ worker }) => nameOf('worker', worker, scope),
      State: ({ worker }) => workerState(worker),
      'Slots.roomy': slots,
      'Cores.number': ({ worker, reserved }) => share(reserved?.milliCpu, worker.spec.capacity?.milliCpu, cores),
      'Memory.number': ({ worker, reserved }) => share(reserved?.memoryBytes, worker.spec.capacity?.memoryBytes, bytes),
      Sandboxes: ({ worker }) => (worker.spec.sandbox ? 'yes' : h('span.faint', 'no')),
      'Notes.wide': ({ worker }) => note(worker.status.message) || labels(worker.metadata.labels, 4),
    }, (load) => load.worker.metadata.uid) : empty('No worker has joined, so nothing can run.', 'roost worker run --name w1')),
  ],
};

export const worker = detail({
  kind: 'worker', section: 'Workers',
  about: ({ spec, status }) => ({
    Slots: spec.slots, Executables: `up to ${number(spec.maxExecutables)}`, Cores: spec.capacity?.milliCpu && cores(spec.capacity.milliCpu),
    Memory: spec.capacity?.memoryBytes && bytes(spec.capacity.memoryBytes), Sandboxes: spec.sandbox ? 'yes' : 'no', Drained: status.cordoned && 'until it is resumed',
  }),
  tabs: {
    actors: {
      label: 'Actors',
      load: (scope, { name }) => readPage(scope, path('console', 'workers', name, 'actors')),
      render: ({ items, nextPageToken }, _, scope) => [
        items.length ? table(items, { ...actorColumns({ ...scope, tenant: '' }), 'Worker.quiet': null }) : empty('No actor is on this worker.'), pager(nextPageToken),
      ],
    },
    timeline: timelineTab,
  },
});
