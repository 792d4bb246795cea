// The segment builder: a row for each condition on an attribute.

import { OWN, TESTS, operandOf } from "../lib/conditions.js";
import { h } from "../lib/dom.js";
import { PLAIN_TYPES } from "../lib/values.js";
import { field } from "../lib/widgets.js";
import { nameChips } from "../parts/chips.js";

/** @import { Controls } from "./controls.js" */

const MOST_CONDITIONS = 200;
const MATCHES = { all: "All conditions hold", any: "Any condition holds" };
const HINTS = { nothing: "", days: "30", list: "DE, FR", value: "pro" };

/** How a condition on an attribute with these types starts. @param {string[]} types */
function usualFor(types) {
  const type = types.includes("text") ? "text" : (types.find((one) => one in PLAIN_TYPES) ?? "text");
  return { type, test: types.join() === "time" ? "before" : "$eq" };
}

/** @param {Controls} controls @param {string} row @param {Map<string, string[]>} inUse */
function conditionFields(controls, row, inUse) {
  const name = controls.input(`${row}.name`, { list: "attribute-names", autocapitalize: "off" });
  const [test, type] = [controls.select(`${row}.test`, TESTS), controls.select(`${row}.type`, PLAIN_TYPES)];
  const value = controls.input(`${row}.value`, { autocapitalize: "off" });
  const [valueField, typeField] = [field("Value", value), field("Type", type)];
  function showOperand() {
    const operand = operandOf(test.value);
    [valueField.hidden, typeField.hidden] = [operand === "nothing", operand === "nothing" || operand === "days"];
    value.placeholder = HINTS[operand];
  }
  showOperand();
  test.addEventListener("input", showOperand);
  name.addEventListener("input", () => {
    const types = inUse.get(name.value.trim());
    if (types) controls.draft.edit(type.name, (type.value = usualFor(types).type));
  });
  return [h("div", { class: "condition" }, field("Attribute", name), field("Test", test), valueField, typeField)];
}

/** @param {Controls} controls */
export function segmentFields(controls) {
  const { draft, signal } = controls;
  if ("audience.where" in draft.texts) {
    return [field("Filter", controls.json("audience.where", ""), "The original's, which is more than rows can show.")];
  }
  /** @type {Map<string, string[]>} */
  const inUse = new Map();
  const names = h("datalist", { id: "attribute-names" },
    Object.entries(OWN).map(([value, label]) => h("option", { value, label })));
  const match = field("Who matches", controls.select("match", MATCHES));
  let chosen = "";
  function add() {
    const row = draft.newRow("where");
    const start = { name: chosen, value: "", ...usualFor(inUse.get(chosen) ?? []) };
    for (const [part, text] of Object.entries(start)) draft.edit(`${row}.${part}`, text);
  }
  const fields = (/** @type {string} */ row) => conditionFields(controls, row, inUse);
  const [groups, adder] = controls.rows({ list: "where", noun: "condition", most: MOST_CONDITIONS, add, fields });
  const showMatch = () => (match.hidden = draft.rows("where").length < 2);
  groups.addEventListener("input", showMatch);
  showMatch();

  const chips = nameChips("attributes", signal, (name) => {
    chosen = name;
    adder.querySelector("button")?.click();
    chosen = "";
    groups.lastElementChild?.querySelectorAll("input")[1].focus();
  }, (items) => items.forEach(({ name, types = [] }) => {
    if (!inUse.has(name)) names.append(h("option", { value: name }));
    inUse.set(name, types);
  }));
  return [h("h3", {}, "Only those who match"), match, groups, ...chips.element, adder, names];
}
