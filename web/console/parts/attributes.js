// The attributes of a user or a subscription, and the dialogs that change them.

import { api } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { Problem } from "../lib/problem.js";
import { may } from "../lib/rights.js";
import { parseAttributeName } from "../lib/typed.js";
import { MIXED, PLAIN_TYPES, plainTypeOf, readList, readMixedList, readValue, showValue } from "../lib/values.js";
import { button, card, checkboxField, field, mutedText, rowButton, select, table, textInput } from "../lib/widgets.js";
import { plainly } from "../lib/wording.js";

/**
 * Changes one attribute alone, which keeps what a backend has changed meanwhile.
 * @param {string} path
 * @param {string} name
 * @param {unknown} value Null removes it.
 */
function change(path, name, value) {
  return api("PATCH", path, { body: { attributes: { [name]: value } } });
}

/** The fields of a value, and how to read them. @param {unknown} before */
function valueFields(before) {
  const isMixed = plainTypeOf(before) === MIXED;
  const types = isMixed ? { [MIXED]: "Mixed: each item keeps its type", ...PLAIN_TYPES } : PLAIN_TYPES;
  const type = select("type", types, plainTypeOf(before));
  const isList = h("input", { type: "checkbox", checked: Array.isArray(before) });
  const value = h(showValue(before).includes("\n") ? "textarea" : "input", { name: "value", autocomplete: "off" });
  value.value = showValue(before);
  const typed = () => JSON.stringify([value.value, type.value, isList.checked]);
  const atFirst = typed();

  function parse() {
    if (!isList.checked) return readValue(type.value, value.value);
    if (type.value === MIXED && Array.isArray(before)) return readMixedList(before, value.value);
    return readList(type.value, value.value);
  }

  return {
    elements: [
      field("Value", value, "A date is written 2026-01-31."),
      field("Type", type),
      checkboxField("A list, with commas between its items", isList),
    ],
    isEdited: () => typed() !== atFirst,
    /** @param {string} path @param {string} name */
    async save(path, name) {
      try {
        await change(path, name, parse());
      } catch (error) {
        // A problem without a code is the console's own, and comes from reading the value.
        const isAboutValue = error instanceof Problem && (!error.code || error.code === "invalid_attribute");
        throw isAboutValue ? new Problem(plainly(error), { field: "value" }) : error;
      }
    },
  };
}

const CONSEQUENCE = "Segments and templates see the change at once, also in a broadcast that is under way.";

/** @param {string} path @param {string[]} taken */
function add(path, taken) {
  const nameInput = textInput("name");
  const value = valueFields("");
  return ask({
    title: "Add an attribute",
    text: CONSEQUENCE,
    verb: "Save",
    content: [field("Name", nameInput), ...value.elements],
    async act() {
      const name = parseAttributeName(nameInput.value);
      if (taken.includes(name)) throw new Problem("This name is taken. Edit that one.", { field: "name" });
      await value.save(path, name);
    },
  });
}

/** @param {string} path @param {string} name @param {unknown} before */
function edit(path, name, before) {
  const value = valueFields(before);
  return ask({
    title: `Edit ${name}`,
    text: CONSEQUENCE,
    verb: "Save",
    content: value.elements,
    async act() {
      if (value.isEdited()) await value.save(path, name);
    },
  });
}

/** @param {string} path @param {string} name */
function remove(path, name) {
  return ask({
    title: `Remove ${name}?`,
    text: "Segments and templates then find no value for it here.",
    verb: "Remove",
    danger: true,
    act: () => change(path, name, null),
  });
}

/**
 * @param {string} title
 * @param {string} path Takes a PATCH of `attributes`.
 * @param {Record<string, unknown>} attributes
 */
export function attributesCard(title, path, attributes) {
  const names = Object.keys(attributes);
  const rows = Object.entries(attributes).map(([name, value]) => [
    h("strong", {}, name),
    h("span", { class: "value", dir: "auto" }, showValue(value)),
    Array.isArray(value) ? "List" : PLAIN_TYPES[plainTypeOf(value)],
    may("register") && [
      rowButton("Edit", name, () => edit(path, name, value), value),
      rowButton("Remove", name, () => remove(path, name)),
    ],
  ]);
  const adder = button("Add an attribute", () => add(path, names), { "data-key": JSON.stringify(names) });
  return card(title,
    rows.length > 0 ? table(["Name", "Value", "Type", ""], rows) : mutedText("None."),
    may("register") && h("div", {}, adder));
}
