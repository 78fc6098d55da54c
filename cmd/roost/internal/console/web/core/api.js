// The API, as the session sees it.
import { Failure, json, request, retrying, unavailable } from './http.js';
import { forget, retryUnauthenticated, session } from './session.js';
import { state } from './state.js';

const requestTimeout = 15_000;

// path joins words, which stay single words whatever they hold.
export const path = (...words) => words.map(encodeURIComponent).join('/');

// collection is the path of a kind's objects in a tenant or, for none, in all.
export const collection = (tenant, kind) => (tenant ? path('tenants', tenant, `${kind}s`) : path(`${kind}s`));

export const object = (tenant, kind, name) => `${collection(tenant, kind)}/${path(name)}`;

export async function open(target, parameters, options) {
  const query = new URLSearchParams(Object.entries(parameters ?? {}).filter(([, value]) => value != null && value !== ''));
  const token = session();
  try {
    return await retryUnauthenticated(() => request(`${target}?${query}`, { ...options, token }));
  } catch (error) {
    if (error.code === 'UNAUTHENTICATED' && forget(token)) state.signInError = new Failure({ code: error.code, message: 'your session has ended' });
    throw error;
  }
}

const bounded = (signal) => AbortSignal.any([signal, AbortSignal.timeout(requestTimeout)].filter(Boolean));

export async function get(target, parameters, signal) {
  return json(await open(target, parameters, { signal: bounded(signal) }));
}

// text reads up to about limit characters, and says whether there were more.
export async function text(target, parameters, limit) {
  const response = await open(target, parameters, { signal: bounded() });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let read = '';
  while (read.length <= limit) {
    const { value, done } = await reader.read().catch(() => Promise.reject(unavailable('the answer broke off')));
    if (done) return { text: read, cut: false };
    read += value;
  }
  await reader.cancel();
  return { text: read.slice(0, limit), cut: true };
}

// command retries under one id, so it takes effect once.
export async function command(tenant, kind, verb, body) {
  const headers = { 'Roost-Command-Id': `console-${crypto.getRandomValues(new BigUint64Array(2)).join('-')}` };
  const send = () => open(path('commands', tenant, kind, verb), {}, { method: 'POST', headers, body: JSON.stringify(body), signal: AbortSignal.timeout(60_000) });
  return json(await retrying('UNAVAILABLE', send));
}
