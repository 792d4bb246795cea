import { changeQuery, readAddress } from "../lib/address.js";
import { Alert } from "../lib/alert.js";
import { fill, h } from "../lib/dom.js";
import { dataChanged } from "../lib/events.js";
import { readPage } from "../lib/paging.js";
import { Problem } from "../lib/problem.js";
import { latestOnly, pause, poll } from "../lib/timing.js";
import { button, empty } from "../lib/widgets.js";

/** @import { Filters } from "./filters.js" */

/**
 * @template Item
 * @typedef {object} ListOptions
 * @property {string} path
 * @property {number} limit The rows of one page.
 * @property {(items: Item[]) => Node} render It gets no items only if the whole list is empty.
 * @property {AbortSignal} signal
 * @property {Filters} [filters]
 * @property {() => Record<string, unknown>} [query] The filters' values by default.
 */

/** The address has the cursors that led to the page, with this between them. No cursor contains it. */
const SEPARATOR = ".";

const cursorsInAddress = () => readAddress().query.get("page")?.split(SEPARATOR) ?? [];

/**
 * One page of a list of the API, with buttons to the pages before and after. It keeps its position in the address, so
 * a page of the console has at most one. It loads again after every change that the operator makes.
 * @template Item
 */
export class PagedList {
  #alert = new Alert();
  #body = h("div");
  #position = h("span", { class: "muted" });
  #back = button("Previous", () => this.#turnBack());
  #forth = button("Next", () => this.#turnForth());
  #pager = h("div", { class: "pager", hidden: true }, this.#position, this.#back, this.#forth);
  element = h("div", { class: "list", tabindex: -1 }, this.#alert.element, this.#body, this.#pager);

  #options;
  #nextSignal;
  /** The cursor of the page after this one. It is empty on the last page, and while a page is loading. */
  #nextCursor = "";
  /** The query and the cursor that the shown rows answer, as JSON. */
  #shown = "";
  /** How many requests the shown rows took. */
  #requests = 1;
  /** Whether the reader asked for more and has been shown none, which is then said rather than undone. */
  #awaitsMore = false;

  /** @param {ListOptions<Item>} options */
  constructor(options) {
    this.#options = options;
    this.#nextSignal = latestOnly(options.signal);
    if (options.filters) options.filters.onApply = () => this.load();
    dataChanged.listen(options.signal, () => this.load());
  }

  /**
   * Loads now and then again and again. A page that takes many requests is asked for less often.
   * @param {number} everyMs
   */
  keepFresh(everyMs) {
    poll(this.#options.signal, everyMs, async () => {
      await this.load();
      if (this.#requests > 1) await pause(everyMs * this.#requests);
    });
  }

  /** Ends when the service has answered, or another load has begun. @returns {Promise<void>} */
  load() {
    const { path, limit, filters } = this.#options;
    const query = this.#options.query?.() ?? filters?.values ?? {};
    const cursors = cursorsInAddress();
    const wanted = JSON.stringify([query, cursors]);
    if (wanted !== this.#shown) {
      if (this.#body.contains(document.activeElement)) this.element.focus({ preventScroll: true });
      // Rows of another filter or page are hidden at once, and keep their room so that the page does not jump.
      this.#body.ariaBusy = "true";
      this.#nextCursor = "";
    }
    const signal = this.#nextSignal();
    return this.#alert.persist(signal, async () => {
      try {
        const page = await readPage(path, { query, cursor: cursors.at(-1), limit, signal });
        const isPastEnd = page.items.length === 0 && !page.next && cursors.length > 0;
        if (isPastEnd && !this.#awaitsMore) return this.#fallBackTo(cursors.slice(0, -1));
        this.#show(page, cursors.length);
        this.#shown = wanted;
      } catch (error) {
        const isBrokenLink = error instanceof Problem && error.field === "cursor";
        if (!isBrokenLink) throw error;
        this.#fallBackTo([]);
      }
    });
  }

  /** Leaves a page that does not exist, such as one whose last row was deleted. @param {string[]} cursors */
  #fallBackTo(cursors) {
    changeQuery({ page: cursors.join(SEPARATOR) }, { replace: true });
    this.load();
  }

  /** @param {Item[]} items @param {number} pagesBefore */
  #content(items, pagesBefore) {
    if (items.length > 0) return this.#options.render(items);
    if (this.#nextCursor) return empty("Nothing so far", "Not all has been searched. Choose Next to go on.");
    return pagesBefore > 0 ? empty("There are no more") : this.#options.render([]);
  }

  /** @param {{ items: Item[], next: string, requests: number }} page @param {number} pagesBefore */
  #show({ items, next, requests }, pagesBefore) {
    const pagerHadFocus = this.#pager.contains(document.activeElement);
    this.#nextCursor = next;
    this.#requests = requests;
    if (items.length > 0) this.#awaitsMore = false;
    this.#body.ariaBusy = null;
    fill(this.#body, this.#content(items, pagesBefore));
    fill(this.#position, `Page ${pagesBefore + 1}`);
    this.#back.disabled = pagesBefore === 0;
    this.#forth.disabled = !next;
    this.#pager.hidden = this.#back.disabled && this.#forth.disabled;
    if (pagerHadFocus && !this.#pager.querySelector(":focus:enabled")) this.element.focus({ preventScroll: true });
  }

  #turnBack() {
    this.#turn(cursorsInAddress().slice(0, -1));
  }

  #turnForth() {
    // A second click before the answer has no cursor yet.
    if (!this.#nextCursor) return;
    this.#awaitsMore = true;
    this.#turn([...cursorsInAddress(), this.#nextCursor]);
  }

  /** @param {string[]} cursors */
  async #turn(cursors) {
    changeQuery({ page: cursors.join(SEPARATOR) });
    await this.load();
    this.element.scrollIntoView({ block: "nearest" });
  }
}
