// Calls to the service, once or again and again.

import { currentAccount, forgetKey, go, useAccount } from "./session.js";

export class Problem extends Error {
  /** @param {string} detail @param {string} [field] The member at fault. @param {number} [status] */
  constructor(detail, field, status) {
    super(detail);
    this.field = field;
    this.status = status;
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
  const response = await fetch(url, {
    method,
    signal,
    cache: "no-store",
    headers: { authorization: `Bearer ${key}`, "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  }).catch(() => null);
  const answer = await response?.json().catch(() => undefined);
  signal?.throwIfAborted();
  if (!response || (response.ok && response.status !== 204 && answer === undefined)) {
    throw new Problem("The service cannot be reached. Check that it is running, and try again.");
  }
  if (response.ok) return answer;
  if (response.status === 401 && key && key === currentAccount()?.key) {
    forgetKey(key);
    go("#/sign-in");
  }
  throw new Problem(answer?.detail ?? `The service answered ${response.status}.`, answer?.field, response.status);
}

/** @param {string} key */
export async function signIn(key) {
  if (!/^[!-~]+$/.test(key)) throw new Problem("An API key is printable ASCII without spaces.");
  useAccount({ ...(await api("GET", "app", { key })), key });
}

/**
 * Repeats `step` until it answers false or the page is left. A hidden tab asks nothing.
 * @param {AbortSignal} signal
 * @param {number} everyMs
 * @param {() => Promise<unknown>} step
 */
export async function poll(signal, everyMs, step) {
  while (!signal.aborted && (await step()) !== false) {
    await new Promise((resolve) => setTimeout(resolve, everyMs));
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
    }
  }
}

/**
 * Gives each call a signal that the next call aborts, so that a late answer cannot replace a newer one.
 * @param {AbortSignal} signal
 */
export function latestOnly(signal) {
  let last = new AbortController();
  return () => {
    last.abort();
    last = new AbortController();
    return AbortSignal.any([signal, last.signal]);
  };
}

/** `crypto.randomUUID` is missing on plain HTTP. */
export function idempotencyKey() {
  return `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
}
