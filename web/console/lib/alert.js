import { fill, h } from "./dom.js";
import { isAbort, isPassing, plainly } from "./problem.js";
import { poll } from "./timing.js";
import { prose } from "./widgets.js";

const RETRY_MS = 2000;

/** A place for errors, unseen while there is none. */
export class Alert {
  element = h("p", { class: "alert", role: "alert" });

  /** @param {string} message */
  show(message) {
    fill(this.element, prose(message));
  }

  /**
   * For what the operator asked for: brings the reason into view if it fails, and does not repeat it.
   * @param {() => Promise<unknown>} work
   * @param {string} [advice] For when there was no answer.
   */
  async attempt(work, advice = "Try again in a moment.") {
    this.show("");
    try {
      await work();
    } catch (error) {
      if (isAbort(error)) return;
      this.show(isPassing(error) ? `${plainly(error)} ${advice}` : plainly(error));
      this.element.scrollIntoView({ block: "nearest" });
    }
  }

  /**
   * For reading: repeats `work` until the service answers it, and says so meanwhile.
   * @param {AbortSignal} signal
   * @param {() => Promise<unknown>} work
   */
  persist(signal, work) {
    return poll(signal, RETRY_MS, async () => {
      try {
        await work();
        this.show("");
        return false;
      } catch (error) {
        const advice = isPassing(error) ? " What you see may be out of date. Trying again…" : "";
        if (!isAbort(error)) this.show(plainly(error) + advice);
        return isPassing(error);
      }
    });
  }
}
