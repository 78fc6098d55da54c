// What a browser without a session sees.
import { h } from '../core/dom.js';
import { capital } from '../core/format.js';
import { signInWith } from '../core/session.js';
import { redraw, state } from '../core/state.js';
import { callout } from '../parts/bits.js';

async function submit(event) {
  event.preventDefault();
  const token = new FormData(event.target).get('token').trim();
  event.target.reset();
  try {
    if (!/^[ -~]+$/.test(token)) throw new Error('a token is one line of plain ASCII');
    await signInWith(token);
    state.signInError = null;
  } catch (error) {
    state.signInError = error.code === 'UNAUTHENTICATED' ? new Error('that token is unknown, has expired or was revoked') : error;
  }
  redraw();
}

// The autofocus attribute works only once in a document, and so not after a sign-out.
const focus = (node) => node.focus();

export function signIn() {
  return h('form.form.card.sign-in', { onsubmit: submit },
    h('h1.brand', h('img', { src: 'icon.svg', alt: '' }), 'Roost'),
    state.signInError && callout('bad', capital(state.signInError.message)),
    h('p', 'To sign in, run ', h('code', 'roost ui'), ' in a terminal.'),
    h('label', 'Or paste a token, which the browser does not keep', h('input', { name: 'token', type: 'password', required: true, autocomplete: 'off', created: focus })),
    h('footer', h('button.primary', { type: 'submit' }, 'Sign in')));
}
