// The dialog that forks an actor.
import { command, get, object } from '../core/api.js';
import { h } from '../core/dom.js';
import { capital } from '../core/format.js';
import { hrefOf } from '../core/route.js';
import { redraw } from '../core/state.js';
import { callout } from './bits.js';
import { closeDialog, openDialog } from './dialog.js';
import { toast } from './toasts.js';

async function fork({ tenant, name: from }, name, snapshot) {
  const send = (verb, body) => command(tenant, 'actor', verb, { ...body, wait: '30s' });
  try {
    await send('fork', { name, from, snapshot });
  } catch (error) {
    // The server checks this last, so nothing is suspended for a fork that would be refused.
    if (error.code !== 'FAILED_PRECONDITION' || !error.fields.length) throw error;
    const { status } = await get(object(tenant, 'actor', from));
    const { actor } = await send('suspend', { name: from, keepHolds: true });
    try {
      await send('fork', { name, from, snapshot: actor.status.latestSnapshot });
    } finally {
      if (status.goal === 'RUNNING') await send('resume', { name: from }).catch((failure) => toast('bad', `${from} was not resumed: ${failure.message}`));
    }
  }
}

// Without a snapshot the fork gets the actor's present state.
export function openFork({ metadata, status }, snapshot = '') {
  const suggestion = `${metadata.name.slice(0, 50)}-${Math.random().toString(36).slice(2, 6)}`;
  let working, error;

  async function submit(event) {
    event.preventDefault();
    if (working) return;
    const name = new FormData(event.target).get('name').trim();
    [working, error] = [true, null];
    redraw();
    try {
      await fork(metadata, name, snapshot);
      closeDialog();
      toast('good', `Forked ${metadata.name} as ${name}.`);
      location.assign(hrefOf('actor', metadata.tenant, name, { tab: 'tree' }));
    } catch (failure) {
      [working, error] = [false, failure];
      redraw();
    }
  }

  const saving = status.unsavedOn ? ` To save that, ${metadata.name} is suspended${status.goal === 'RUNNING' ? ', and then resumed' : ''}.` : '';
  openDialog('Fork', () => h('form.form', { onsubmit: submit },
    h('h2', `Fork ${metadata.name}`),
    h('p.faint', snapshot ? `It starts from snapshot ${snapshot}.` : `It starts from the present state.${saving}`),
    h('label', 'Name of the new actor', h('input', { name: 'name', value: suggestion, required: true, autofocus: true, autocomplete: 'off', spellcheck: 'false', onfocus: (e) => e.target.select() })),
    error && callout('bad', capital(error.message)),
    h('footer', h('button', { type: 'button', onclick: closeDialog }, 'Cancel'), h('button.primary', { type: 'submit', 'aria-busy': working && 'true' }, 'Fork'))));
}
