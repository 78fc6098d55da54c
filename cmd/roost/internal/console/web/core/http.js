// Requests to the server. Every failure is an error with one of the API's codes.
export class Failure extends Error {
  constructor({ code, message, fields = [] }) {
    super(message);
    Object.assign(this, { code, fields });
  }
}

export const unavailable = (message) => new Failure({ code: 'UNAVAILABLE', message });

export async function request(path, { token, headers, ...options }) {
  let response;
  try {
    response = await fetch(`../v1/${path}`, { ...options, cache: 'no-store', credentials: 'omit', headers: { ...headers, Authorization: `Bearer ${token}` } });
  } catch {
    throw unavailable('the server does not answer');
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw body?.error ? new Failure(body.error) : unavailable(`the server answered ${response.status}`);
}

export function json(response) {
  return response.json().catch(() => Promise.reject(unavailable('the answer broke off')));
}

// pause ends early if the signal does.
export function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', end);
      resolve();
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : milliseconds);
    signal?.addEventListener('abort', end);
  });
}

// retrying makes up to three tries while they fail with the code.
export async function retrying(code, attempt) {
  for (let tries = 1; ; tries++) {
    try {
      return await attempt();
    } catch (error) {
      if (error.code !== code || tries === 3) throw error;
      await pause(250 * tries);
    }
  }
}
