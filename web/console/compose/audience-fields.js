import { h } from "../lib/dom.js";
import { CHANNELS } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { card, field } from "../lib/widgets.js";
import { row } from "./controls.js";
import { segmentFields } from "./segment-fields.js";

/** @import { Controls } from "./controls.js" */

const KINDS = { topics: "Topics", users: "Users", subscriptions: "Subscriptions", segment: "Segment", all: "Everyone" };

/** @param {Controls} controls */
function kindsOffered({ draft }) {
  const offersSegment = may("attributes") || draft.text("to") === "segment";
  return Object.fromEntries(Object.entries(KINDS).filter(([kind]) => kind !== "segment" || offersSegment));
}

/**
 * A second condition, which only a copy of a broadcast can have.
 * @param {Controls} controls
 * @param {string} name
 * @param {string} label
 */
function copiedField(controls, name, label) {
  return name in controls.draft.texts && field(label, controls.input(name));
}

/** @param {Controls} controls */
export function audienceFields(controls) {
  const { draft } = controls;
  const topics = controls.input("audience.topics", { placeholder: "news, offers" });
  const users = controls.input("audience.users", { placeholder: "42, 43" });
  const subscriptions = controls.input("audience.subscriptions");
  const destinations = controls.input("audience.except_destinations");
  const parts = [
    { kinds: ["topics"], fields: [field("Topic names", topics), ...controls.chips("topics", topics)] },
    { kinds: ["users"], fields: [field("User ids", users)] },
    {
      kinds: ["subscriptions"],
      fields: [field("Subscription ids", subscriptions), copiedField(controls, "only.users", "Only of these users")],
    },
    { kinds: ["users", "subscriptions"], fields: [copiedField(controls, "only.topics", "Only with these topics")] },
  ];
  const boxes = parts.map(({ fields }) => h("div", { class: "stack tight" }, fields));
  function showKind() {
    const chosen = draft.text("to") || "topics";
    for (const [index, { kinds }] of parts.entries()) boxes[index].hidden = !kinds.includes(chosen);
  }
  showKind();

  const unnamed = `The broadcast that you correct went to ${draft.unnamed}. `
    + "Fanfare keeps only their number, so name them again.";
  return card("Audience",
    h("p", { class: "caution" }, draft.widening),
    draft.unnamed && h("p", { class: "caution" }, unnamed),
    h("fieldset", { "aria-label": "Send to", oninput: showKind },
      h("div", { class: "segments" }, controls.choices("radio", "to", kindsOffered(controls), ["topics"]))),
    boxes,
    h("div", { class: "stack tight" }, segmentFields(controls)),
    row(
      field("Except topics", controls.input("audience.except_topics")),
      h("fieldset", {}, h("legend", {}, "Channels"),
        h("div", { class: "checks" },
          controls.choices("checkbox", "audience.channels", CHANNELS, Object.keys(CHANNELS))))),
    controls.folded({}, "Leave out destinations", "Such as Safari's push service",
      field("Except destinations", destinations), controls.chips("destinations", destinations)));
}
