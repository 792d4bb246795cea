// A saved segment is edited with the composer's fields for an audience.

import { audienceFields } from "../compose/audience-fields.js";
import { copyAudience } from "../compose/copy.js";
import { isOfAudience } from "../compose/members.js";
import { outlook } from "../compose/outlook.js";
import { fill, h } from "../lib/dom.js";
import { audienceText } from "../lib/format.js";
import { mayUseSegment } from "../lib/rights.js";
import { card, jsonBlock, mutedText } from "../lib/widgets.js";

/** @import { SavedKind } from "./kind.js" */

/** @type {SavedKind["parts"]} */
function parts({ visit, controls, pointer }) {
  const reach = outlook(visit, pointer);
  const summary = mutedText();
  return {
    fields: [audienceFields(controls, { ofSegment: true })],
    outlook: [card("Reach", reach.size, summary)],
    warnings: reach.warnings,
    redraw: ({ audience }) => fill(summary, audience && audienceText(audience)),
    askService: reach.count,
  };
}

/** @type {SavedKind} */
export const SEGMENT = {
  list: "segments",
  noun: "segment",
  consequence: "Sends use it from the moment it is saved. Broadcasts that were accepted earlier keep their audience.",
  mayUse: mayUseSegment,
  copy: (draft, stored) => copyAudience(draft, stored?.audience ?? {}),
  hasField: isOfAudience,
  body: ({ audience }) => ({ audience }),
  details: ({ audience }) => [h("p", { class: "value" }, audienceText(audience)), jsonBlock("Definition", audience)],
  parts,
};
