// Finds objects by the start of their names, and goes to one.
import { collection, get } from '../core/api.js';
import { h } from '../core/dom.js';
import { href, hrefOf, route } from '../core/route.js';
import { redraw, state } from '../core/state.js';
import { failure, stateOf } from './bits.js';
import { closeDialog, openDialog } from './dialog.js';

const globalKinds = ['tenant', 'worker'];

// A change of tenant keeps the section, and leaves any object of the former one.
const inTenant = (t) => href(route().path.slice(0, 1), { t });

async function find(kind, namePrefix, pageSize, signal) {
  const tenant = globalKinds.includes(kind) ? '' : state.viewer.tenant || route().query.t;
  const { items } = await get(collection(tenant, kind), { namePrefix, pageSize }, signal);
  return items.map((item) => {
    const { tenant, name } = item.metadata;
    return { kind, tenant, name, badge: stateOf(kind, item), href: kind === 'tenant' ? inTenant(name) : hrefOf(kind, tenant, name) };
  });
}

function open(label, kinds, pageSize, always = []) {
  let found = [];
  let chosen = 0;
  let asking, error;

  async function search(text) {
    asking?.abort();
    const { signal } = (asking = new AbortController());
    try {
      const lists = await Promise.all(kinds.map((kind) => find(kind, text.trim().toLowerCase(), pageSize, signal)));
      if (!signal.aborted) [found, chosen, error] = [[...(text ? [] : always), ...lists.flat()], 0, null];
    } catch (failed) {
      if (!signal.aborted) [found, error] = [[], failed];
    }
    redraw();
  }

  let searching = search('');

  async function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step && event.key !== 'Enter') return;
    event.preventDefault();
    await searching;
    if (step) {
      chosen = Math.max(0, Math.min(found.length - 1, chosen + step));
      document.getElementById(`found-${chosen}`)?.scrollIntoView({ block: 'nearest' });
      redraw();
    } else if (found[chosen]) {
      closeDialog();
      location.assign(found[chosen].href);
    }
  }

  openDialog(label, () => h('.finder',
    h('input', {
      placeholder: `${label}…`, autofocus: true, spellcheck: 'false', onkeydown, oninput: (event) => (searching = search(event.target.value)),
      role: 'combobox', 'aria-label': label, 'aria-expanded': 'true', 'aria-controls': 'found', 'aria-activedescendant': `found-${chosen}`,
    }),
    h('.found', { id: 'found', role: 'listbox' }, found.map((entry, i) =>
      h('a', { id: `found-${i}`, role: 'option', href: entry.href, onclick: closeDialog, 'aria-selected': String(i === chosen) },
        h('span.kind', entry.kind), h('span.name', entry.tenant && h('span.faint', `${entry.tenant}/`), entry.name), entry.badge))),
    error ? failure(error) : !found.length && h('p.empty', 'No name starts with that.')));
}

export function openFinder() {
  open('Go to', ['actor', 'application', 'pool', 'replicaset', 'executable', ...(state.viewer.tenant ? [] : globalKinds)], 4);
}

export function openTenants() {
  if (!state.viewer.tenant) open('Choose a tenant', ['tenant'], 20, [{ kind: 'tenant', name: 'All tenants', href: inTenant(null) }]);
}
