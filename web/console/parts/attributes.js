// The attributes of a user or a subscription, and the dialogs that change them.

import { api } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { Problem, plainly } from "../lib/problem.js";
import { may } from "../lib/rights.js";
import { PLAIN_TYPES, plainTypeOf, readList, readValue, showValue } from "../lib/values.js";
import { button, card, field, select, table } from "../lib/widgets.js";

/**
 * One at a time, which keeps what a backend has changed meanwhile.
 * @type {(path: string, name: string, value: unknown) => Promise<unknown>}
 */
const change = (path, name, value) => api("PATCH", path, { body: { attributes: { [name]: value } } });

/** @param {string} path @param {Record<string, unknown>} all @param {string} [known] Without it, one is added. */
function edit(path, all, known) {
  const before = known === undefined ? "" : all[known];
  const name = h("input", { name: "name", autocomplete: "off", autocapitalize: "off" });
  const type = select("type", PLAIN_TYPES, plainTypeOf(before));
  const isList = h("input", { type: "checkbox", checked: Array.isArray(before) });
  const value = h(showValue(before).includes("\n") ? "textarea" : "input", { name: "value", autocomplete: "off" });
  value.value = showValue(before);
  const typed = () => JSON.stringify([value.value, type.value, isList.checked]);
  const atFirst = typed();

  function read() {
    try {
      return isList.checked ? readList(type.value, value.value) : readValue(type.value, value.value);
    } catch (error) {
      throw new Problem(plainly(error), { field: "value" });
    }
  }
  return ask({
    title: known === undefined ? "Add an attribute" : `Edit ${known}`,
    text: "Segments and templates see the change at once, also in a broadcast that is under way.",
    verb: "Save",
    content: [
      known === undefined && field("Name", name),
      field("Type", type),
      field("Value", value, "A date is written 2026-01-31."),
      h("div", { class: "checks" }, h("label", {}, isList, "A list, with commas between its items")),
    ],
    async act() {
      const own = known ?? name.value.trim();
      if (!own) throw new Problem("Name the attribute.");
      if (known === undefined && Object.hasOwn(all, own)) throw new Problem("This name is taken. Edit that one.");
      if (known === undefined || typed() !== atFirst) await change(path, own, read());
    },
  });
}

/** @param {string} path @param {string} name */
function remove(path, name) {
  const text = "Segments and templates then find no value for it here.";
  return ask({ title: `Remove ${name}?`, text, verb: "Remove", danger: true, act: () => change(path, name, null) });
}

/**
 * @param {string} title
 * @param {string} path Takes a PATCH of `attributes`.
 * @param {Record<string, unknown>} attributes
 * @param {() => void} reload
 */
export function attributesCard(title, path, attributes, reload) {
  const rows = Object.entries(attributes).map(([name, value]) => {
    const key = JSON.stringify(value);
    const action = (/** @type {string} */ label, /** @type {() => Promise<unknown>} */ act) =>
      button(label, () => act().then(reload), { class: "small", "aria-label": `${label}: ${name}`, "data-key": key });
    return [
      h("strong", {}, name),
      h("span", { class: "value", dir: "auto" }, showValue(value)),
      Array.isArray(value) ? "List" : PLAIN_TYPES[plainTypeOf(value)],
      may("register") &&
        [action("Edit", () => edit(path, attributes, name)), action("Remove", () => remove(path, name))],
    ];
  });
  const add = () => edit(path, attributes).then(reload);
  return card(title,
    rows.length > 0 ? table(["Name", "Value", "Type", ""], rows) : h("p", { class: "muted" }, "None."),
    may("register") &&
      h("div", {}, button("Add an attribute", add, { "data-key": JSON.stringify(Object.keys(attributes)) })));
}
