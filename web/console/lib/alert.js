import { fill, h } from "./dom.js";
import { dataChanged, serviceRecovered } from "./events.js";
import { reportAnswer, reportOutage } from "./outage.js";
import { isAbort, isPassing } from "./problem.js";
import { latestOnly, poll } from "./timing.js";
import { prose } from "./widgets.js";
import { plainly } from "./wording.js";

const RETRY_MS = 2000;

/** A place for errors, unseen while there is none. */
export class Alert {
  element = h("p", { class: "alert", role: "alert" });
  /** Aborted when the message is replaced. */
  #showing = new AbortController();

  get isShown() {
    return this.element.hasChildNodes();
  }

  /** @param {string} message */
  show(message) {
    this.#showing.abort();
    this.#showing = new AbortController();
    fill(this.element, prose(message));
  }

  clear() {
    this.show("");
  }

  /**
   * Does what the operator asked for, once, and brings the reason into view if it fails.
   * @param {() => Promise<unknown>} work
   * @param {string} [caution] What to say if there was no answer. It stays when the service is back.
   */
  async attempt(work, caution = "") {
    this.clear();
    try {
      await work();
    } catch (error) {
      if (isAbort(error)) return;
      if (isPassing(error)) {
        this.show(`${plainly(error)} ${caution || "Try again in a moment."}`);
        serviceRecovered.listen(this.#showing.signal, () => this.show(caution));
      } else {
        this.show(plainly(error));
      }
      this.element.scrollIntoView({ block: "nearest" });
    }
  }

  /**
   * Repeats a read until the service answers it, which the page's banner says meanwhile. A refusal is shown here.
   * @param {AbortSignal} signal
   * @param {() => Promise<unknown>} read
   */
  persist(signal, read) {
    return poll(signal, RETRY_MS, async () => {
      try {
        await read();
        this.clear();
      } catch (error) {
        if (signal.aborted || isAbort(error)) return false;
        if (isPassing(error)) {
          reportOutage(signal, plainly(error));
          return true;
        }
        this.show(plainly(error));
      }
      reportAnswer(signal);
      return false;
    });
  }

  /**
   * Reads now, and again after every change that the operator makes, until the page is left.
   * @param {AbortSignal} signal
   * @param {(signal: AbortSignal) => Promise<unknown>} read Its signal is aborted when a newer read begins.
   */
  follow(signal, read) {
    const nextSignal = latestOnly(signal);
    const load = () => {
      const latest = nextSignal();
      this.persist(latest, () => read(latest));
    };
    dataChanged.listen(signal, load);
    load();
  }
}
