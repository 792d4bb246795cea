// Calls to the service. Each one ends, in an answer or a `Problem`.

import { parseExactly } from "./json.js";
import { Problem } from "./problem.js";
import { currentAccount, dropRefusedAccount, useAccount } from "./session.js";
import { pause } from "./timing.js";

const CHECK_MS = 4000;
/** Together, longer than the service gives its slowest call to the store. */
const MOST_CHECKS = 18;
/** Members of an answer that hold a sender's own JSON. */
const FREE_FORM = ["data", "fcm", "apns", "webpush", "messages", "attributes"];

async function isAlive() {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), CHECK_MS);
  const response = await fetch("../healthz", { cache: "no-store", signal: late.signal }).catch(() => null);
  clearTimeout(timer);
  return response !== null;
}

/**
 * Counting a large audience is slow too, so a frozen service is told from a busy one by asking for its health.
 * @param {AbortController} call Aborted by the caller once it has its answer.
 */
async function abortWhenFrozen(call) {
  for (let checks = 0; checks < MOST_CHECKS; checks++) {
    await pause(CHECK_MS);
    if (call.signal.aborted || !(await isAlive())) break;
  }
  call.abort();
}

/** Undefined unless it is JSON, as a proxy's error page is not. @param {string} text */
function readAnswer(text) {
  try {
    const answer = JSON.parse(text);
    const given = FREE_FORM.filter((name) => answer[name]);
    let exact = given.length > 0 && parseExactly(text);
    for (const name of given) answer[name] = exact[name];
    for (const [at, { audience }] of (answer.items ?? [answer]).entries()) {
      if (!audience?.where) continue;
      exact ||= parseExactly(text);
      audience.where = (exact.items ?? [exact])[at].audience.where;
    }
    return answer;
  } catch {
    return undefined;
  }
}

/** @param {URL} url @param {RequestInit} request */
async function exchange(url, request) {
  const call = new AbortController();
  abortWhenFrozen(call);
  try {
    const signal = AbortSignal.any(request.signal ? [call.signal, request.signal] : [call.signal]);
    const response = await fetch(url, { ...request, signal, cache: "no-store" });
    return { ok: response.ok, status: response.status, answer: readAnswer(await response.text()) };
  } catch {
    return { ok: false, status: 0, answer: undefined };
  } finally {
    call.abort();
  }
}

/**
 * @param {string} method
 * @param {string} path Below /v1/.
 * @param {object} [options]
 * @param {unknown} [options.body]
 * @param {Record<string, unknown>} [options.query] Empty values are left out, since the API refuses them.
 * @param {Record<string, string>} [options.headers]
 * @param {AbortSignal} [options.signal]
 * @param {string} [options.key]
 * @returns {Promise<any>}
 */
export async function api(method, path, { body, query = {}, headers, signal, key = currentAccount()?.key } = {}) {
  const url = new URL(`../v1/${path}`, location.href);
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, `${value}`);
  const { ok, status, answer } = await exchange(url, {
    method,
    signal,
    headers: { authorization: `Bearer ${key}`, "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  signal?.throwIfAborted();
  if (ok && (answer || status === 204)) return answer;
  if (!answer && (ok || status === 0 || status >= 500)) throw new Problem("no answer", { code: "no_answer" });
  if (status === 401 && key && key === currentAccount()?.key) dropRefusedAccount();
  throw new Problem(answer?.detail ?? `The service answered ${status}.`, { ...answer, status });
}

/** For `catch`. @param {unknown} error */
export function nullIfMissing(error) {
  if (error instanceof Problem && error.status === 404) return null;
  throw error;
}

/** @param {string} list @param {string} name */
export function pathIn(list, name) {
  // A browser takes these for steps in a path, however they are encoded.
  if (/^\.\.?$/.test(name)) throw new Problem("A browser cannot send this name. Use the API.");
  return `${list}/${encodeURIComponent(name)}`;
}

/** @param {string} user */
export const userPath = (user) => pathIn("users", user);

/** @param {string} key */
export async function signIn(key) {
  if (!/^[!-~]+$/.test(key)) throw new Problem("An API key is printable ASCII without spaces.");
  const app = await api("GET", "app", { key });
  useAccount({ ...app, grant: app.key, key });
}
