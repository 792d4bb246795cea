// What one part of a page tells all the others, so that none needs to know which others there are.

class PageEvent {
  #target = new EventTarget();

  announce() {
    this.#target.dispatchEvent(new Event("announced"));
  }

  /** @param {AbortSignal} signal Ends the listening. @param {() => unknown} listener */
  listen(signal, listener) {
    this.#target.addEventListener("announced", listener, { signal });
  }
}

/** The operator has changed something, or may have, so whatever shows stored data reads it again. */
export const dataChanged = new PageEvent();

/** The service answers again, after a time in which it did not. */
export const serviceRecovered = new PageEvent();
