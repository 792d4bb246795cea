// All that a broadcast was given: its notification in each language, its schedule and its data.

import { h } from "../lib/dom.js";
import { duration, languageName, moment, rateNumber, startText, words } from "../lib/format.js";
import { facts, jsonBlock } from "../lib/widgets.js";
import { preview } from "./preview.js";

/** @import { Broadcast, Content, Variant } from "../lib/types.js" */

/** @param {string} title @param {Content} content */
function titled(title, content) {
  return h("section", { class: "stack tight", "aria-label": title }, h("h3", {}, title), preview(content));
}

/** @param {Broadcast} broadcast @param {Variant} variant */
function variantPreviews({ notification, locales }, variant) {
  const title = `Variant ${variant.name}`;
  const content = { ...notification, ...variant.notification };
  const tags = Object.keys({ ...locales, ...variant.locales });
  const languages = tags.map((tag) =>
    titled(`${title}, ${languageName(tag)}`, { ...content, ...locales?.[tag], ...variant.locales?.[tag] }));
  return [titled(title, content), ...languages];
}

/** @param {Broadcast} broadcast */
function previews(broadcast) {
  const { notification, locales, variants } = broadcast;
  if (variants) return variants.flatMap((variant) => variantPreviews(broadcast, variant));
  const languages = Object.entries(locales ?? {}).map(([tag, changes]) =>
    titled(languageName(tag), { ...notification, ...changes }));
  return [preview(notification, "No notification is shown."), ...languages];
}

/** @param {Broadcast} broadcast */
export function messageDetails(broadcast) {
  const blocks = {
    Data: broadcast.data,
    "FCM overrides": broadcast.fcm,
    "APNs overrides": broadcast.apns,
    "Web Push overrides": broadcast.webpush,
  };
  return [
    ...previews(broadcast),
    facts([
      ["Name", broadcast.name],
      ["Category", broadcast.category],
      ["Sent by", broadcast.created_by_id ? `The key “${broadcast.created_by}”` : "A key in the settings"],
      ["Texts", broadcast.template && "Templates, filled in for each recipient"],
      ["Start", startText(broadcast)],
      ["Local time", [broadcast.local_date, broadcast.local_time].filter(Boolean).join(" ")],
      ["Default time zone", broadcast.default_timezone],
      ["Expires", broadcast.expires_at && moment(broadcast.expires_at)],
      ["Rate", broadcast.rate ? `${rateNumber(broadcast.rate)} a second` : "No limit"],
      ["Priority", words(broadcast.priority)],
      ["Time to live", duration(broadcast.ttl)],
      ["Delivery", words(broadcast.delivery)],
      ["Collapse key", broadcast.collapse_key],
      ["Id", h("code", {}, broadcast.id)],
    ]),
    ...Object.entries(blocks).map(([title, value]) => value && jsonBlock(title, value)),
  ];
}
