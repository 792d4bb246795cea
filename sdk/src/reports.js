/** @import { Api } from "./api.js" */
/** @import { FanfareError } from "./error.js" */
/** @import { State, StateStore } from "./state.js" */

import { isRefusal } from "./error.js";
import { Worker } from "./worker.js";

const MAX_WAITING_REPORTS = 200;

/** Sends receipts and clicks. They have a queue of their own, so that they never hold up a sign-out. */
export class Reports {
  #api;
  #store;
  #onError;

  /**
   * @param {Api} api
   * @param {StateStore} store
   * @param {(error: FanfareError) => void} onError
   */
  constructor(api, store, onError) {
    this.#api = api;
    this.#store = store;
    this.#onError = onError;
    this.worker = new Worker(() => this.#sendNext(), onError);
  }

  /**
   * Resolves after the first attempt to send the report.
   * @param {State["reports"][number]} report
   */
  async add(report) {
    const state = await this.#store.load();
    state.reports = [...state.reports, report].slice(-MAX_WAITING_REPORTS);
    await this.#store.save(state);
    await this.worker.wake();
  }

  async #sendNext() {
    const state = await this.#store.load();
    const report = state.reports.at(0);
    if (!report) return false;
    try {
      await this.#api.postReceipt(report);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      this.#onError(error);
    }
    state.reports = state.reports.filter((waiting) => waiting !== report);
    await this.#store.save(state);
    return true;
  }
}
