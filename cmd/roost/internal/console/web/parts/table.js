// Tables, and their search and paging.
import { h } from '../core/dom.js';
import { capital, words } from '../core/format.js';
import { amended, go, route } from '../core/route.js';
import { count, counts, state } from '../core/state.js';
import { choices } from './bits.js';

export const pageSize = 50;

// columns maps each heading to its cell. A heading may end in classes, as in 'Age.number'.
export function table(items, columns, keyOf = (item) => item.metadata?.uid) {
  const all = Object.entries(columns).filter(([, cell]) => cell).map(([head, cell]) => ({ title: head.split('.')[0], class: head.split('.').slice(1).join(' '), cell }));
  return h('.scroll', h('table',
    h('thead', h('tr', all.map((column) => h('th', { class: column.class, scope: 'col' }, column.title)))),
    h('tbody', items.map((item, i) => h('tr', { key: keyOf(item) }, all.map((column) => h('td', { class: column.class }, column.cell(item, i))))))));
}

// A server's page can be empty before the end, so a few are tried.
export async function readPage(scope, path, parameters) {
  let page = { nextPageToken: scope.query.page };
  for (let tries = 0; tries === 0 || (tries < 5 && page.nextPageToken && !page.items.length); tries++) {
    page = await scope.read(path, { ...parameters, pageToken: page.nextPageToken });
  }
  return page;
}

// A search with an = or a ! in it is a label selector.
export function searched({ q = '', state }) {
  const text = q.trim();
  return { pageSize, state, ...(/[=!(]/.test(text) ? { labelSelector: text } : { namePrefix: text.toLowerCase() }) };
}

// Tokens lead only forwards, so the way back is remembered.
const earlier = new Map();

export function pager(next) {
  // The address may be ahead of the page that is shown.
  const current = state.page.scope.query.page;
  if (next) earlier.set(next, current ?? '');
  if (earlier.size > 1000) earlier.delete(earlier.keys().next().value);
  const button = (label, key, token) => h('a.button', { key, 'data-key': key, href: token != null && amended({ page: token }), 'aria-disabled': token == null && 'true' }, label);
  return (next || current) && h('nav.pager', { 'aria-label': 'Pages' },
    button(!current || earlier.has(current) ? 'Previous' : 'First', '[', current ? earlier.get(current) ?? '' : null), button('Next', ']', next || null));
}

let typing;

export function filters(kind) {
  const { q, state: chosen } = route().query;
  const search = (event) => {
    clearTimeout(typing);
    const { address } = route();
    typing = setTimeout(() => route().address === address && go({ q: event.target.value, page: null }, { replace: true }), 120);
  };
  const states = counts(kind);
  if (chosen && !count(kind, chosen)) states.push([chosen, 0]);
  return h('.filters', { key: `filters of ${kind}` },
    h('input', { type: 'search', value: q, oninput: search, placeholder: 'Start of a name, or label=value', 'aria-label': `Search ${kind}s`, spellcheck: 'false', 'data-key': '/' }),
    choices('state', chosen, [['', 'All', count(kind)], ...states.map(([word, n]) => [word, capital(words(word)), n])]));
}
