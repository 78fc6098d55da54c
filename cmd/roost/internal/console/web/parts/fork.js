// The dialog that forks an actor.
import { command } from '../core/api.js';
import { h } from '../core/dom.js';
import { capital } from '../core/format.js';
import { hrefOf } from '../core/route.js';
import { redraw } from '../core/state.js';
import { callout } from './bits.js';
import { closeDialog, openDialog } from './dialog.js';
import { toast } from './toasts.js';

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
      await command(metadata.tenant, 'actor', 'fork', { name, from: metadata.name, snapshot, wait: '60s' });
      closeDialog();
      toast('good', `Forked ${metadata.name} as ${name}.`);
      location.assign(hrefOf('actor', metadata.tenant, name, { tab: 'tree' }));
    } catch (failure) {
      [working, error] = [false, failure];
      redraw();
    }
  }

  const saving = status.unsavedOn ? ` A snapshot is taken of that, and ${metadata.name} goes on as it is.` : '';
  openDialog('Fork', () => h('form.form', { onsubmit: submit },
    h('h2', `Fork ${metadata.name}`),
    h('p.faint', snapshot ? `It starts from snapshot ${snapshot}.` : `It starts from the present state.${saving}`),
    h('label', 'Name of the new actor', h('input', { name: 'name', value: suggestion, required: true, autofocus: true, autocomplete: 'off', spellcheck: 'false', onfocus: (e) => e.target.select() })),
    error && callout('bad', capital(error.message)),
    h('footer', h('button', { type: 'button', onclick: closeDialog }, 'Cancel'), h('button.primary', { type: 'submit', 'aria-busy': working && 'true' }, 'Fork'))));
}
