// The view of one object: a heading, its facts, and tabs.
import { object } from '../core/api.js';
import { h } from '../core/dom.js';
import { capital, clip } from '../core/format.js';
import { href, route } from '../core/route.js';
import { callout, facts, heading, labels, source, stateOf, toneOf, when } from './bits.js';
import { logs, readLogs } from './logs.js';
import { readHistory, timeline } from './timeline.js';

// A tab loads from (scope, target) and renders (data, object, scope).
export const timelineTab = { label: 'Timeline', load: (scope, { path }) => readHistory(scope, path), render: (history, _, scope) => timeline(history, scope) };
export const logsTab = { label: 'Logs', interval: 1000, load: (scope, { path }) => readLogs(scope, path), render: (output, _, scope) => logs(output, scope) };
const sourceTab = { label: 'JSON', render: (_, item) => source(item) };

// An address is /kinds/tenant/name, or without the tenant for a global kind.
function targetOf(kind, { path }) {
  const [tenant, name] = path.length > 2 ? path.slice(1) : ['', path[1]];
  return { tenant, name, path: object(tenant, kind, name) };
}

function message(item) {
  const { state, message: text } = item.status ?? {};
  return text && callout(toneOf(state) === 'bad' ? 'bad' : 'busy', capital(clip(text, 2000)));
}

// section names the list that the kind is in, if it has one.
export function detail({ kind, section, tabs: own = { timeline: timelineTab }, about = () => ({}), buttons, alerts = message }) {
  const tabs = { ...own, json: sourceTab };
  const chosen = ({ query }) => (Object.hasOwn(tabs, query.tab) ? query.tab : Object.keys(tabs)[0]);
  return {
    title: (scope) => targetOf(kind, scope).name,
    get interval() {
      return tabs[chosen(route())].interval;
    },
    async load(scope) {
      const target = targetOf(kind, scope);
      const [item, data] = await Promise.all([scope.read(target.path), tabs[chosen(scope)].load?.(scope, target)]);
      return { item, data };
    },
    render({ item, data }, scope) {
      const { tenant, name, labels: tags, createTime } = item.metadata;
      const trail = section ? h('a', { href: href([`${kind}s`]) }, section) : capital(kind);
      return [
        heading([trail, tenant && ` / ${tenant}`], name, stateOf(kind, item), buttons?.(item)),
        alerts(item),
        h('.card', { key: 'facts' }, facts({ ...about(item), Created: when(createTime), Labels: labels(tags) })),
        h('nav.tabs', Object.entries(tabs).map(([tab, { label }], i) =>
          h('a', { href: href(scope.path, { tab }), 'data-key': i + 1, 'aria-current': tab === chosen(scope) && 'true' }, label))),
        h(tabs[chosen(scope)].bare ? '.stack' : '.card', { key: chosen(scope) }, tabs[chosen(scope)].render(data, item, scope)),
      ];
    },
  };
}
