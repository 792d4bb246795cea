// The segment builder: a row for each condition on an attribute.

import { testsFor } from "../lib/conditions.js";
import { h } from "../lib/dom.js";
import { may } from "../lib/rights.js";
import { field } from "../lib/widgets.js";
import { nameChips } from "../parts/chips.js";
import { Catalogue, OWN_MEMBERS } from "./catalogue.js";
import { ConditionRow } from "./condition-row.js";

/** @import { Attribute } from "../lib/types.js" */
/** @import { Controls } from "./controls.js" */

const MOST_CONDITIONS = 200;
const MATCHES = { all: "All conditions hold", any: "Any condition holds" };

/** @param {Controls} controls */
export function segmentFields(controls) {
  const { draft, signal } = controls;
  if ("audience.where" in draft.texts) {
    return [field("Filter", controls.json("audience.where", ""), "The original's, which is more than rows can show.")];
  }
  // Conditions that a draft already has stay in view, since dropping them would widen its audience.
  if (!may("attributes") && draft.rows("where").length === 0) {
    return [h("small", {}, "To choose by attributes, use a key with the scope “attributes”.")];
  }

  const catalogue = new Catalogue();
  const suggestions = h("datalist", { id: "attribute-names" },
    OWN_MEMBERS.map(({ name, label }) => h("option", { value: name, label })));
  /** @type {ConditionRow[]} */
  const conditions = [];

  /** @param {string} name */
  function addToDraft(name = "") {
    const row = draft.newRow("where");
    const [type] = catalogue.typesOf(name);
    const [test] = testsFor(type, false);
    for (const [part, text] of Object.entries({ name, type, test, value: "" })) draft.edit(`${row}.${part}`, text);
  }

  /** @param {string} row */
  function fields(row) {
    const condition = new ConditionRow(controls, catalogue, row);
    conditions.push(condition);
    return [condition.element];
  }

  const rows = controls.rows({ list: "where", noun: "condition", most: MOST_CONDITIONS, add: addToDraft, fields });
  const match = field("Who matches", controls.select("match", MATCHES));
  function showMatch() {
    match.hidden = draft.rows("where").length < 2;
  }
  rows.groups.addEventListener("input", showMatch);
  showMatch();

  /** @param {string} name */
  function addConditionOn(name) {
    const [group] = rows.append(() => addToDraft(name));
    /** @type {HTMLElement | null} */ (group.querySelector('[name$=".value"]'))?.focus();
  }

  /** @param {Attribute[]} attributes */
  function learn(attributes) {
    for (const attribute of attributes) {
      if (!catalogue.has(attribute.name)) suggestions.append(h("option", { value: attribute.name }));
      catalogue.add(attribute);
    }
    for (const condition of conditions.filter(({ element }) => element.isConnected)) condition.draw();
  }

  const chips = nameChips("attributes", signal, addConditionOn, learn);
  return [h("h3", {}, "Only those who match"), match, rows.groups, ...chips, rows.adder, suggestions];
}
