// The view of a list of one kind.
import { collection } from '../core/api.js';
import { h } from '../core/dom.js';
import { empty, failure, heading } from './bits.js';
import { filters, pager, readPage, searched, table } from './table.js';

// columns takes the scope. first is a command that makes such an object.
export function listing({ kind, title, columns, first, top }) {
  return {
    title: () => title,
    // A faulty search must leave its field on the page.
    load: (scope) => readPage(scope, collection(scope.tenant, kind), searched(scope.query))
      .catch((error) => (error.code === 'INVALID_ARGUMENT' ? { error } : Promise.reject(error))),
    render(page, scope) {
      return [heading(null, title, top?.()), filters(kind), h('.card', body(page, scope)), pager(page.nextPageToken)];
    },
  };

  function body({ error, items, nextPageToken }, scope) {
    if (error) return failure(error);
    if (items.length) return table(items, columns(scope));
    if (nextPageToken) return empty('Nothing matches so far. Next searches on.');
    const { q, state, page } = scope.query;
    return q || state || page ? empty('Nothing matches.') : empty(`There are no ${title.toLowerCase()} yet.`, first);
  }
}
