// The plots of command rate and wake latency.
import { h } from '../core/dom.js';
import { clock, plural, seconds, short, span } from '../core/format.js';
import { redraw } from '../core/state.js';
import { card } from './bits.js';

// pointed is the time under the pointer, which both plots show.
let pointed = null;

// steps has an entry for every step, also for those in which nothing happened.
function steps({ startTime, endTime, step, points }) {
  const [start, end, width] = [Date.parse(startTime), Date.parse(endTime), seconds(step) * 1000];
  const byTime = new Map(points.map((point) => [Date.parse(point.time), point]));
  return Array.from({ length: Math.floor((end - start) / width) + 1 }, (_, i) => {
    const time = start + i * width;
    const { commands = 0, ownCommands = 0, wakes } = byTime.get(time) ?? {};
    const length = Math.max(1000, Math.min(width, end - time)) / 1000;
    return { time, length, wakes, callers: commands / length, own: ownCommands / length };
  });
}

// ticks are [height from 0 to 100, label]. The drawing is one unit wide for each step.
function plot(label, all, ticks, marks, blank) {
  const point = (time) => {
    if (time === pointed) return;
    pointed = time;
    redraw();
  };
  const onpointermove = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    point(all[Math.floor(((event.clientX - box.left) / box.width) * all.length)]?.time ?? null);
  };
  const every = [60e3, 300e3, 900e3].find((gap) => (all.at(-1).time - all[0].time) / gap < 6) ?? 900e3;
  const at = all.findIndex((s) => s.time === pointed);
  return h('figure.plot',
    h('.y', ticks.map(([height, text]) => h('span', { style: { bottom: `${height}%` } }, text))),
    h('svg', { viewBox: `0 0 ${all.length} 100`, preserveAspectRatio: 'none', role: 'img', 'aria-label': label, onpointermove, onpointerleave: () => point(null) },
      ticks.map(([height]) => h('line.grid', { x1: 0, x2: all.length, y1: 100 - height, y2: 100 - height })),
      at >= 0 && h('rect.cursor', { x: at, y: 0, width: 1, height: 100 }), marks),
    blank && h('p.blank', blank),
    h('.x', all.map((s, i) => s.time % every === 0 && h('span', { style: { left: `${(100 * i) / all.length}%` } }, clock(s.time, 'short')))));
}

const legend = (series, name, value) => h('span.legend', { class: series }, name, ' ', h('b', value));

export function commandPlot(activity) {
  const all = steps(activity);
  const most = Math.max(0.2, ...all.map((s) => s.callers + s.own));
  const unit = 10 ** Math.floor(Math.log10(most));
  const top = [1, 2, 3, 4, 6, 8, 10].find((factor) => factor * unit >= most) * unit;
  const y = (rate) => 100 - (100 * rate) / top;
  const bars = (from, to) => all.map((s, i) => (to(s) > from(s) ? `M${i + 0.12} ${y(from(s))}V${y(to(s))}h.76V${y(from(s))}z` : '')).join('');
  const under = all.find((s) => s.time === pointed);
  const shown = under ? [under] : all.slice(-7);
  const rate = (series) => `${short(shown.reduce((sum, s) => sum + s[series] * s.length, 0) / shown.reduce((sum, s) => sum + s.length, 0))}/s`;
  return card('Command rate', [h('span.faint', under ? clock(pointed) : 'last minute'), legend('first', 'callers', rate('callers')), legend('second', 'Roost', rate('own'))],
    plot('Commands a second', all, [0, 50, 100].map((height) => [height, short((top * height) / 100)]), [
      h('path.area.first', { d: bars(() => 0, (s) => s.callers) }),
      h('path.area.second', { d: bars((s) => s.callers, (s) => s.callers + s.own) }),
    ], !activity.points.length && 'No commands in this time'));
}

export function wakePlot(activity) {
  const all = steps(activity);
  // Wakes range from a thaw to a wait for a slot, so the scale is logarithmic.
  const power = (duration) => Math.log10(Math.max(1e-4, seconds(duration)));
  const powers = all.flatMap((s) => (s.wakes ? [power(s.wakes.p50), power(s.wakes.p95)] : []));
  const low = powers.length ? Math.floor(Math.min(...powers)) : -3;
  const decades = Math.max(2, Math.ceil(Math.max(low, ...powers)) - low);
  const y = (duration) => 100 - (100 * (power(duration) - low)) / decades;
  // A step without a neighbour is a dot.
  const line = (quantile) => all.map((s, i) => (s.wakes ? `${all[i - 1]?.wakes ? 'L' : 'M'}${i + 0.5} ${y(s.wakes[quantile])}h.001` : '')).join('');
  const under = all.find((s) => s.time === pointed);
  const { count = 0, p50, p95 } = (under ?? activity).wakes ?? {};
  const ticks = Array.from({ length: decades + 1 }, (_, i) => [(100 * i) / decades, low + i > 1 ? `${10 ** (low + i)} s` : span(10 ** (low + i))]);
  return card('Wake latency', [h('span.faint', plural(count, 'wake')), count > 0 && [legend('first', 'p50', span(seconds(p50))), legend('third', 'p95', span(seconds(p95)))]],
    plot('Time from a resume to a running program', all, ticks, [h('path.line.third', { d: line('p95') }), h('path.line.first', { d: line('p50') })], !activity.wakes && 'No wakes in this time'));
}
