// The fields that narrow an audience by person: users left out, a test band, and clicks on an earlier broadcast.

import { Alert } from "../lib/alert.js";
import { fill, h } from "../lib/dom.js";
import { counted, dotted, moment, titleOf } from "../lib/format.js";
import { readPage } from "../lib/paging.js";
import { field } from "../lib/widgets.js";
import { row } from "./controls.js";

/** @import { Broadcast } from "../lib/types.js" */
/** @import { Controls } from "./controls.js" */

const CLICKS = { "": "Not used", no: "Those who did not click it", yes: "Those who clicked it" };
const RECENT_BROADCASTS = 50;

/** @param {Controls} controls */
export function exceptUsersField(controls) {
  const { exceptedUsers } = controls.draft;
  const input = controls.input("audience.except_users", { autocapitalize: "off" });
  if (exceptedUsers === 0) return field("Except users", input);
  const hint = `The original left out ${counted(exceptedUsers, "user")}. Fanfare keeps only their number.`;
  const consent = controls.choices("checkbox", "except_fewer", { on: "Also send to those whom I do not name again" });
  return h("div", {}, field("Except users", input, hint), h("div", { class: "checks" }, consent));
}

/** @param {Controls} controls */
export function bandFields(controls) {
  const seed = controls.input("audience.sample.seed", { placeholder: "spring-sale", autocapitalize: "off" });
  const from = controls.input("audience.sample.from", { inputmode: "decimal", placeholder: "0" });
  const to = controls.input("audience.sample.to", { inputmode: "decimal" });
  return controls.folded({}, "Test band", "Only a share of the people",
    h("div", { class: "condition" }, field("Seed", seed), field("From percent", from), field("To percent", to)),
    h("small", {}, "The seed is any word. It gives each person a fixed place, so bands of one seed never overlap."));
}

/** @param {HTMLDataListElement} suggestions @param {AbortSignal} signal */
function suggestTracked(suggestions, signal) {
  // The alert is not on the page, since the field works without suggestions.
  new Alert().persist(signal, async () => {
    /** @type {{ items: Broadcast[] }} */
    const { items } = await readPage("broadcasts", { query: { kind: "campaign" }, limit: RECENT_BROADCASTS, signal });
    const tracked = items.filter(({ track }) => track);
    fill(suggestions, tracked.map((broadcast) =>
      h("option", { value: broadcast.id, label: dotted([titleOf(broadcast), moment(broadcast.created_at)]) })));
  });
}

/** @param {Controls} controls */
export function afterFields(controls) {
  const suggestions = h("datalist", { id: "tracked-broadcasts" });
  const id = controls.input("audience.after.broadcast", { list: suggestions.id, autocapitalize: "off" });
  const part = controls.folded({}, "Follow up a broadcast", "By who clicked it",
    row(
      field("Earlier broadcast", id, "The id of one that counted its clicks."),
      field("Of those whom it reached", controls.select("audience.after.clicked", CLICKS))),
    suggestions);
  part.addEventListener("toggle", () => suggestTracked(suggestions, controls.signal), { once: true });
  return part;
}
