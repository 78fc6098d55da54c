// Long-running work: what runs first, then the newest.
import { h } from '../core/dom.js';
import { capital, number, span, words } from '../core/format.js';
import { hrefOf } from '../core/route.js';
import { bar, callout, card, empty, heading, link, note, stateOf, when } from '../parts/bits.js';
import { detail } from '../parts/detail.js';
import { pager, readPage, table } from '../parts/table.js';

export function subject({ metadata, spec }, scope) {
  const template = spec.template ?? spec.rollout?.template;
  const target = [(!scope.tenant || !template) && spec.tenant, template].filter(Boolean).join('/');
  return h('a.name', { href: hrefOf('operation', '', metadata.name), 'data-row': true }, capital(words(spec.action)), h('span.faint', ` ${target}`));
}

function rollout({ total, upgraded, failed, deferred }) {
  const parts = [['good', upgraded, 'upgraded'], ['held', deferred, 'deferred'], ['bad', failed, 'failed'], ['none', total - upgraded - deferred - failed, 'to do']];
  return h('span.slots', h('span.number', `${number(upgraded)} / ${number(total)}`), bar(parts));
}

export function progress({ status }) {
  if (status.message) return note(status.message, status.state === 'FAILED' ? 'bad' : null);
  return status.rollout ? rollout(status.rollout) : note(status.progress);
}

function took({ metadata, status }) {
  return span(Math.max(0, (status.state === 'RUNNING' ? Date.now() : Date.parse(metadata.updateTime)) - Date.parse(metadata.createTime)) / 1000);
}

export const operations = {
  title: () => 'Operations',
  load: (scope) => readPage(scope, 'console/operations', { tenant: scope.tenant }),
  render: ({ items, nextPageToken }, scope) => [
    heading(null, 'Operations'),
    h('.card', items.length ? table(items, {
      Operation: (o) => subject(o, scope), State: (o) => stateOf('operation', o), 'Progress.wide': progress,
      'Attempts.number': (o) => o.status.attempts, 'Took.number': took, 'Started.number.faint': (o) => when(o.metadata.createTime),
    }) : empty('There are no operations. Making a tenant, preparing a template or upgrading actors starts one.')),
    pager(nextPageToken),
  ],
};

function failures(tenant, { failures: listed, failed }) {
  return card('Failed actors', failed > listed.length && `the first ${listed.length} of ${number(failed)}`,
    h('.headless', table(listed, { Actor: ({ actor }) => link('actor', tenant, actor), 'Why.wide': ({ message }) => note(message) }, ({ actor }) => actor)));
}

export const operation = detail({
  kind: 'operation', section: 'Operations',
  about: (item) => {
    const { spec, status } = item;
    return {
      Action: capital(words(spec.action)), Tenant: link('tenant', '', spec.tenant), Template: spec.template ?? spec.rollout?.template, Selector: spec.rollout?.labelSelector,
      Actors: status.rollout && rollout(status.rollout), Progress: status.progress,
      'In this batch': status.rollout?.batch?.map(({ name }, i) => [i > 0 && ', ', link('actor', spec.tenant, name)]), Attempts: status.attempts, Took: took(item),
      'Next try': when(status.retryTime), Deadline: status.state === 'RUNNING' && when(spec.deadline),
    };
  },
  alerts: ({ spec, status }) => [
    status.message && callout(status.state === 'FAILED' ? 'bad' : 'busy', capital(status.message)),
    status.rollout?.failures && failures(spec.tenant, status.rollout),
  ],
});
