// Reads the compose form as the body of POST /v1/broadcasts.

import { Problem } from "../lib/api.js";
import { CHANNELS, parseNames } from "../lib/format.js";

/** @import { Content } from "../lib/types.js" */

/** @param {FormData} form @param {string} name */
const text = (form, name) => `${form.get(name) ?? ""}`.trim();

/** Keeps a number's digits as typed, which a double would round in a 64-bit id. @type {(...all: any[]) => unknown} */
const exactNumbers = (_name, value, context) =>
  typeof value === "number" && context ? /** @type {any} */ (JSON).rawJSON(context.source) : value;

/** @param {string} value @param {string} name */
function json(value, name) {
  try {
    return JSON.parse(value, exactNumbers);
  } catch (error) {
    throw new Problem(`\`${name}\` is not JSON: ${/** @type {Error} */ (error).message}`, name);
  }
}

/** @param {string} value */
const instant = (value) => new Date(value).toISOString();

/** @type {Record<string, (value: string, name: string) => unknown>} */
const MEMBERS = {
  data: json, locales: json, fcm: json, apns: json, webpush: json,
  send_at: instant, expires_at: instant, rate: Number, ttl: Number,
  local_time: String, default_timezone: String, priority: String, delivery: String, replaces: String,
  collapse_key: String,
};

/** Undefined for all of them, which takes in channels that the console does not know. @param {FormData} form */
export function readChannels(form) {
  const channels = form.getAll("audience.channels");
  return channels.length < Object.keys(CHANNELS).length ? channels : undefined;
}

/** Null while nobody is named. @param {FormData} form */
export function readAudience(form) {
  const to = text(form, "to");
  const names = parseNames(text(form, `audience.${to}`));
  const except = parseNames(text(form, "audience.except_topics"));
  if (to !== "all" && names.length === 0) return null;
  const narrowing = { channels: readChannels(form), except_topics: except.length > 0 ? except : undefined };
  return { [to]: to === "all" || names, ...narrowing };
}

/** @param {FormData} form @returns {Content | undefined} */
export function readNotification(form) {
  const members = ["title", "body", "url", "icon", "image"].map((name) => [name, text(form, `notification.${name}`)]);
  const given = members.filter(([, value]) => value);
  return given.length > 0 ? Object.fromEntries(given) : undefined;
}

/** All but the audience. @param {FormData} form @returns {Record<string, unknown>} */
export function readMessage(form) {
  const given = Object.entries(MEMBERS).filter(([name]) => text(form, name));
  const members = given.map(([name, read]) => [name, read(text(form, name), name)]);
  return { notification: readNotification(form), ...Object.fromEntries(members) };
}
