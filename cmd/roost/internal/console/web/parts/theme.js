// Light, dark, or as the system has it.
import { redraw } from '../core/state.js';

const key = 'roost.theme';
const themes = ['auto', 'light', 'dark'];

export const theme = () => localStorage.getItem(key) ?? 'auto';

export function applyTheme() {
  document.documentElement.dataset.theme = theme();
}

export function nextTheme() {
  localStorage.setItem(key, themes[(themes.indexOf(theme()) + 1) % themes.length]);
  applyTheme();
  redraw();
}
