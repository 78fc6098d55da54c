// The session is in localStorage, which belongs to one port. A cookie would also go to the router's, and so to users' programs.
import { json, request, retrying } from './http.js';

const key = 'roost.session';
let changed = () => {};

export const session = () => localStorage.getItem(key);

export function onSessionChange(callback) {
  changed = callback;
  addEventListener('storage', (event) => (event.key ?? key) === key && callback());
}

// Another server of a cluster may take a moment to learn of a new ticket or session.
export const retryUnauthenticated = (attempt) => retrying('UNAUTHENTICATED', attempt);

export async function redeem(ticket) {
  const { secret } = await json(await retryUnauthenticated(() => request('console/session', { method: 'POST', token: ticket })));
  const former = session();
  localStorage.setItem(key, secret);
  if (former) revoke(former).catch(() => {}); // it expires anyway
}

// signInWith keeps nothing of the token.
export async function signInWith(token) {
  const { secret } = await json(await request('console/tickets', { method: 'POST', token }));
  await redeem(secret);
  changed();
}

const revoke = (token) => request('console/session', { method: 'DELETE', token });

export async function signOut() {
  const token = session();
  forget(token);
  await revoke(token);
}

// forget reports whether the token was still the session.
export function forget(token) {
  if (!token || session() !== token) return false;
  localStorage.removeItem(key);
  changed();
  return true;
}
