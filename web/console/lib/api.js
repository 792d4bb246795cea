// Calls to the service. Each one ends, in an answer or a `Problem`.

import { parseExactly } from "./json.js";
import { Problem } from "./problem.js";
import { currentAccount, dropRefusedAccount, useAccount } from "./session.js";
import { pause } from "./timing.js";

/**
 * @typedef {object} CallOptions
 * @property {unknown} [body]
 * @property {Record<string, unknown>} [query] Empty values are left out, since the API refuses them.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {string} [key] The current app's by default.
 */

const HEALTH_CHECK_MS = 4000;
/** Together, these last longer than the service gives its slowest call to the store. */
const MOST_HEALTH_CHECKS = 18;
/** These members of an answer hold a sender's own JSON, whose numbers must keep their digits. */
const FREE_FORM = ["data", "fcm", "apns", "webpush", "messages", "attributes"];

async function isAlive() {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), HEALTH_CHECK_MS);
  const response = await fetch("../healthz", { cache: "no-store", signal: late.signal }).catch(() => null);
  clearTimeout(timer);
  return response !== null;
}

/**
 * Counting a large audience is slow too, so a frozen service is told from a busy one by asking for its health.
 * @param {AbortController} call The caller aborts it once it has its answer.
 * @param {number} mostChecks
 */
export async function abortWhenFrozen(call, mostChecks) {
  for (let checks = 0; checks < mostChecks; checks++) {
    await pause(HEALTH_CHECK_MS);
    if (call.signal.aborted || !(await isAlive())) break;
  }
  call.abort();
}

/** @param {any} answer @param {string} text The answer before it was parsed. */
function restoreDigits(answer, text) {
  const members = FREE_FORM.filter((name) => answer[name]);
  /** @type {any[]} */
  const items = answer.items ?? [answer];
  if (members.length === 0 && !answer.live_activity && !items.some((item) => item.audience?.where)) return;
  const exact = parseExactly(text);
  for (const name of members) answer[name] = exact[name];
  for (const name of ["state", "attributes"]) {
    if (answer.live_activity?.[name]) answer.live_activity[name] = exact.live_activity[name];
  }
  const exactItems = exact.items ?? [exact];
  for (const [index, item] of items.entries()) {
    if (item.audience?.where) item.audience.where = exactItems[index].audience.where;
  }
}

/** Gives undefined for what is not JSON, such as a proxy's error page. @param {string} text */
export function readAnswer(text) {
  try {
    const answer = JSON.parse(text);
    restoreDigits(answer, text);
    return answer;
  } catch {
    return undefined;
  }
}

/** @param {string} path Below /v1/. @param {CallOptions["query"]} query */
export function apiUrl(path, query = {}) {
  const url = new URL(`../v1/${path}`, location.href);
  for (const [name, value] of Object.entries(query)) {
    if (value) url.searchParams.set(name, `${value}`);
  }
  return url;
}

export const noAnswer = () => new Problem("no answer", { code: "no_answer" });

/**
 * The problem of a call that did not succeed. If the service no longer accepts the key, this also signs out of its app.
 * @param {number} status
 * @param {any} answer
 * @param {string | undefined} key
 */
export function refusal(status, answer, key) {
  if (!answer && (status < 300 || status >= 500)) return noAnswer();
  if (status === 401 && key && key === currentAccount()?.key) dropRefusedAccount();
  return new Problem(answer?.detail ?? `The service answered ${status}.`, { ...answer, status });
}

/** @param {URL} url @param {RequestInit} request */
async function exchange(url, request) {
  const call = new AbortController();
  abortWhenFrozen(call, MOST_HEALTH_CHECKS);
  try {
    const signal = AbortSignal.any(request.signal ? [call.signal, request.signal] : [call.signal]);
    const response = await fetch(url, { ...request, signal, cache: "no-store" });
    return { response, answer: readAnswer(await response.text()) };
  } catch {
    request.signal?.throwIfAborted();
    throw noAnswer();
  } finally {
    call.abort();
  }
}

/**
 * @param {string} method
 * @param {string} path Below /v1/.
 * @param {CallOptions} [options]
 * @returns {Promise<{ answer: any, headers: Headers }>}
 */
export async function apiWithHeaders(method, path, options = {}) {
  const { body, query, headers, signal, key = currentAccount()?.key } = options;
  const { response, answer } = await exchange(apiUrl(path, query), {
    method,
    signal,
    headers: { authorization: `Bearer ${key}`, "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  signal?.throwIfAborted();
  const isAnswered = response.ok && (answer || response.status === 204);
  if (!isAnswered) throw refusal(response.status, answer, key);
  return { answer, headers: response.headers };
}

/**
 * @param {string} method
 * @param {string} path Below /v1/.
 * @param {CallOptions} [options]
 * @returns {Promise<any>}
 */
export async function api(method, path, options) {
  const { answer } = await apiWithHeaders(method, path, options);
  return answer;
}

/** For `catch`. @param {unknown} error */
export function nullIfMissing(error) {
  if (error instanceof Problem && error.status === 404) return null;
  throw error;
}

/** For `catch`, where the thing may also be another key's. @param {unknown} error */
export function nullIfUnreadable(error) {
  if (error instanceof Problem && error.status === 403) return null;
  return nullIfMissing(error);
}

/** A browser takes `.` and `..` for steps in a path, however they are encoded. @param {string} name */
export const fitsInPath = (name) => name !== "." && name !== "..";

/** @param {string} list @param {string} name */
export function pathIn(list, name) {
  if (!fitsInPath(name)) throw new Problem("A browser cannot send this name. Use the API.");
  return `${list}/${encodeURIComponent(name)}`;
}

/** @param {string} user */
export const userPath = (user) => pathIn("users", user);

/** It does not use `crypto.randomUUID`, which is missing on plain HTTP. */
export const newIdempotencyKey = () => `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;

/** @param {string} key */
export async function signIn(key) {
  if (!/^[!-~]+$/.test(key)) throw new Problem("An API key is printable ASCII without spaces.");
  const app = await api("GET", "app", { key });
  useAccount({ ...app, grant: app.key, key });
}
