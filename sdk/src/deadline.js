const DEADLINE_MS = 20_000;

/**
 * Gives up on work that takes too long. Without a network, a phone may never settle a request or a call for a token.
 * @template T
 * @param {(signal: AbortSignal) => Promise<T>} work
 * @returns {Promise<T>}
 */
export async function withDeadline(work) {
  const controller = new AbortController();
  /** @type {Promise<never>} */
  const timedOut = new Promise((_, reject) => {
    controller.signal.addEventListener("abort", () => reject(new Error("timed out")));
  });
  const timer = setTimeout(() => controller.abort(), DEADLINE_MS);
  try {
    return await Promise.race([work(controller.signal), timedOut]);
  } finally {
    clearTimeout(timer);
  }
}
