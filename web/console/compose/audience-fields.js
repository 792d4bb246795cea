import { h } from "../lib/dom.js";
import { CHANNELS } from "../lib/format.js";
import { card, field } from "../lib/widgets.js";
import { row } from "./controls.js";
import { segmentFields } from "./segment-fields.js";

/** @import { Controls } from "./controls.js" */

const KINDS = { topics: "Topics", users: "Users", subscriptions: "Subscriptions", segment: "Segment", all: "Everyone" };

/** @param {Controls} controls */
export function audienceFields(controls) {
  const { draft } = controls;
  const topics = controls.input("audience.topics", { placeholder: "news, offers" });
  const destinations = controls.input("audience.except_destinations");
  /** A second condition, which only a copy of a broadcast can have. @type {(name: string, label: string) => any} */
  const also = (name, label) => name in draft.texts && field(label, controls.input(name));
  /** Each with the kinds of audience that it belongs to. @type {[string[], (Node | false)[]][]} */
  const parts = [
    [["topics"], [field("Topic names", topics), ...controls.chips("topics", topics)]],
    [["users"], [field("User ids", controls.input("audience.users", { placeholder: "42, 43" }))]],
    [["subscriptions"], [
      field("Subscription ids", controls.input("audience.subscriptions")), also("only.users", "Only of these users"),
    ]],
    [["users", "subscriptions"], [also("only.topics", "Only with these topics")]],
  ];
  const boxes = parts.map(([, fields]) => h("div", { class: "stack tight" }, fields));
  function showKind() {
    parts.forEach(([kinds], at) => (boxes[at].hidden = !kinds.includes(draft.text("to") || "topics")));
  }
  showKind();

  const unnamed = `The broadcast that you correct went to ${draft.unnamed}. `
    + "Fanfare keeps only their number, so name them again.";
  return card("Audience",
    draft.unnamed && h("p", { class: "caution" }, unnamed),
    h("fieldset", { "aria-label": "Send to", oninput: showKind },
      h("div", { class: "segments" }, controls.choices("radio", "to", KINDS, ["topics"]))),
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
