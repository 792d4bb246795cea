// All that a broadcast was given: its notification in each language, its schedule and its data.

import { h } from "../lib/dom.js";
import { duration, languageName, moment, number, words } from "../lib/format.js";
import { facts, jsonBlock } from "../lib/widgets.js";
import { preview } from "./preview.js";

/** @import { Broadcast, Content, Variant } from "../lib/types.js" */

/** @param {string} title @param {Content} content */
function titled(title, content) {
  return h("section", { class: "stack tight", "aria-label": title }, h("h3", {}, title), preview(content));
}

/** @param {Broadcast} broadcast @param {Variant} variant */
function variantPreviews({ notification, locales }, variant) {
  const whole = { ...notification, ...variant.notification };
  const languages = Object.keys({ ...locales, ...variant.locales }).map((tag) =>
    titled(`Variant ${variant.name}, ${languageName(tag)}`, { ...whole, ...locales?.[tag], ...variant.locales?.[tag] }));
  return [titled(`Variant ${variant.name}`, whole), ...languages];
}

/** @param {Broadcast} broadcast */
export function messageDetails(broadcast) {
  const { id, notification, expires_at: expiry, rate, replaces, retry_of: retried, data, fcm, apns, webpush } = broadcast;
  const languages = Object.entries(broadcast.locales ?? {}).map(([tag, changes]) =>
    titled(languageName(tag), { ...notification, ...changes }));
  const variants = broadcast.variants?.flatMap((variant) => variantPreviews(broadcast, variant));
  const blocks = { Data: data, "FCM overrides": fcm, "APNs overrides": apns, "Web Push overrides": webpush };
  return [
    ...(variants ?? [preview(notification, "No notification is shown."), ...languages]),
    facts([
      ["Name", broadcast.name],
      ["Category", broadcast.category],
      ["Sent by", broadcast.created_by_id ? `The key “${broadcast.created_by}”` : "A key in the settings"],
      ["Texts", broadcast.template && "Templates, filled in for each recipient"],
      ["Start", moment(broadcast.send_at)],
      ["Local time", [broadcast.local_date, broadcast.local_time].filter(Boolean).join(" ")],
      ["Default time zone", broadcast.default_timezone],
      ["Expires", expiry && moment(expiry)],
      ["Rate", rate ? `${number(rate)} a second` : "No limit"],
      ["Priority", words(broadcast.priority)],
      ["Time to live", duration(broadcast.ttl)],
      ["Delivery", words(broadcast.delivery)],
      ["Collapse key", broadcast.collapse_key],
      ["Replaces", replaces && h("a", { href: `#/broadcasts/${replaces}` }, "An earlier broadcast")],
      ["Retry of", retried && h("a", { href: `#/broadcasts/${retried}` }, "The broadcast that failed")],
      ["Id", h("code", {}, id)],
    ]),
    ...Object.entries(blocks).map(([title, value]) => value && jsonBlock(title, value)),
  ];
}
