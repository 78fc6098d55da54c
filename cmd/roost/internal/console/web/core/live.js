// Follows the watch stream. A change only marks the page as old, so none has to be seen: in a
// flood the stream is dropped and sampled, and a hidden tab gives its connection back.
import { get, open } from './api.js';
import { seconds } from './format.js';
import { pause } from './http.js';
import { route } from './route.js';
import { redraw, state } from './state.js';

const kept = 40;
const catchUp = 100;
// A session cannot open the first two, and an actor's own events speak of its snapshots.
const unlisted = ['token', 'secret', 'snapshot'];
// More than this within a second is a flood.
const maxChanges = 400;
const maxCharacters = 2 << 20;
const floodPause = 3000;
const maxRetryPause = 5000;

function setLink(link) {
  if (state.link === link) return;
  state.link = link;
  redraw();
}

// follow returns a function that starts afresh, as for another tenant.
export function follow(changed, signal) {
  let attempt;
  let seen = 0;

  function take(events) {
    const lines = events.flatMap((event) => event.split('\n'));
    seen = Number(lines.findLast((line) => line.startsWith('id: '))?.slice(4) ?? seen);
    const changes = lines.filter((line) => line.startsWith('data: ')).slice(-catchUp).map((line) => JSON.parse(line.slice(6)));
    const newest = [...changes.filter((c) => c.position && !unlisted.includes(c.kind)).reverse(), ...state.changes];
    state.changes = [...Map.groupBy(newest, (c) => c.uid).values()].slice(0, kept).map(([last]) => last);
    if (changes.length) changed();
  }

  // watch returns whether it was flooded, and throws if the stream broke.
  async function watch(own) {
    const viewer = await get('console/viewer', {}, own.signal);
    const head = Number(viewer.position);
    const after = Math.min(head, Math.max(seen, head - catchUp));
    const tenant = viewer.tenant || route().query.t;
    let watchdog;
    const alive = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => own.abort('silent'), (2 * seconds(viewer.watchKeepalive) + 2) * 1000);
    };
    try {
      alive();
      const from = (position) => open('watch', { tenant, after: position }, { signal: own.signal });
      const response = await from(after).catch((error) => (error.code === 'OUT_OF_RANGE' ? from(null) : Promise.reject(error)));
      changed();
      return await read(response.body.pipeThrough(new TextDecoderStream()).getReader(), alive);
    } finally {
      clearTimeout(watchdog);
    }
  }

  async function read(reader, alive) {
    // After a flood the sign stays until the stream has been bearable for a while.
    const calm = setTimeout(() => setLink('live'), state.link === 'flooded' ? 2000 : 0);
    let rest = '';
    let budget = { until: 0 };
    try {
      for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
        alive();
        const events = (rest + chunk.value).split('\n\n');
        rest = events.pop();
        take(events);
        if (performance.now() > budget.until) budget = { until: performance.now() + 1000, changes: maxChanges, characters: maxCharacters };
        budget.changes -= events.length;
        budget.characters -= chunk.value.length;
        if (budget.changes < 0 || budget.characters < 0) return true;
      }
      return false;
    } finally {
      clearTimeout(calm);
    }
  }

  async function run(whole) {
    for (let failures = 0; !whole.aborted && !document.hidden; ) {
      const own = new AbortController();
      const end = () => own.abort();
      whole.addEventListener('abort', end);
      const flooded = await watch(own).catch(() => false);
      whole.removeEventListener('abort', end);
      end();
      if (whole.aborted) return;
      failures = state.link === 'down' ? failures + 1 : 0;
      setLink(flooded ? 'flooded' : 'down');
      await pause(flooded ? floodPause : Math.min(maxRetryPause, 500 * 2 ** failures), whole);
    }
  }

  function restart() {
    attempt?.abort();
    if (signal.aborted) return;
    attempt = new AbortController();
    setLink('connecting');
    run(attempt.signal);
  }

  signal.addEventListener('abort', () => attempt.abort());
  document.addEventListener('visibilitychange', restart, { signal });
  restart();
  return () => {
    [seen, state.changes] = [0, []];
    restart();
  };
}
