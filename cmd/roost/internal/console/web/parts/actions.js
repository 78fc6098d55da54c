// Resume, pause, suspend and fork.
import { command } from '../core/api.js';
import { h } from '../core/dom.js';
import { capital } from '../core/format.js';
import { redraw, state } from '../core/state.js';
import { openFork } from './fork.js';
import { toast } from './toasts.js';

const verbs = {
  resume: { key: 'R', done: 'is running', fits: ({ state, goal }) => state !== 'DELETING' && goal !== 'RUNNING' },
  pause: { key: 'P', done: 'is paused', fits: ({ state }) => state === 'RUNNING' },
  suspend: { key: 'S', done: 'is suspended', fits: ({ state, goal }) => state !== 'DELETING' && (goal !== 'SUSPENDED' || state === 'CRASHED') },
};

const pending = new Set();

async function act({ tenant, name, uid }, verb) {
  if (pending.has(verb + uid)) return;
  pending.add(verb + uid);
  redraw();
  try {
    await command(tenant, 'actor', verb, { name, wait: '30s' });
    toast('good', `Actor ${name} ${verbs[verb].done}.`);
  } catch (error) {
    toast(error.code === 'DEADLINE_EXCEEDED' || error.code === 'ABORTED' ? 'busy' : 'bad', error.message);
  }
  pending.delete(verb + uid);
  state.refresh();
}

// A row has only the buttons that fit. An actor's own page has all, so that they stay in place.
export function actions(actor, { all } = {}) {
  const { metadata, status } = actor;
  if (!state.viewer.mayWrite || status.golden) return null;
  const button = (verb, key, fits, onclick) => (all || fits) && h('button', {
    key, onclick, disabled: !fits, 'data-key': key, title: `Shift+${key}`, 'aria-label': `${capital(verb)} ${metadata.name}`, 'aria-busy': pending.has(verb + metadata.uid) && 'true',
  }, capital(verb));
  return h('span.actions',
    Object.entries(verbs).map(([verb, { key, fits }]) => button(verb, key, fits(status), () => act(metadata, verb))),
    button('fork', 'F', status.state !== 'DELETING', () => openFork(actor)));
}
