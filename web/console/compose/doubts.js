// What the service would send without a word, though it is probably not what was meant.

import { moment } from "../lib/format.js";
import { hasTags } from "../lib/typed.js";

/** @import { Draft } from "./draft.js" */

/** @typedef {{ field: string | null, detail: string }} Doubt */

const IDEMPOTENCY_LIFE_MS = 24 * 3600 * 1000;
/** No clock on earth is further ahead. */
const EARLIEST_ZONE = "+14:00";
const WEB_ADDRESS = /^https?:\/\/(localhost|\[.+\]|[^/?#:.]+(\.[^/?#:.]+)+)(:\d+)?([/?#]|$)/i;
/** Matches links such as `shop://sale` and `tel:112`, but neither a host with its port nor a mistyped `https`. */
const APP_LINK = /^(tel:|sms:|(?!h?t+p+s*:|ht+s+p*:)[a-z][a-z\d+.-]*:(?!\d+([/?#]|$)))\/*[^/]/i;
const OWN_SITE = /^\/(?!\/)/;
const LANGUAGE_TAG = /^[a-z]{2,3}([-_][a-z\d]+)*$/i;

/** @param {string} link */
function doubtLink(link) {
  if (/\s/.test(link)) return `The link “${link}” has a space in it.`;
  if (OWN_SITE.test(link) || APP_LINK.test(link) || (WEB_ADDRESS.test(link) && URL.canParse(link))) return "";
  if (/^https?:\/\//i.test(link)) return `The link “${link}” names no site, so it leads nowhere.`;
  return `The link “${link}” does not start with https://, so it will probably lead nowhere.`;
}

/** @param {string} field @param {string} text @param {boolean} isTemplate */
function doubtField(field, text, isTemplate) {
  if (hasTags(text) && /^(notification|languages|variants)\./.test(field)) {
    if (!isTemplate) return "A text has braces, which are sent as they are unless you personalise the texts.";
    const isEncoded = /\.(url|icon|image)$/.test(field) && /^\{\{(?!.*\bsafe\b)/.test(text);
    return isEncoded ? `The link “${text}” is percent-encoded whole. Add “| safe” to its value.` : "";
  }
  if (/\.(url|icon|image)$/.test(field)) return doubtLink(text);
  if (field === "send_at" && Date.parse(text) <= Date.now()) return `${moment(text)} has passed, so it starts now.`;
  if (field.endsWith(".tag") && !LANGUAGE_TAG.test(text)) {
    return `“${text}” is not a language tag such as ko or pt-BR, so probably nobody gets that text.`;
  }
  return "";
}

/** @param {Draft} draft @returns {Doubt[]} */
export function doubtsAbout({ texts, unanswered, widening, cautions = [] }) {
  const isTemplate = Boolean(texts.template || texts.stored_template);
  /** @type {Doubt[]} */
  const doubts = Object.entries(texts).map(([field, text]) => ({
    field,
    detail: text.trim() && doubtField(field, text.trim(), isTemplate),
  }));
  if (texts.local_date && Date.parse(`${texts.local_date}T${texts.local_time}${EARLIEST_ZONE}`) <= Date.now()) {
    const detail = "That time has passed in some time zones, so whoever is there gets it at once.";
    doubts.push({ field: "local_date", detail });
  }
  // A stored template may do the tracking.
  const isUntracked = !texts.track && !texts.stored_template;
  if (isUntracked && Object.keys(texts).some((field) => field.startsWith("variants."))) {
    doubts.push({ field: "track", detail: "Clicks are not counted, so the variants cannot be compared." });
  }
  if (widening) {
    doubts.push({ field: null, detail: "This corrects a retry, and so replaces the original for its readers too." });
  }
  for (const detail of cautions) doubts.push({ field: null, detail });
  if (unanswered && Date.now() - unanswered.at > IDEMPOTENCY_LIFE_MS) {
    const detail = "The try that got no answer is over a day old, so this could send it twice. See Broadcasts first.";
    doubts.push({ field: null, detail });
  }
  return doubts.filter(({ detail }) => detail);
}
