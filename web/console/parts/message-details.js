// All that a broadcast was given: its notification in each language, its schedule and its data.

import { h } from "../lib/dom.js";
import {
  activityText, counted, duration, languageName, moment, number, rateNumber, startText, words,
} from "../lib/format.js";
import { facts, jsonBlock } from "../lib/widgets.js";
import { referenceLink, savedLink } from "./links.js";
import { preview } from "./preview.js";

/** @import { Broadcast, Content, LiveActivity, Message, Variant } from "../lib/types.js" */

/** @param {string} title @param {Content} content */
function titled(title, content) {
  return h("section", { class: "stack tight", "aria-label": title }, h("h3", {}, title), preview(content));
}

/** @param {Message} message @param {Variant} variant */
function variantPreviews({ notification, locales }, variant) {
  const title = `Variant ${variant.name}`;
  const content = { ...notification, ...variant.notification };
  const tags = Object.keys({ ...locales, ...variant.locales });
  const languages = tags.map((tag) =>
    titled(`${title}, ${languageName(tag)}`, { ...content, ...locales?.[tag], ...variant.locales?.[tag] }));
  return [titled(title, content), ...languages];
}

/** @param {Message} message */
function previews(message) {
  const { notification, locales, variants } = message;
  if (variants) return variants.flatMap((variant) => variantPreviews(message, variant));
  const languages = Object.entries(locales ?? {}).map(([tag, changes]) =>
    titled(languageName(tag), { ...notification, ...changes }));
  return [preview(notification, "No notification is shown."), ...languages];
}

/** @param {Message} message */
function jsonBlocks({ data, fcm, apns, webpush }) {
  const blocks = { Data: data, "FCM overrides": fcm, "APNs overrides": apns, "Web Push overrides": webpush };
  return Object.entries(blocks).map(([title, value]) => value && jsonBlock(title, value));
}

/** @param {LiveActivity} activity */
function activityDetails(activity) {
  return h("section", { class: "stack tight", "aria-label": "Live Activity" },
    h("h3", {}, activityText(activity)),
    facts([
      ["Type", activity.type],
      ["Stale at", activity.stale_at && moment(activity.stale_at)],
      ["Dismissed at", activity.dismiss_at && moment(activity.dismiss_at)],
      ["Relevance", activity.relevance?.toString()],
    ]),
    activity.state && jsonBlock("State", activity.state),
    activity.attributes && jsonBlock("Attributes", activity.attributes));
}

/** What a template sets besides its texts. @param {Message} template */
export function templateFacts(template) {
  return facts([
    ["Category", template.category],
    ["Languages", Object.keys(template.locales ?? {}).join(", ")],
    ["Variants", template.variants?.map(({ name }) => name).join(", ")],
    ["Clicks", template.track && "Counted"],
    ["Default time zone", template.default_timezone],
    ["Priority", template.priority && words(template.priority)],
    ["Time to live", typeof template.ttl === "number" && duration(template.ttl)],
    ["Delivery", template.delivery && words(template.delivery)],
    ["Collapse key", template.collapse_key],
  ]);
}

/** @param {Message} template */
export function templateDetails(template) {
  return [...previews(template), templateFacts(template), ...jsonBlocks(template)];
}

/** @param {Broadcast} broadcast */
export function messageDetails(broadcast) {
  const { reference, digest_count: digestCount, template_name: template, max_recipients: ceiling } = broadcast;
  const { segment } = broadcast.audience;
  return [
    ...previews(broadcast),
    broadcast.live_activity && activityDetails(broadcast.live_activity),
    facts([
      ["Name", broadcast.name],
      ["Category", broadcast.category],
      ["Reference", reference && referenceLink(reference)],
      ["Digest", digestCount ? `Stands for ${counted(digestCount, "send")}` : ""],
      ["Stored template", template && savedLink("templates", template)],
      ["Saved segment", segment && savedLink("segments", segment)],
      ["Most recipients", ceiling ? number(ceiling) : ""],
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
    ...jsonBlocks(broadcast),
  ];
}
