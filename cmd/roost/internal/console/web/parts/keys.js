// The keyboard. A control takes a key by its data-key.
import { h } from '../core/dom.js';
import { href } from '../core/route.js';
import { state } from '../core/state.js';
import { sections } from '../views/index.js';
import { openDialog } from './dialog.js';
import { openFinder, openTenants } from './finder.js';

export function openHelp() {
  const keys = [
    ['Ctrl K', 'Go to anything by name'], ['/', 'Search this list'], ['t', 'Choose a tenant'], ['j k', 'Next and previous row'], ['Enter', 'Open the row'],
    ['[ ]', 'Previous and next page'], ['1 2 3', 'Tabs'], ['R P S F', 'With Shift: resume, pause, suspend or fork the actor'], ...sections().map(({ key, label }) => [`g ${key}`, label]),
  ];
  openDialog('Keys', () => h('.form', h('h2', 'Keys'),
    h('dl.keys', keys.map(([chord, meaning]) => [h('dt', chord.split(' ').map((key) => h('kbd', key))), h('dd', meaning)]))));
}

function moveRow(step) {
  const rows = [...document.querySelectorAll('main [data-row]')];
  const at = rows.indexOf(document.activeElement.closest('tr')?.querySelector('[data-row]') ?? document.activeElement);
  rows[Math.max(0, Math.min(rows.length - 1, at + step))]?.focus();
}

// A row's control counts only while that row has the focus.
function press(key) {
  const selector = `[data-key="${CSS.escape(key)}"]`;
  const control = document.activeElement.closest('tr')?.querySelector(selector) ?? document.querySelector(`main ${selector}:not(tr *)`);
  control?.[control.matches('input') ? 'focus' : 'click']();
  return Boolean(control);
}

const commands = { '?': openHelp, t: openTenants, j: () => moveRow(1), k: () => moveRow(-1) };
let previous;

// take reports whether the key meant something.
function take({ key, target, ctrlKey, metaKey, altKey }) {
  const afterG = previous === 'g';
  previous = null;
  if ((ctrlKey || metaKey) && key === 'k') openFinder();
  else if (ctrlKey || metaKey || altKey) return false;
  else if (target.matches('input')) {
    if (key === 'Escape') target.blur();
    else if (key === 'ArrowDown' || key === 'Enter') moveRow(1);
    else return false;
  } else if (afterG) {
    const section = sections().find((s) => s.key === key);
    if (section) location.assign(href([section.path]));
  } else if (key === 'g') previous = key;
  else if (Object.hasOwn(commands, key)) commands[key]();
  else return press(key);
  return true;
}

export function listenToKeys() {
  addEventListener('keydown', (event) => {
    if (state.viewer && !state.dialog && !event.defaultPrevented && take(event)) event.preventDefault();
  });
}
