import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { latestOnly } from "../lib/timing.js";
import { button } from "../lib/widgets.js";

/**
 * One page of a list of the API, with buttons to the pages before and after.
 * @template Item
 */
export class PagedList {
  #alert = new Alert();
  #body = h("div");
  #position = h("span", { class: "muted" });
  #back = button("Previous", () => this.#turn(this.#cursors.slice(0, -1)));
  #forth = button("Next", () => this.#turn([...this.#cursors, this.#next]));
  #pager = h("div", { class: "pager", hidden: true }, this.#position, this.#back, this.#forth);
  element = h("div", { class: "list", tabindex: -1 }, this.#alert.element, this.#body, this.#pager);

  /** The cursors that led to this page. @type {string[]} */
  #cursors = [];
  #next = "";
  /** The query that the rows answer, as JSON. */
  #shown = "";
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

  /** Ends when the service has answered, or another load has begun. */
  load() {
    const [query, signal] = [{ ...this.#query(), cursor: this.#cursors.at(-1) }, this.#nextSignal()];
    // Rows of another filter or page are hidden at once, and keep their room so that the page does not jump.
    if (JSON.stringify(query) !== this.#shown) [this.#body.ariaBusy, this.#next] = ["true", ""];
    return this.#alert.persist(signal, async () => {
      this.#show(await api("GET", this.#path, { query, signal }));
      this.#shown = JSON.stringify(query);
    });
  }

  /** @param {{ items: Item[], next_cursor: string | null }} page */
  #show(page) {
    const hadFocus = this.element.contains(document.activeElement);
    [this.#body.ariaBusy, this.#next] = [null, page.next_cursor ?? ""];
    fill(this.#body, this.#render(page.items));
    fill(this.#position, `Page ${this.#cursors.length + 1}`);
    this.#back.disabled = this.#cursors.length === 0;
    this.#forth.disabled = !this.#next;
    this.#pager.hidden = this.#back.disabled && this.#forth.disabled;
    if (hadFocus && !this.element.querySelector(":focus:not(:disabled)")) this.element.focus({ preventScroll: true });
  }

  /** @param {string[]} cursors */
  async #turn(cursors) {
    // A second click on "Next" before the answer has no cursor yet.
    if (cursors.includes("")) return;
    this.#cursors = cursors;
    await this.load();
    this.element.scrollIntoView({ block: "nearest" });
  }
}
