// Numbers, times and the API's words, as people read them.
export const number = (n) => Number(n ?? 0).toLocaleString('en-US');

export const plural = (n, noun) => `${number(n)} ${noun}${Number(n) === 1 ? '' : 's'}`;

export const short = (n) => n.toLocaleString('en-US', { notation: 'compact', maximumSignificantDigits: n < 100 ? 2 : 3 });

// seconds reads a protobuf duration.
export const seconds = (duration) => parseFloat(duration ?? 0);

export function span(s) {
  const two = (big, bigUnit, small, smallUnit) => `${Math.floor(big)} ${bigUnit}${Math.floor(small) ? ` ${Math.floor(small)} ${smallUnit}` : ''}`;
  if (s < 0.9995) return `${short(s * 1000)} ms`;
  if (s < 59.5) return `${short(s)} s`;
  s = Math.round(s);
  if (s < 3600) return two(s / 60, 'min', s < 600 ? s % 60 : 0, 's');
  if (s < 86400) return two(s / 3600, 'h', (s % 3600) / 60, 'min');
  return two(s / 86400, 'd', (s % 86400) / 3600, 'h');
}

export function relative(time) {
  const ahead = (Date.parse(time) - Date.now()) / 1000;
  const s = Math.abs(ahead);
  if (s < 2) return 'now';
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min'], [1, 's']].find(([least]) => s >= 1.5 * least);
  const amount = `${Math.round(s / size)} ${unit}`;
  return ahead > 0 ? `in ${amount}` : `${amount} ago`;
}

export const clock = (time, style = 'medium') => new Date(time).toLocaleTimeString('en-GB', { timeStyle: style });

export const day = (time) => new Date(time).toLocaleDateString('en-GB', { dateStyle: 'full' });

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, n ?? 0)) / 10));
  const amount = (n ?? 0) / 1024 ** power;
  return `${amount.toFixed(power && amount < 10 ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

// words turns FAILED_TO_START, ActorStarted or exitCode into lower-case words.
export const words = (name) => String(name).replace(/([a-z])([A-Z])/g, '$1 $2').replaceAll('_', ' ').toLowerCase();

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const clip = (text, most = 400) => (text?.length > most ? `${text.slice(0, most)}…` : text);
