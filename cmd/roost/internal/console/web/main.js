// Starts the console: signs in, and then keeps the page in step with the address and the server.
import { get } from './core/api.js';
import { render } from './core/dom.js';
import { follow } from './core/live.js';
import { keepFresh } from './core/refresh.js';
import { go, route } from './core/route.js';
import { onSessionChange, redeem, session } from './core/session.js';
import { onRedraw, redraw, state } from './core/state.js';
import { frame, title } from './parts/frame.js';
import { listenToKeys } from './parts/keys.js';
import { applyTheme } from './parts/theme.js';
import { viewOf } from './views/index.js';
import { signIn } from './views/signin.js';

let running = new AbortController();

// The ticket leaves the address, and so the history, before anything else happens.
async function takeTicket() {
  const { ticket } = route().query;
  if (!ticket) return false;
  go({ ticket: null }, { replace: true, silent: true });
  try {
    await redeem(ticket);
  } catch (error) {
    state.signInError = error;
  }
  return true;
}

async function load(signal) {
  const here = route();
  const view = viewOf(here);
  try {
    state.viewer ??= await get('console/viewer', {}, signal);
    const tenant = state.viewer.tenant || here.query.t || '';
    const scope = { ...here, tenant, read: (path, parameters) => get(path, parameters, signal) };
    const [census, data] = await Promise.allSettled([scope.read('console/census', { tenant }), view.load(scope)]);
    signal.throwIfAborted();
    state.census = census.value ?? state.census;
    if (data.reason) throw data.reason;
    state.page = { address: here.address, view, scope, data: data.value, time: Date.now() };
  } catch (error) {
    if (signal.aborted) return;
    // What was last seen of the same page is worth more than a blank while the server is away.
    const kept = error.code === 'UNAVAILABLE' && state.page?.scope?.address === here.address;
    state.page = kept ? { ...state.page, stale: error } : { address: here.address, view, error };
  }
  redraw();
  return view.interval;
}

function start() {
  running.abort();
  running = new AbortController();
  Object.assign(state, { viewer: null, census: null, page: null, changes: [] });
  if (session()) {
    const { signal } = running;
    const fresh = keepFresh(load, signal);
    state.refresh = fresh.now;
    state.refollow = follow(fresh.soon, signal);
  }
  redraw();
}

onRedraw(() => {
  document.title = session() ? title() : 'Sign in · Roost';
  render(document.getElementById('app'), session() ? frame() : signIn());
});
applyTheme();
await takeTicket();
start();
onSessionChange(start);
listenToKeys();

let last = route();
addEventListener('hashchange', async () => {
  if (await takeTicket()) return start();
  const now = route();
  if (now.query.t !== last.query.t) state.refollow();
  if (now.path.join() !== last.path.join()) scrollTo(0, 0);
  last = now;
  state.refresh();
  redraw();
});
