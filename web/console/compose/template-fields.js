// The composer's choice of a stored template, and of whether its own texts are templates.

import { h } from "../lib/dom.js";
import { may, mayUseTemplate } from "../lib/rights.js";
import { templateFacts } from "../parts/message-details.js";
import { SavedMenu } from "./saved-menu.js";

/** @import { Template } from "../lib/types.js" */
/** @import { Controls } from "./controls.js" */

const OVERRIDES = "An empty field below is the template's. What you write goes over it, and is personalised too.";

/** @param {Controls} controls */
function personaliseField(controls) {
  // The console has no `variables`, so a template without attributes would have nothing to fill in.
  if (!may("attributes") && !controls.draft.text("template")) {
    return h("small", {}, "To personalise the texts, use a key with the scope “attributes”.");
  }
  const example = h("code", {}, "Hi {{ first_name | default('there') }}");
  return h("div", {},
    h("div", { class: "checks" }, controls.choices("checkbox", "template", { on: "Personalise the texts" })),
    h("small", {}, "Each recipient's attributes are then filled in, as in ", example, "."));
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
  function showChoice() {
    personalise.hidden = Boolean(controls.draft.text("stored_template"));
  }
  menu.select.addEventListener("input", showChoice);
  showChoice();
  return { elements: [menu.element, personalise], chosen: () => menu.chosen };
}
