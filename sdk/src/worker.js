import { FanfareError } from "./error.js";

const FIRST_DELAY_MS = 1000;
const MAX_DELAY_MS = 60_000;
const MAX_RETRY_AFTER_MS = 3_600_000;

/** Takes a job's steps one at a time until none is left. After a failure, it tries again by itself. */
export class Worker {
  #step;
  #onError;
  #isStopped = false;
  #failures = 0;
  /** @type {Promise<unknown>} */
  #lastRun = Promise.resolve();
  /** @type {Promise<void> | undefined} */
  #waitingRun;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  /** @type {FanfareError | undefined} The answer whose `Retry-After` has not passed yet. */
  #throttledBy;

  /**
   * @param {() => Promise<boolean>} step Returns false if there was nothing to do.
   * @param {(error: FanfareError) => void} onError
   */
  constructor(step, onError) {
    this.#step = step;
    this.#onError = onError;
  }

  /** Resolves when no step is left, and rejects if one fails. Callers share a run that has not begun yet. */
  run() {
    if (this.#waitingRun) return this.#waitingRun;
    const run = this.#lastRun.then(() => {
      this.#waitingRun = undefined;
      return this.#takeSteps();
    });
    this.#waitingRun = run;
    this.#lastRun = run.catch(() => {});
    return run;
  }

  /** Is like `run`, but leaves a failure to `onError`. */
  wake() {
    return this.run().catch(() => {});
  }

  stop() {
    this.#isStopped = true;
    this.#throttledBy = undefined;
    clearTimeout(this.#timer);
  }

  resume() {
    this.#isStopped = false;
  }

  async #takeSteps() {
    if (this.#throttledBy) throw this.#throttledBy;
    clearTimeout(this.#timer);
    while (!this.#isStopped) {
      const didWork = await this.#takeStep();
      if (!didWork) {
        this.#failures = 0;
        return;
      }
    }
    throw new FanfareError("stopped", "the client is stopped; call start()");
  }

  async #takeStep() {
    try {
      return await this.#step();
    } catch (caught) {
      const error = /** @type {FanfareError} */ (caught);
      if (!this.#isStopped) this.#retryLater(error);
      this.#onError(error);
      throw error;
    }
  }

  /** @param {FanfareError} error */
  #retryLater(error) {
    const backoffMs = Math.min(FIRST_DELAY_MS * 2 ** this.#failures, MAX_DELAY_MS);
    const delayMs = Math.min(error.retryAfterMs ?? backoffMs, MAX_RETRY_AFTER_MS);
    // The jitter keeps all phones from coming back at the same moment after an outage.
    const jitterMs = (Math.random() * delayMs) / 4;
    this.#failures += 1;
    if (error.retryAfterMs) this.#throttledBy = error;
    this.#timer = setTimeout(() => {
      this.#throttledBy = undefined;
      this.wake();
    }, delayMs + jitterMs);
  }
}
