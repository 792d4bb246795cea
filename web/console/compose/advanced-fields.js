import { field } from "../lib/widgets.js";
import { row } from "./controls.js";

/** @import { Controls } from "./controls.js" */

const PRIORITIES = { "": "Automatic", high: "High", normal: "Normal" };
const DELIVERY = { "": "Automatic", at_least_once: "At least once", at_most_once: "At most once" };

/** Those that a stored template has too. @param {Controls} controls */
function providerFields(controls) {
  const ttl = controls.input("ttl", { inputmode: "numeric", placeholder: "86400" });
  return [
    row(
      field("Time to live", ttl, "Seconds at the provider."),
      field("Collapse key", controls.input("collapse_key"), "Messages with one key replace each other.")),
    row(
      field("Priority", controls.select("priority", PRIORITIES)),
      field("Delivery", controls.select("delivery", DELIVERY), "Automatic is the template's, or at least once.")),
    field("FCM overrides", controls.json("fcm", '{"android": {"notification": {"color": "#5145e5"}}}')),
    field("APNs overrides", controls.json("apns", '{"aps": {"interruption-level": "passive"}}')),
    field("Web Push overrides", controls.json("webpush", '{"notification": {"requireInteraction": true}}')),
  ];
}

/** @param {Controls} controls */
function zoneField(controls) {
  const zone = controls.input("default_timezone", { placeholder: "UTC" });
  return field("Default time zone", zone, "For the local time and the quiet hours of those without one.");
}

/** @param {Controls} controls */
export function advancedTemplateFields(controls) {
  return controls.folded({ class: "card" }, "Advanced", "Delivery, overrides",
    zoneField(controls),
    providerFields(controls));
}

/** @param {Controls} controls */
export function advancedFields(controls) {
  const rate = controls.input("rate", { inputmode: "decimal", placeholder: "No limit" });
  const ceiling = controls.input("max_recipients", { inputmode: "numeric", placeholder: "No limit" });
  const date = controls.input("local_date", { type: "date", max: "9999-12-28" });
  const reference = controls.input("reference", { placeholder: "cart:42", autocapitalize: "off" });
  const digest = controls.input("digest", { placeholder: "None", autocapitalize: "off" });
  return controls.folded({ class: "card" }, "Advanced", "Schedule, pace, ceiling, reference, overrides",
    row(
      field("Send at", controls.instant("send_at"), "In your time zone. Empty means now."),
      field("Expires at", controls.instant("expires_at"), "Nobody is sent to after this.")),
    row(
      field("Local date", date, "That day on each recipient's calendar. Empty means as soon as it is the local time."),
      field("Local time", controls.input("local_time", { type: "time" }), "In each recipient's own time zone.")),
    zoneField(controls),
    row(
      field("Rate", rate, "Messages a second."),
      field("Most recipients", ceiling, "A larger audience is sent nothing.")),
    row(
      field("Reference", reference, "This replaces the unfinished broadcasts that have the same one."),
      field("Digest", digest, "A wait such as 60s. Only the last send with this reference meanwhile goes out.")),
    field("Replaces", controls.input("replaces"), "The id of a broadcast to cancel and replace on devices."),
    providerFields(controls));
}
