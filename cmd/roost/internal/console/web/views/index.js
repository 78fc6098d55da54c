// Which view an address shows. A view has title(scope), load(scope) and render(data, scope).
import { Failure } from '../core/http.js';
import { state } from '../core/state.js';
import { detail } from '../parts/detail.js';
import { actor, actors } from './actors.js';
import { application, applications } from './applications.js';
import { operation, operations } from './operations.js';
import { overview } from './overview.js';
import { item, pool, pools } from './pools.js';
import { executable, executables, replicaset, replicasets } from './programs.js';
import { worker, workers } from './workers.js';

const lists = new Map(Object.entries({ actors, applications, executables, replicasets, pools, workers, operations }));

const details = new Map([
  ...Object.entries({ actor, application, executable, replicaset, pool, item, worker, operation }),
  ...['tenant', 'template', 'snapshot', 'tag'].map((kind) => [kind, detail({ kind })]),
].map(([kind, view]) => [`${kind}s`, view]));

const missing = { load: () => Promise.reject(new Failure({ code: 'NOT_FOUND', message: 'the console has no such page' })) };

export function viewOf({ path }) {
  if (!path.length) return overview;
  return (path.length === 1 ? lists : details).get(path[0]) ?? missing;
}

// troubled are the states that raise an alarm beside a section.
export function sections() {
  return [
    { key: 'o', path: '', label: 'Overview' },
    { key: 'a', path: 'actors', label: 'Actors', kind: 'actor', troubled: ['CRASHED'] },
    { key: 'n', path: 'applications', label: 'Applications', kind: 'application', troubled: ['FAILED', 'ORPHANED'] },
    { key: 'e', path: 'executables', label: 'Executables', kind: 'executable', also: ['replicasets'] },
    { key: 'p', path: 'pools', label: 'Pools', kind: 'pool', also: ['items'] },
    !state.viewer.tenant && { key: 'w', path: 'workers', label: 'Workers', kind: 'worker', troubled: ['LOST'] },
    { key: 'r', path: 'operations', label: 'Operations' },
  ].filter(Boolean);
}
