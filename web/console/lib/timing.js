// Waiting, repeating, and dropping answers that come too late.

/** A form asks the service about its draft only once the typing has paused this long. */
export const TYPING_PAUSE_MS = 300;

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Repeats `step` until it answers false or the page is left. A hidden tab asks nothing.
 * @param {AbortSignal} signal
 * @param {number | (() => number)} everyMs
 * @param {() => Promise<unknown>} step
 */
export async function poll(signal, everyMs, step) {
  while (!signal.aborted && (await step()) !== false) {
    await pause(typeof everyMs === "function" ? everyMs() : everyMs);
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
