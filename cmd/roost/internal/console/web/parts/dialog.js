// One modal dialog at a time.
import { h } from '../core/dom.js';
import { redraw, state } from '../core/state.js';

// content is called at every redraw.
export function openDialog(label, content) {
  state.dialog = { label, content };
  redraw();
}

// The browser closes it, so that the focus goes back to where it was.
export function closeDialog() {
  document.querySelector('dialog')?.close();
  state.dialog = null;
  redraw();
}

export function dialog() {
  const own = state.dialog;
  const end = () => state.dialog === own && closeDialog();
  return own && h('dialog', {
    key: own.label, 'aria-label': own.label, created: (node) => node.showModal(), onclose: end, onmousedown: (event) => event.target === event.currentTarget && end(),
  }, own.content());
}
