// Settles a column whose cells fit more than one type, by declaring its attribute's type.

import { Alert } from "../lib/alert.js";
import { h } from "../lib/dom.js";
import { dataChanged } from "../lib/events.js";
import { Problem } from "../lib/problem.js";
import { may } from "../lib/rights.js";
import { TYPES } from "../lib/values.js";
import { field, mutedText, oneAtATime, select } from "../lib/widgets.js";
import { declareType } from "../parts/declaration.js";

/** @param {string} name */
function declarationForm(name) {
  const alert = new Alert();
  const type = select("type", { "": "Choose one", ...TYPES });
  const submit = h("button", { class: "primary" }, "Declare and check again");

  async function declare() {
    if (!type.value) throw new Problem("Choose a type.");
    await declareType(name, type.value);
    dataChanged.announce();
  }

  const onsubmit = oneAtATime(submit, () => alert.attempt(declare));
  return h("form", { class: "stack tight", "data-key": name, onsubmit, oninput: () => alert.clear() },
    h("div", { class: "filters" }, field(`Type of ${name}`, type), submit),
    h("small", {}, "The type then holds for this attribute everywhere. You can change it under Attributes."),
    alert.element);
}

/** @param {Problem} problem Its `field` is the attribute's name. */
export function ambiguousColumn({ field: name = "", message }) {
  const [, cell, readings] = /is ambiguous: `(.*)` may be (.*?);/s.exec(message) ?? [];
  const example = cell ? `: “${cell}” may be ${readings}` : "";
  return [
    h("p", { class: "caution" }, `The column “${name}” could be read in more than one way${example}.`),
    may("admin") ? declarationForm(name) : mutedText("Ask somebody with an admin key to declare its type."),
  ];
}
