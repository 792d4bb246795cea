import { Alert } from "../lib/alert.js";
import { fill, h } from "../lib/dom.js";
import { readAll } from "../lib/paging.js";
import { field } from "../lib/widgets.js";
import { announce } from "./controls.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Controls } from "./controls.js" */

/**
 * @template Item
 * @typedef {object} MenuOptions
 * @property {"templates" | "segments"} list
 * @property {string} name The draft's field.
 * @property {string} label
 * @property {(item: Item) => boolean} mayUse
 * @property {(item: Item) => Child[]} describe
 * @property {() => void} [onOffer] Is told when there is something to choose.
 */

/**
 * A menu of the stored templates or the saved segments, which is unseen while there are none. The draft's own choice
 * is always in it, so that one which has been deleted is refused rather than dropped.
 * @template {{ name: string }} Item
 */
export class SavedMenu {
  element;
  select;
  #draft;
  #options;
  #about = h("div", { class: "stack tight" });
  /** It is null until the list has been read. @type {Item[] | null} */
  #items = null;

  /** @param {Controls} controls @param {MenuOptions<Item>} options */
  constructor(controls, options) {
    this.#draft = controls.draft;
    this.#options = options;
    this.select = controls.select(options.name, {});
    this.select.addEventListener("input", () => this.#describe());
    const alert = new Alert();
    this.element = h("div", { class: "stack tight" }, field(options.label, this.select), this.#about, alert.element);
    this.#draw();

    const { signal } = controls;
    alert.persist(signal, async () => {
      this.#items = await readAll(options.list, { signal });
      this.#draw();
      // The preview can now show what was chosen.
      if (this.#chosenName) announce(this.element);
    });
  }

  get #chosenName() {
    return this.#draft.text(this.#options.name);
  }

  get chosen() {
    return this.#items?.find(({ name }) => name === this.#chosenName);
  }

  #draw() {
    const usable = (this.#items ?? []).filter(this.#options.mayUse).map(({ name }) => name);
    const names = new Set(["", ...usable, this.#chosenName]);
    this.select.replaceChildren(...[...names].map((value) => h("option", { value }, value || "None")));
    this.select.value = this.#chosenName;
    this.element.hidden = names.size === 1;
    if (usable.length > 0) this.#options.onOffer?.();
    this.#describe();
  }

  #describe() {
    const { chosen } = this;
    const isMissing = this.#items && this.#chosenName && !chosen;
    const caution = isMissing && h("p", { class: "caution" }, `“${this.#chosenName}” does not exist any more.`);
    fill(this.#about, chosen ? this.#options.describe(chosen) : caution);
  }
}
