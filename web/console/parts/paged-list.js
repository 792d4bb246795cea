import { api, latestOnly } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { Alert, button } from "../lib/widgets.js";

/**
 * One page of a list of the API, with buttons to the pages before and after.
 * @template Item
 */
export class PagedList {
  #alert = new Alert();
  #body = h("div", {}, h("p", { class: "empty muted" }, "Loading…"));
  #position = h("span", { class: "muted" });
  #back = button("Previous", () => this.#turn(this.#cursors.slice(0, -1)));
  #forth = button("Next", () => this.#turn([...this.#cursors, this.#next]));
  #pager = h("div", { class: "pager", hidden: true }, this.#position, this.#back, this.#forth);
  element = h("div", { class: "list", tabindex: -1 }, this.#alert.element, this.#body, this.#pager);

  /** The cursors that led to this page. @type {string[]} */
  #cursors = [];
  #next = "";
  #path;
  #query;
  #render;
  #nextSignal;

  /**
   * @param {string} path
   * @param {() => Record<string, unknown>} query
   * @param {(items: Item[]) => Node} render
   * @param {AbortSignal} signal
   */
  constructor(path, query, render, signal) {
    this.#path = path;
    this.#query = query;
    this.#render = render;
    this.#nextSignal = latestOnly(signal);
  }

  /** From the first page, as after a change of filters. */
  restart() {
    this.#cursors = [];
    return this.load();
  }

  async load() {
    await this.#alert.attempt(async () => {
      const query = { ...this.#query(), cursor: this.#cursors.at(-1) };
      const page = await api("GET", this.#path, { query, signal: this.#nextSignal() });
      const hadFocus = this.element.contains(document.activeElement);
      this.#next = page.next_cursor ?? "";
      fill(this.#body, this.#render(page.items));
      fill(this.#position, `Page ${this.#cursors.length + 1}`);
      this.#back.disabled = this.#cursors.length === 0;
      this.#forth.disabled = !this.#next;
      this.#pager.hidden = this.#back.disabled && this.#forth.disabled;
      if (hadFocus && !this.element.querySelector(":focus:not(:disabled)")) this.element.focus({ preventScroll: true });
    });
  }

  /** @param {string[]} cursors */
  async #turn(cursors) {
    // A second click on "Next" before the answer has no new cursor yet.
    if (cursors.at(-1) !== this.#cursors.at(-1)) this.#cursors = cursors;
    await this.load();
    this.element.scrollIntoView({ block: "nearest" });
  }
}
