// Trees whose open branches are in the address.
import { h } from '../core/dom.js';
import { amended } from '../core/route.js';

// maxOpen bounds the requests that one tree makes.
export const maxOpen = 12;

export const toggled = ({ query }) => (query.open ?? '').split(',').filter(Boolean);

// toggle flips whether a branch is named in the address.
export function toggle(scope, name, isOpen) {
  const names = toggled(scope);
  const open = names.includes(name) ? names.filter((other) => other !== name) : [...names, name].slice(-maxOpen);
  return h('a.toggle', { href: amended({ open: open.join() }), 'aria-expanded': String(isOpen), 'aria-label': `${isOpen ? 'Close' : 'Open'} ${name}` }, isOpen ? '−' : '+');
}

export function branch(key, row, children = []) {
  const shown = children.flat().filter(Boolean);
  return h('li', { key }, h('.node', row), shown.length > 0 && h('ul', shown));
}

export const tree = (...branches) => h('ul.tree', branches);
