// What surrounds every view: the sections, the tenant, and whether the page is live.
import { h } from '../core/dom.js';
import { capital, clock, short } from '../core/format.js';
import { href, route } from '../core/route.js';
import { signOut } from '../core/session.js';
import { count, redraw, state } from '../core/state.js';
import { sections } from '../views/index.js';
import { callout, failure } from './bits.js';
import { dialog } from './dialog.js';
import { openFinder, openTenants } from './finder.js';
import { openHelp } from './keys.js';
import { nextTheme, theme } from './theme.js';
import { toasts } from './toasts.js';

const links = {
  connecting: ['busy', 'Connecting', ''],
  live: ['good', 'Live', 'Changes appear as they happen'],
  flooded: ['held', 'Sampling', 'There are too many changes to follow each, so the page is read again every few seconds'],
  down: ['bad', 'Disconnected', 'The server does not answer'],
};

const link = () => (state.page?.stale ? 'down' : state.link);

export function title() {
  const { view, scope } = state.page ?? {};
  return [link() === 'down' && 'Disconnected', scope && view.title(scope), 'Roost'].filter(Boolean).join(' · ');
}

function section({ path, label, kind, troubled, also = [] }) {
  const here = route().path[0] ?? '';
  const trouble = troubled ? count(kind, ...troubled) : 0;
  return h('a', { key: label, href: href([path]), 'aria-current': [path, ...also].includes(here) && 'page' }, h('span', label),
    trouble > 0 && h('span.alarm', { title: troubled.join(' or ').toLowerCase() }, short(trouble)), count(kind) > 0 && h('span.count', short(count(kind))));
}

function leave() {
  state.signInError = null;
  signOut().catch((error) => {
    state.signInError = new Error(`this browser has forgotten its session, but could not end it: ${error.message}`);
    redraw();
  });
}

function side() {
  const { viewer } = state;
  const [tone, word, meaning] = links[link()];
  return h('aside.side',
    h('.brand', h('a', { href: href([]) }, h('img', { src: 'icon.svg', alt: '' }), 'Roost'), h('span.badge', { id: 'link', class: tone, title: meaning, role: 'status' }, word)),
    viewer && [
      h('button.picker', { id: 'tenant', onclick: openTenants, disabled: Boolean(viewer.tenant) }, h('span', viewer.tenant || route().query.t || 'All tenants'), !viewer.tenant && h('kbd', 't')),
      h('button.picker.faint', { onclick: openFinder }, h('span', 'Go to…'), h('kbd', 'Ctrl K')),
      h('nav.sections', { 'aria-label': 'Sections' }, sections().map(section)),
      h('footer',
        h('p', { id: 'viewer' }, viewer.principal, !viewer.mayWrite && h('span.faint', ' · reads only')),
        h('button.plain', { onclick: nextTheme, title: 'Change the theme' }, theme() === 'auto' ? 'Theme' : capital(theme())),
        h('button.plain', { onclick: openHelp }, 'Keys'),
        h('button.plain', { id: 'sign-out', onclick: leave }, 'Sign out')),
    ]);
}

function content() {
  const { view, data, scope, error } = state.page ?? {};
  if (error) return failure(error);
  return view ? view.render(data, scope) : h('p.empty', 'Loading…');
}

export function frame() {
  const { page } = state;
  const down = link() === 'down';
  const since = page?.time ? `This is how things stood at ${clock(page.time)}. ` : '';
  return h('.frame', { key: 'frame' }, side(),
    // The last page stays in sight until that of a new address has loaded.
    h('main', { key: 'main', 'data-address': page?.address, 'aria-busy': page?.address !== route().address && 'true' },
      down && h('.outage', { key: 'outage', role: 'alert' }, callout('bad', h('strong', 'Disconnected. '), since, 'Trying again…')),
      h('.view', { key: page?.scope?.path.join('/'), class: down && 'stale' }, content())),
    dialog(), toasts());
}
