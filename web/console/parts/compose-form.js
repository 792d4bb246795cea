// The fields of a broadcast. Each is named after its member, so that a problem's `field` finds it.

import { h } from "../lib/dom.js";
import { CHANNELS, joinNames, parseNames } from "../lib/format.js";
import { card, field, select } from "../lib/widgets.js";
import { topicChips } from "./topics.js";

/** @import { Attributes } from "../lib/dom.js" */

/** @param {URLSearchParams} start Values to begin with, by field name. @param {AbortSignal} signal */
export function composeFields(start, signal) {
  /** @param {string} name @param {Attributes} [more] */
  const input = (name, more) => h("input", { name, value: start.get(name) ?? "", autocomplete: "off", ...more });
  /** @param {string} name @param {string} placeholder */
  const json = (name, placeholder) =>
    h("textarea", { name, placeholder, rows: 2, class: "code", spellcheck: "false" }, start.get(name));
  /** @param {string} type @param {string} name @param {Record<string, string>} labels @param {string[]} usual */
  const choices = (type, name, labels, usual) => Object.entries(labels).map(([value, label]) => {
    const checked = (start.has(name) ? start.getAll(name) : usual).includes(value);
    return h("label", {}, h("input", { type, name, value, checked }), label);
  });
  /** @param {...Node} fields */
  const row = (...fields) => h("div", { class: "row" }, fields);
  const link = { inputmode: "url", placeholder: "https://" };

  const topics = input("audience.topics", { placeholder: "news, offers" });
  const addTopic = (/** @type {string} */ name) => {
    topics.value = joinNames([...new Set([...parseNames(topics.value), name])]);
    topics.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const kinds = { topics: "Topics", users: "Users", subscriptions: "Subscriptions", all: "Everyone" };

  return [
    card("Audience",
      h("div", { class: "segments", role: "radiogroup", "aria-label": "Send to" },
        choices("radio", "to", kinds, ["topics"])),
      h("div", { class: "stack tight", "data-to": "topics" },
        field("Topic names", topics), topicChips(addTopic, signal)),
      h("div", { "data-to": "users" }, field("User ids", input("audience.users", { placeholder: "42, 43" }))),
      h("div", { "data-to": "subscriptions" }, field("Subscription ids", input("audience.subscriptions"))),
      row(
        field("Except topics", input("audience.except_topics")),
        h("fieldset", {}, h("legend", {}, "Channels"),
          h("div", { class: "checks" }, choices("checkbox", "audience.channels", CHANNELS, Object.keys(CHANNELS)))))),
    card("Message",
      field("Title", input("notification.title")),
      field("Body", h("textarea", { name: "notification.body", rows: 3 }, start.get("notification.body"))),
      field("URL to open", input("notification.url", link)),
      row(field("Icon", input("notification.icon", link)), field("Image", input("notification.image", link))),
      field("Data", json("data", '{"order": 42}'), "A JSON object for your app. Alone, it makes a silent message.")),
    h("details", { class: "card", open: start.has("replaces") },
      h("summary", {}, "Advanced", h("small", {}, "Schedule, pace, languages, delivery")),
      h("div", { class: "stack" },
        row(
          field("Send at", input("send_at", { type: "datetime-local" }), "In your time zone. Empty means now."),
          field("Expires at", input("expires_at", { type: "datetime-local" }), "Nobody is sent to after this.")),
        row(
          field("Local time", input("local_time", { type: "time" }), "In each recipient's own time zone."),
          field("Default time zone", input("default_timezone", { placeholder: "UTC" }), "For those without one.")),
        row(
          field("Rate", input("rate", { type: "number", step: "any", placeholder: "No limit" }), "Messages a second."),
          field("Time to live", input("ttl", { type: "number", placeholder: "86400" }), "Seconds at the provider.")),
        row(
          field("Priority", select("priority", { "": "Automatic", high: "High", normal: "Normal" })),
          field("Delivery", select("delivery", { "": "At least once", at_most_once: "At most once" }))),
        row(
          field("Replaces", input("replaces"), "The id of a broadcast to cancel and replace on devices."),
          field("Collapse key", input("collapse_key"), "Messages with one key replace each other.")),
        field("Locales", json("locales", '{"ko": {"title": "…"}, "pt-BR": {"title": "…"}}')),
        field("FCM overrides", json("fcm", '{"android": {"notification": {"channel_id": "news"}}}')),
        field("APNs overrides", json("apns", "{}")),
        field("Web Push overrides", json("webpush", '{"payload": {"own": "shape"}}')))),
  ];
}
