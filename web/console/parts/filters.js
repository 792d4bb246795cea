import { changeQuery, readAddress } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { field } from "../lib/widgets.js";

/** @typedef {HTMLInputElement | HTMLSelectElement} Control */

/** @param {Control} control */
const defaultOf = (control) => (control instanceof HTMLSelectElement ? control.options[0].value : "");

/** A list's filters. They are kept in the address, so Back, a reload and a shared link all keep them. */
export class Filters {
  /**
   * Each control's value by its name, as it was last applied. A list that refreshes itself reads these, and so does
   * not follow a name that is half typed.
   * @type {Record<string, string>}
   */
  values = {};
  /** The list sets this. */
  onApply = () => {};
  element;
  #controls;
  #signal;
  /** @type {EventTarget | null} */
  #lastChanged = null;

  /**
   * @param {Record<string, Control>} controls By label. A menu's first choice is its default.
   * @param {AbortSignal} signal
   */
  constructor(controls, signal) {
    this.#controls = Object.values(controls);
    this.#signal = signal;
    const { query } = readAddress();
    this.#setControls(Object.fromEntries(query));
    this.#readControls();

    const fields = Object.entries(controls).map(([label, control]) => field(label, control));
    const hasTyping = this.#controls.some((control) => control instanceof HTMLInputElement);
    this.element = h("form", { class: "filters", novalidate: true }, fields, hasTyping && h("button", {}, "Filter"));
    this.element.addEventListener("change", (event) => this.#apply(event.target));
    this.element.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#apply(null);
    });
  }

  /** Whether any filter differs from its default. */
  get isNarrowed() {
    return this.#controls.some((control) => this.values[control.name] !== defaultOf(control));
  }

  /** @param {Record<string, string>} values The filters that are not named go back to their defaults. */
  replace(values) {
    this.#setControls(values);
    this.#apply(null);
  }

  /** @param {Record<string, string>} values */
  #setControls(values) {
    for (const control of this.#controls) {
      control.value = values[control.name] ?? "";
      // A menu has no value if it lacks that choice.
      if (!control.value) control.value = defaultOf(control);
    }
  }

  #readControls() {
    this.values = Object.fromEntries(this.#controls.map(({ name, value }) => [name, value]));
  }

  /** @param {EventTarget | null} changed */
  #apply(changed) {
    // A field with unapplied typing reports a change as its page is taken away.
    if (this.#signal.aborted) return;
    // A date reports a change for each digit of its year, and Back should not stop at each of them.
    const replace = changed === this.#lastChanged && changed instanceof HTMLInputElement && changed.type !== "search";
    this.#lastChanged = changed;
    this.#readControls();
    const inAddress = this.#controls.map((one) => [one.name, one.value === defaultOf(one) ? "" : one.value]);
    changeQuery({ ...Object.fromEntries(inAddress), page: "" }, { replace });
    this.onApply();
  }
}
