// The fields that start, update and end a Live Activity.

import { h } from "../lib/dom.js";
import { field } from "../lib/widgets.js";
import { row } from "./controls.js";
import { ACTIVITY } from "./members.js";

/** @import { Controls } from "./controls.js" */

const EVENTS = { "": "None", start: "Start", update: "Update", end: "End" };
const REACH = "It reaches only Live Activity tokens. To update or end it for all who have it, send to “Everyone”.";

/** @param {Controls} controls */
export function activityFields(controls) {
  const id = controls.input("live_activity.id", { placeholder: "order-1001", autocapitalize: "off" });
  const type = controls.input("live_activity.type", { placeholder: "DeliveryAttributes", autocapitalize: "off" });
  const attributes = controls.json("live_activity.attributes", '{"order": 1001}');
  const state = controls.json("live_activity.state", '{"minutes": 12}');
  const relevance = controls.input("live_activity.relevance", { inputmode: "decimal" });
  const fields = {
    id: field("Activity's id", id, "Its updates and its end name it by this."),
    type: field("Activity's type", type, "The name of its attributes' type in your app."),
    attributes: field("Activity's attributes", attributes, "A JSON object with what never changes."),
    state: field("Activity's state", state, "A JSON object with all that it shows now."),
    stale_at: field("Stale at", controls.instant("live_activity.stale_at"), "It then counts as out of date."),
    dismiss_at: field("Dismiss at", controls.instant("live_activity.dismiss_at"), "It then leaves the Lock Screen."),
    relevance: field("Relevance", relevance, "Of your app's activities, the highest is shown first."),
  };
  const event = controls.select("live_activity.event", EVENTS);
  const details = h("div", { class: "stack" },
    row(fields.id, fields.type),
    fields.attributes,
    fields.state,
    row(fields.stale_at, fields.dismiss_at, fields.relevance));

  function showEvent() {
    const members = ACTIVITY[event.value] ?? {};
    details.hidden = !event.value;
    for (const [member, element] of Object.entries(fields)) element.hidden = !(member in members);
  }
  event.addEventListener("input", showEvent);
  showEvent();
  return controls.folded({ class: "card" }, "Live Activity", "Start, update or end one on iPhones",
    field("Event", event, REACH),
    details);
}
