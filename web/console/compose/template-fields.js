// The composer's choice of a stored template, of whether its own texts are templates, and of the values for them.

import { h } from "../lib/dom.js";
import { may, mayUseTemplate } from "../lib/rights.js";
import { field } from "../lib/widgets.js";
import { templateFacts } from "../parts/message-details.js";
import { SavedMenu } from "./saved-menu.js";

/** @import { Template } from "../lib/types.js" */
/** @import { Controls } from "./controls.js" */

const OVERRIDES = "An empty field below is the template's. What you write goes over it, and is personalised too.";

/** @param {Controls} controls */
function personaliseField(controls) {
  const values = may("attributes") ? "attributes and variables" : "variables";
  const example = h("code", {}, "Hi {{ first_name | default('there') }}");
  return h("div", {},
    h("div", { class: "checks" }, controls.choices("checkbox", "template", { on: "Personalise the texts" })),
    h("small", {}, `Each recipient's ${values} are then filled in, as in `, example, "."));
}

/** @param {Controls} controls */
function variablesField(controls) {
  const variables = controls.json("variables", '{"42": {"order": 1001}}');
  return h("div", {}, field("Variables", variables, "Values for this message alone, under each user's id."));
}

/** @param {Controls} controls */
export function templateFields(controls) {
  const menu = new SavedMenu(controls, {
    list: "templates",
    name: "stored_template",
    label: "Stored template",
    mayUse: mayUseTemplate,
    describe: (/** @type {Template} */ template) => [h("small", {}, OVERRIDES), templateFacts(template)],
  });
  const personalise = personaliseField(controls);
  const variables = variablesField(controls);
  function showChoice() {
    const isStored = Boolean(controls.draft.text("stored_template"));
    personalise.hidden = isStored;
    variables.hidden = !isStored && !controls.draft.text("template");
  }
  menu.select.addEventListener("input", showChoice);
  personalise.addEventListener("input", showChoice);
  showChoice();
  return { elements: [menu.element, personalise, variables], chosen: () => menu.chosen };
}
