// Controls that show a draft's field, and write to it.

import { h } from "../lib/dom.js";
import { joinNames, parseNames, withName } from "../lib/typed.js";
import { button, select } from "../lib/widgets.js";
import { nameChips } from "../parts/chips.js";

/** @import { Attributes, Child } from "../lib/dom.js" */
/** @import { Draft } from "./draft.js" */

/** @param {...Child} fields */
export const row = (...fields) => h("div", { class: "row" }, fields);

/** Tells the form of a change that was not typed. @param {Element} element */
export const announce = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

export class Controls {
  /** @param {Draft} draft @param {AbortSignal} signal */
  constructor(draft, signal) {
    this.draft = draft;
    this.signal = signal;
  }

  /**
   * @template {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control
   * @param {Control} control
   */
  #bind(control) {
    control.addEventListener("input", () => this.draft.edit(control.name, control.value));
    return control;
  }

  /** @param {string} name @param {Attributes} [more] */
  input(name, more) {
    return this.#bind(h("input", { name, value: this.draft.text(name), autocomplete: "off", ...more }));
  }

  /** Without `max`, the year takes six digits. @param {string} name */
  instant(name) {
    return this.input(name, { type: "datetime-local", max: "9999-12-28T00:00" });
  }

  /** @param {string} name */
  link(name) {
    return this.input(name, { inputmode: "url", autocapitalize: "off", placeholder: "https://" });
  }

  /** @param {string} name @param {Attributes} [more] */
  textarea(name, more) {
    const text = this.draft.text(name);
    const rows = Math.min(Math.max(2, text.split("\n").length), 10);
    return this.#bind(h("textarea", { name, rows, ...more }, text));
  }

  /** @param {string} name @param {string} placeholder */
  json(name, placeholder) {
    return this.textarea(name, { placeholder, class: "code", spellcheck: "false", autocapitalize: "off" });
  }

  /** @param {string} name @param {Record<string, string>} labels */
  select(name, labels) {
    return this.#bind(select(name, labels, this.draft.text(name)));
  }

  /**
   * @param {"radio" | "checkbox"} type
   * @param {string} name
   * @param {Record<string, string>} labels By value.
   * @param {string[]} [usual] Those that are chosen until the field is edited.
   */
  choices(type, name, labels, usual = []) {
    const chosen = name in this.draft.texts ? parseNames(this.draft.text(name)) : usual;
    const oninput = () => this.draft.edit(name, joinNames(inputs.filter((one) => one.checked).map((one) => one.value)));
    /** @type {HTMLInputElement[]} */
    const inputs = Object.keys(labels).map((value) =>
      h("input", { type, name, value, checked: chosen.includes(value), oninput }));
    return inputs.map((input) => h("label", {}, input, labels[input.value]));
  }

  /** Each adds its name to `input`. @param {"topics" | "destinations"} list @param {HTMLInputElement} input */
  chips(list, input) {
    return nameChips(list, this.signal, (name) => {
      input.value = withName(input.value, name);
      announce(input);
    });
  }

  /**
   * Rows that can be added and removed.
   * @param {object} rows
   * @param {string} rows.list
   * @param {string} rows.noun
   * @param {number} rows.most
   * @param {() => void} rows.add Puts one or more new rows into the draft.
   * @param {(row: string) => Child[]} rows.fields
   */
  rows({ list, noun, most, add, fields }) {
    const { draft } = this;
    const groups = h("div", { class: "stack" });
    const addButton = button(`Add a ${noun}`, () => {
      const [first] = append(add);
      first.querySelector("input")?.focus();
    });

    function announceChange() {
      addButton.hidden = groups.children.length >= most;
      announce(groups);
    }

    /** @param {string} name */
    function group(name) {
      function remove() {
        draft.removeRow(name);
        element.remove();
        announceChange();
        addButton.focus();
      }
      const removeButton = button(`Remove this ${noun}`, remove, { class: "small danger" });
      const element = h("div", { class: "group stack", role: "group", "aria-label": noun },
        fields(name), h("div", {}, removeButton));
      return element;
    }

    /** Shows the rows that `addToDraft` makes, and gives their elements. @param {() => void} addToDraft */
    function append(addToDraft) {
      const before = draft.rows(list).length;
      addToDraft();
      const added = draft.rows(list).slice(before).map(group);
      groups.append(...added);
      announceChange();
      return added;
    }

    groups.append(...draft.rows(list).map(group));
    announceChange();
    return { groups, adder: h("div", {}, addButton), append };
  }

  /**
   * A part that starts folded, unless one of its fields has something in it.
   * @param {Attributes} attributes
   * @param {string} title
   * @param {string} hint
   * @param {...(Child | Child[])} content
   */
  folded(attributes, title, hint, ...content) {
    const body = h("div", { class: "stack" }, ...content);
    const open = [...body.querySelectorAll("[name]")].some((one) => this.draft.text(one.getAttribute("name") ?? ""));
    return h("details", { ...attributes, open }, h("summary", {}, title, h("small", {}, hint)), body);
  }
}
