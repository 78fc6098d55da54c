// The address after the # holds all that says what is shown, so every view can be linked to.
function decode(word) {
  try {
    return decodeURIComponent(word);
  } catch {
    return word;
  }
}

export function route() {
  const address = location.hash.slice(1);
  const [, path, query] = /^([^?]*)\??(.*)$/s.exec(address);
  return { address, path: path.split('/').filter(Boolean).map(decode), query: Object.fromEntries(new URLSearchParams(query)) };
}

// href keeps the chosen tenant, unless the query names another.
export function href(path, query = {}) {
  const pairs = Object.entries({ t: route().query.t, ...query }).filter(([, value]) => value != null && value !== '');
  return `#/${path.map(encodeURIComponent).join('/')}${pairs.length ? `?${new URLSearchParams(pairs)}` : ''}`;
}

export const hrefOf = (kind, tenant, name, query) => href([`${kind}s`, tenant, name].filter(Boolean), query);

// amended is this page's address with some of its query changed.
export function amended(changes) {
  const { path, query } = route();
  return href(path, { ...query, ...changes });
}

export function go(changes, { replace, silent } = {}) {
  if (silent) history.replaceState(null, '', amended(changes));
  else if (replace) location.replace(amended(changes));
  else location.assign(amended(changes));
}
