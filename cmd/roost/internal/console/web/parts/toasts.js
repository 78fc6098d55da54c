// Says how an action went. A failure stays until it is dismissed.
import { h } from '../core/dom.js';
import { capital, clip } from '../core/format.js';
import { redraw } from '../core/state.js';

let shown = [];
let made = 0;

function dismiss(id) {
  shown = shown.filter((toast) => toast.id !== id);
  redraw();
}

export function toast(tone, text) {
  const id = ++made;
  shown = [...shown.slice(-3), { id, tone, text }];
  if (tone !== 'bad') setTimeout(() => dismiss(id), 4000);
  redraw();
}

export function toasts() {
  return h('.toasts', { key: 'toasts', role: 'status' }, shown.map(({ id, tone, text }) =>
    h('.toast', { key: id, class: tone }, h('span', capital(clip(text))), h('button.plain', { onclick: () => dismiss(id), 'aria-label': 'Dismiss' }, '×'))));
}
