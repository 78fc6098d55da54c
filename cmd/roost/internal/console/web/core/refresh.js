// Loads the page's data again: one load at a time, however many changes ask for it.
const settle = 50;
const spacing = 1000;
// Some things change without an event: ages, queues, output.
const idle = 5000;

// load may return how soon it wants to be called again.
export function keepFresh(load, signal) {
  let loading, timer, wanted;
  let due = Infinity;
  let earliest = 0;

  function at(time) {
    if (time >= due) return;
    clearTimeout(timer);
    due = time;
    timer = setTimeout(now, time - performance.now());
  }

  async function now() {
    clearTimeout(timer);
    loading?.abort();
    [loading, due, wanted] = [null, Infinity, false];
    if (signal.aborted || document.hidden) return;
    const own = (loading = new AbortController());
    const began = performance.now();
    const interval = await load(own.signal);
    if (own.signal.aborted) return;
    const ended = performance.now();
    // A slow server is asked less often.
    [loading, earliest] = [null, ended + Math.max(spacing, 2 * (ended - began))];
    at(wanted ? earliest : Math.max(earliest, ended + (interval ?? idle)));
  }

  function soon() {
    if (loading) wanted = true;
    else at(Math.max(earliest, performance.now() + settle));
  }

  signal.addEventListener('abort', () => loading?.abort());
  document.addEventListener('visibilitychange', now, { signal });
  now();
  return { now, soon };
}
