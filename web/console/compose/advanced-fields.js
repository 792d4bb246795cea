import { field } from "../lib/widgets.js";
import { row } from "./controls.js";

/** @import { Controls } from "./controls.js" */

const DELIVERY = { at_least_once: "At least once", at_most_once: "At most once" };

/** @param {Controls} controls */
export function advancedFields(controls) {
  /** Without `max`, the year takes six digits. @param {string} name */
  const instant = (name) => controls.input(name, { type: "datetime-local", max: "9999-12-28T00:00" });
  const rate = controls.input("rate", { inputmode: "decimal", placeholder: "No limit" });
  const ttl = controls.input("ttl", { inputmode: "numeric", placeholder: "86400" });
  const date = controls.input("local_date", { type: "date", max: "9999-12-28" });
  const zone = controls.input("default_timezone", { placeholder: "UTC" });
  return controls.folded({ class: "card" }, "Advanced", "Schedule, pace, delivery, overrides",
    row(
      field("Send at", instant("send_at"), "In your time zone. Empty means now."),
      field("Expires at", instant("expires_at"), "Nobody is sent to after this.")),
    row(
      field("Local date", date, "That day on each recipient's calendar. Empty means as soon as it is the local time."),
      field("Local time", controls.input("local_time", { type: "time" }), "In each recipient's own time zone.")),
    field("Default time zone", zone, "For the local time and the quiet hours of those without one."),
    row(field("Rate", rate, "Messages a second."), field("Time to live", ttl, "Seconds at the provider.")),
    row(
      field("Priority", controls.select("priority", { "": "Automatic", high: "High", normal: "Normal" })),
      field("Delivery", controls.select("delivery", DELIVERY))),
    row(
      field("Replaces", controls.input("replaces"), "The id of a broadcast to cancel and replace on devices."),
      field("Collapse key", controls.input("collapse_key"), "Messages with one key replace each other.")),
    field("FCM overrides", controls.json("fcm", '{"android": {"notification": {"color": "#5145e5"}}}')),
    field("APNs overrides", controls.json("apns", '{"aps": {"interruption-level": "passive"}}')),
    field("Web Push overrides", controls.json("webpush", '{"notification": {"requireInteraction": true}}')));
}
