// The end of a program's output.
import { text } from '../core/api.js';
import { h } from '../core/dom.js';
import { capital } from '../core/format.js';
import { choices, empty } from './bits.js';

const lines = 500;
const characters = 1 << 20;

// Colours and cursor moves mean nothing here, and other control characters are shown as their symbols.
const readable = (output) => output.replace(/\x1b\[[0-?]*[ -/]*[@-~]|\r(?=\n)/g, '').replace(/[\0-\x08\x0b-\x1f]/g, (c) => String.fromCharCode(0x2400 + c.charCodeAt(0)));

// An actor may well have no logs, so a refusal is a result.
export function readLogs(scope, path) {
  return text(`${path}/logs`, { source: scope.query.source, tail: lines, timestamps: true }, characters).catch((error) => ({ error }));
}

function line(whole) {
  const [, time, rest] = /^(\d{4}-\S+Z) ?(.*)$/s.exec(whole) ?? [whole, null, whole];
  return h('div', { key: time }, time && h('time', { title: time }, new Date(time).toLocaleTimeString('en-GB', { hour: '2-digit', minute: '2-digit', second: '2-digit', fractionalSecondDigits: 3 })), h('span', rest));
}

export function logs({ text: output, cut, error }, { query }) {
  return [
    h('.toolbar', choices('source', query.source, [['', 'stdout'], ['stderr', 'stderr'], ['system', 'system']]),
      h('span.faint', cut ? 'The lines are too long to show them all; read them with the CLI' : `The last ${lines} lines, as they come`)),
    error ? empty(capital(error.message)) : output ? h('.logs', { key: 'logs', tabindex: 0, role: 'log' }, h('div', readable(output).replace(/\n$/, '').split('\n').map(line))) : empty('It has printed nothing here.'),
  ];
}
