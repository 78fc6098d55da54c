// An object's events, newest first, and the feed of everyone's.
import { h } from '../core/dom.js';
import { bytes, capital, clip, clock, day, span, words } from '../core/format.js';
import { amended } from '../core/route.js';
import { empty, nameOf, note } from './bits.js';

const few = 50;
const most = 1000;

export const readHistory = (scope, path) => scope.read(`${path}/history`, { last: scope.query.events ? most : few });

const tones = { bad: /Crashed|Failed|Lost|Abandoned/, good: /(?<!Pause|Suspend|Revert|Snapshot|Operation)Started|Succeeded|Registered/, held: /Paused|Leased|Acquired|Held/, rest: /Suspended|Deleted|Released/ };
const toneOf = ({ type }) => Object.keys(tones).find((tone) => tones[tone].test(type)) ?? 'plain';

const what = ({ type, kind }) => capital(words(type.toLowerCase().startsWith(kind) ? type.slice(kind.length) : type));

// The fields that say something to a person. The rest is one click away.
const telling = ['state', 'cause', 'source', 'worker', 'owner', 'phase', 'snapshot', 'template', 'exitCode', 'progress', 'message', 'dataLoss'];

function gist({ event }) {
  const fields = { ...event, ...event.status };
  const parts = telling.filter((name) => ['string', 'number'].includes(typeof fields[name])).map((name) => {
    const value = String(fields[name]);
    if (['message', 'progress', 'dataLoss'].includes(name)) return value;
    return `${words(name)} ${['state', 'cause', 'source'].includes(name) ? words(value) : value}`;
  });
  return [event.origin && `from ${event.origin.actor}`, event.hold?.key, ...parts, event.snapshotBytes && bytes(event.snapshotBytes)].filter(Boolean).join(' · ');
}

function entry(change, before) {
  const gap = before && (Date.parse(change.time) - Date.parse(before.time)) / 1000;
  return h('details', { key: change.position, class: toneOf(change) },
    h('summary', { 'data-row': true },
      h('time', { datetime: change.time, title: change.time }, clock(change.time)), h('i'), h('b', what(change)), h('span.gist', note(gist(change))),
      h('span.faint.gap', gap > 0 && `+${span(gap)}`), h('span.faint.who', change.principal)),
    h('pre.source', clip(JSON.stringify(change, null, 2), 4000)));
}

export function timeline({ items }, { query }) {
  const newest = items.toReversed();
  const cut = items.length >= (query.events ? most : few);
  return h('.timeline',
    newest.map((change, i) => [
      day(change.time) !== (i && day(newest[i - 1].time)) && h('h3', { key: day(change.time) }, day(change.time)),
      entry(change, newest[i + 1]),
    ]),
    cut && h('p.more', query.events ? `These are the newest ${most}. The CLI's history has all.` : h('a', { href: amended({ events: 'more' }) }, 'Show earlier events')));
}

export function feed(changes, scope) {
  if (!changes.length) return empty('Changes appear here as they happen.');
  return h('ol.feed', changes.map((change) => h('li', { key: change.uid, class: toneOf(change) },
    h('time', clock(change.time)), h('i'), h('span.faint.kind', change.kind), nameOf(change.kind, { metadata: change }, scope), h('span.what', what(change), change.event.cause && h('span.faint', ` · ${words(change.event.cause)}`)))));
}
