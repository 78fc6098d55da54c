// The small pieces that all views share.
import { h } from '../core/dom.js';
import { capital, clip, number, relative, words } from '../core/format.js';
import { amended, hrefOf } from '../core/route.js';

const tones = {
  good: ['RUNNING', 'READY', 'ACTIVE', 'SUCCEEDED', 'STEADY', 'HEALTHY', 'AVAILABLE'],
  bad: ['CRASHED', 'FAILED', 'FAILED_TO_START', 'LOST', 'UNKNOWN', 'UNHEALTHY', 'ORPHANED'],
  held: ['PAUSED', 'LEASED'],
  rest: ['SUSPENDED', 'FINISHED', 'TERMINATED', 'CANCELLED', 'OFFLINE', 'DRAINED', 'DELETED'],
};

// Any other state is on its way to one of these.
export const toneOf = (state) => Object.keys(tones).find((tone) => tones[tone].includes(state)) ?? 'busy';

export const badge = (state, tone = toneOf(state)) => h('span.badge', { class: tone, 'data-state': state }, capital(words(state)));

export function stateOf(kind, { status }) {
  if (!status?.state) return null;
  if (kind === 'operation' && status.state === 'RUNNING') return badge(status.state, 'busy');
  if (kind === 'executable' && status.state === 'FINISHED' && status.exitCode) return badge(status.state, 'bad');
  return badge(status.state);
}

export const link = (kind, tenant, name, query) => name && h('a', { href: hrefOf(kind, tenant, name, query) }, name);

// nameOf is the link that a row stands for. It has the tenant unless the page is about one.
export function nameOf(kind, { metadata: { tenant, name } }, scope) {
  return h('a.name', { href: hrefOf(kind, tenant, name), 'data-row': true }, tenant && !scope.tenant && h('span.faint', `${tenant}/`), name);
}

export const when = (time) => time && h('time', { datetime: time, title: new Date(time).toLocaleString() }, relative(time));

export const note = (text, tone) => text && h('span.note', { class: tone, title: clip(text, 2000) }, clip(text));

export function labels(map, most = Infinity) {
  const all = Object.entries(map ?? {}).map(([key, value]) => (value ? `${key}=${value}` : key));
  return all.length > 0 && h('span.labels', all.slice(0, most).map((text) => h('span.label', text)), all.length > most && h('span.faint', `+${all.length - most}`));
}

export function card(heading, aside, ...content) {
  return h('section.card', { key: heading, 'aria-label': heading }, h('header', h('h2', heading), h('.aside', aside)), content);
}

export const empty = (text, command) => h('.empty', h('p', text), command && h('code', command));

export const callout = (tone, ...content) => h('p.callout', { class: tone }, content);

export function failure(error) {
  return h('.empty.failure', { role: 'alert' }, h('strong', capital(words(error.code ?? 'INTERNAL'))), h('p', capital(error.message)));
}

// facts leaves out the pairs that have no value.
export function facts(pairs) {
  return h('dl.facts', Object.entries(pairs).filter(([, value]) => value || value === 0).map(([name, value]) => h('div', { key: name }, h('dt', name), h('dd', value))));
}

export function heading(trail, title, ...rest) {
  return h('header.heading', h('h1', trail && h('span.trail', trail, ' / '), title), rest);
}

// choices sets one parameter of the address. Each is [value, label, count].
export function choices(parameter, current, all, style = 'choices') {
  return h(`nav.${style}`, all.map(([value, label, count]) =>
    h('a', { key: value, href: amended({ [parameter]: value, page: null }), 'aria-current': value === (current ?? '') && 'true' }, label, count != null && h('span.count', number(count)))));
}

// bar shows parts of a whole. Each is [tone, amount, label].
export function bar(parts) {
  const shown = parts.filter(([, amount]) => amount > 0);
  const text = ([, amount, label]) => `${number(amount)} ${label}`;
  return h('span.bar', { role: 'img', 'aria-label': shown.map(text).join(', ') },
    shown.map((part) => h('span', { class: part[0], style: { 'flex-grow': part[1] }, title: text(part) })));
}

export const source = (value) => h('pre.source', { tabindex: 0 }, clip(JSON.stringify(value, null, 2), 200_000));
