// One saved segment.

import { reach } from "../compose/outlook.js";
import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { card, mutedText } from "../lib/widgets.js";
import { savedPage } from "../saved/page.js";
import { SEGMENT } from "../saved/segment-kind.js";

/** @import { Page, SavedSegment, Visit } from "../lib/types.js" */

/** @param {Visit} visit @param {SavedSegment} segment */
function reachCard({ account, signal }, { name }) {
  const alert = new Alert();
  const size = h("div", { class: "stack tight", role: "status" }, mutedText("Counting…"));
  alert.persist(signal, async () => {
    const answer = await api("POST", "audience/count", { body: { segment: name }, signal });
    fill(size, reach(answer, account.channels));
  });
  return card("Reach", size, alert.element);
}

/** @type {Page} */
export function segmentPage(visit) {
  return savedPage(SEGMENT, visit, (segment) => [
    h("div", { class: "columns" },
      card("Audience", SEGMENT.details(segment)),
      SEGMENT.mayUse(segment) && reachCard(visit, segment)),
  ]);
}
