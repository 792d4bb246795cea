// The small pieces that every page is made of.

import { h } from "./dom.js";
import { words } from "./format.js";
import { indented } from "./json.js";

/** @import { Attributes, Child } from "./dom.js" */

let fieldCount = 0;

/** @param {string} title @param {Child | Child[]} subtitle @param {...Child} actions */
export function pageHeader(title, subtitle, ...actions) {
  return h("header", { class: "page-header" },
    h("div", {}, h("h1", { tabindex: -1 }, title), h("p", { class: "muted" }, subtitle)),
    h("div", { class: "actions" }, actions));
}

/** @param {string} title @param {...(Child | Child[])} content */
export function card(title, ...content) {
  return h("section", { class: "card", "aria-label": title, tabindex: -1 }, h("h2", {}, title), ...content);
}

/** @param {string} label @param {(event: Event) => unknown} onclick @param {Attributes} [attributes] */
export function button(label, onclick, attributes) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/**
 * A small button in a table's row.
 * @param {string} label
 * @param {string} subject Names the row for a screen reader.
 * @param {(event: Event) => unknown} onclick
 * @param {unknown} [data] Whatever else `onclick` depends on. The button is replaced when that changes.
 */
export function rowButton(label, subject, onclick, data) {
  const attributes = { class: "small", "aria-label": `${label}: ${subject}`, "data-key": JSON.stringify(data) };
  return button(label, onclick, attributes);
}

/**
 * A field for a name or an id, which a phone must not capitalise.
 * @param {string} name
 * @param {Attributes} [attributes]
 */
export function textInput(name, attributes) {
  return h("input", { name, autocomplete: "off", autocapitalize: "off", ...attributes });
}

/** @param {string} label @param {HTMLInputElement} box */
export function checkboxField(label, box) {
  return h("div", { class: "checks" }, h("label", {}, box, label));
}

/** @param {...(Child | Child[])} content */
export function mutedText(...content) {
  return h("p", { class: "muted" }, ...content);
}

/** @param {string} state @param {string} [label] */
export function badge(state, label = words(state)) {
  return h("span", { class: "badge", "data-state": state }, label);
}

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function field(label, control, hint) {
  fieldCount += 1;
  control.id ||= `field-${fieldCount}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h("div", { class: "field" },
    h("label", { for: control.id }, label), control, hint && h("small", { id: `${control.id}-hint` }, hint));
}

/** @param {Record<string, string>} labels By value. @param {string | null} [chosen] */
export function options(labels, chosen) {
  return Object.entries(labels).map(([value, text]) => h("option", { value, selected: value === chosen }, text));
}

/** @param {string} name @param {Record<string, string>} labels By value. @param {string | null} [chosen] */
export function select(name, labels, chosen) {
  return h("select", { name }, options(labels, chosen));
}

/** @param {(Child | Child[])[][]} rows The first cell is the term; a row without a value is left out. */
export function facts(rows) {
  const given = rows.filter(([, value]) => value);
  return h("dl", {}, given.map(([term, value]) => h("div", {}, h("dt", {}, term), h("dd", {}, value))));
}

/** @param {string} column */
function kindOfColumn(column) {
  if (!column) return "buttons";
  return column.startsWith("#") ? "number" : undefined;
}

/**
 * Where there is little room each row becomes a block, whose cells are labelled from `data-label`.
 * @param {string[]} columns One that starts with # holds numbers; an empty one, buttons.
 * @param {(Child | Child[])[][]} rows
 */
export function table(columns, rows) {
  const labels = columns.map((column) => column.replace("#", ""));
  const kinds = columns.map(kindOfColumn);
  /** @type {(content: Child | Child[], at: number) => Node} */
  const cell = (content, at) => h("td", { class: kinds[at], "data-label": labels[at] }, content);
  const heads = labels.map((label, at) =>
    h("th", { scope: "col", class: kinds[at] }, label || h("span", { class: "unseen" }, "Actions")));
  return h("table", {},
    h("thead", {}, h("tr", {}, heads)),
    h("tbody", {}, rows.map((row) => h("tr", {}, row.map(cell)))));
}

/** @param {string} title @param {Child} [advice] */
export function empty(title, advice) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", { class: "muted" }, advice));
}

/** The API puts names between backticks. @param {string} text */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));
}

/** @param {string} title @param {unknown} value */
export function jsonBlock(title, value) {
  return h("div", { class: "stack tight" }, h("h3", {}, title), h("pre", { tabindex: 0 }, indented(value)));
}

/**
 * A listener that ignores events while it is at work. The button is not disabled, which would drop its focus.
 * @param {HTMLElement} control
 * @param {() => Promise<unknown>} work
 */
export function oneAtATime(control, work) {
  return async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (control.ariaDisabled) return;
    control.ariaDisabled = "true";
    try {
      await work();
    } finally {
      control.ariaDisabled = null;
    }
  };
}

/**
 * By the second click of a double click, the button may mean the opposite, or a dialog's may lie under the pointer.
 * @param {MouseEvent} event
 */
export function ignoreSecondClick(event) {
  const pressed = event.target instanceof Element && event.target.closest("button");
  if (event.detail < 2 || !pressed || pressed.closest(".pager")) return;
  event.preventDefault();
  event.stopPropagation();
}

/** A key that is held down would press a button again and again. @param {KeyboardEvent} event */
export function ignoreHeldEnter(event) {
  if (event.key === "Enter" && event.repeat && !(event.target instanceof HTMLTextAreaElement)) event.preventDefault();
}

/** For a form that only its button may submit. @param {KeyboardEvent} event */
export function ignoreEnterInField(event) {
  const isField = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (event.key === "Enter" && isField) event.preventDefault();
}
