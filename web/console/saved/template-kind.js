// A stored template is edited with the composer's fields for a message.

import { advancedTemplateFields } from "../compose/advanced-fields.js";
import { copyMessage } from "../compose/copy.js";
import { templateFilingFields } from "../compose/filing-fields.js";
import { isOfAudience } from "../compose/members.js";
import { languageFields, messageFields, variantFields } from "../compose/message-fields.js";
import { outlook } from "../compose/outlook.js";
import { drawPreviews } from "../compose/previews.js";
import { samples } from "../compose/samples.js";
import { h } from "../lib/dom.js";
import { mayUseTemplate } from "../lib/rights.js";
import { card } from "../lib/widgets.js";
import { templateDetails } from "../parts/message-details.js";
import { example } from "./example.js";

/** @import { SavedKind } from "./kind.js" */

/** @type {SavedKind["parts"]} */
function parts({ visit, form, controls, pointer }) {
  const checks = outlook(visit, pointer);
  const personal = samples(visit.signal);
  const typed = example(controls);
  const screen = h("div");
  const syntax = h("code", {}, "Hi {{ first_name | default('there') }}");
  const introduction = h("small", {}, "Each recipient's attributes and variables are filled in, as in ", syntax, ".");
  return {
    fields: [
      messageFields(controls, [introduction]),
      typed.element,
      personal.element,
      languageFields(controls),
      variantFields(controls),
      templateFilingFields(controls),
      advancedTemplateFields(controls),
    ],
    outlook: [card("Preview", screen)],
    warnings: checks.warnings,
    redraw: (reading) => drawPreviews(form, screen, reading),
    askService(reading) {
      checks.dryRun(reading);
      typed.update(reading);
      personal.update(reading);
    },
  };
}

/** @type {SavedKind} */
export const TEMPLATE = {
  list: "templates",
  noun: "template",
  consequence: "Sends use it from the moment it is saved. Broadcasts that were accepted earlier keep their text.",
  mayUse: mayUseTemplate,
  copy(draft, stored) {
    // The previews are dry runs of a personalised broadcast to everyone.
    draft.edit("to", "all");
    draft.edit("template", "on");
    copyMessage(draft, { ...stored, name: null });
  },
  hasField: (field) => !isOfAudience(field),
  body: ({ message }) => ({ ...message, template: undefined }),
  details: templateDetails,
  parts,
};
