// The members of a broadcast that have a field each, and how each goes from its text to its value and back.

import { indented, parseExactly } from "../lib/json.js";
import { Problem } from "../lib/problem.js";
import { hasTags, joinNames, parseCeiling, parseInstant, parseNames, parseRate, parseWhole } from "../lib/typed.js";

/** @typedef {{ read: (text: string) => unknown, show: (value: any) => string }} Kind `read` throws a `Problem`. */

/** @param {string} field */
export const isOfAudience = (field) => /^(to$|(audience|only|where)\.)/.test(field);

/** @type {Kind} */
export const TEXT = { read: String, show: String };
/** @type {Kind} */
export const NAMES = { read: parseNames, show: joinNames };
/** @type {Kind} */
const WHOLE = { read: parseWhole, show: String };
/** A number, or a template for one. @type {Kind} */
const BADGE = { read: (text) => (hasTags(text) ? text : parseWhole(text)), show: String };
/** @type {Kind} */
const RATE = { read: parseRate, show: String };

/** A time on this browser's clock. @type {Kind} */
const INSTANT = {
  read: parseInstant,
  show(time) {
    const date = new Date(time);
    const wallClock = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
    return wallClock.toISOString().slice(0, 19).replace(/:00$/, "");
  },
};

/** @type {Kind} */
export const OBJECT = {
  read(text) {
    if (!text.startsWith("{")) throw new Problem('Write a JSON object, such as {"order": 42}.');
    try {
      return parseExactly(text);
    } catch (error) {
      const place = /line \d+ column \d+/.exec(`${error}`)?.[0].replace(" column", ", column");
      throw new Problem(`This is not valid JSON${place ? ` at ${place}` : ""}. Check its quotes, commas and braces.`);
    }
  },
  show: indented,
};

/** The members of a notification or a language, apart from `actions`. */
export const CONTENT = {
  title: TEXT, body: TEXT, url: TEXT, icon: TEXT, image: TEXT,
  sound: TEXT, badge: BADGE, thread: TEXT, ios_category: TEXT, android_channel: TEXT,
};

export const ACTION = { id: TEXT, title: TEXT, url: TEXT };

/** @type {Kind} */
const WEIGHT = {
  read(text) {
    if (!(Number(text) > 0 && Number(text) <= 1e6)) throw new Problem("Write a number above zero, such as 1 or 3.");
    return Number(text);
  },
  show: String,
};

export const VARIANT = { name: TEXT, weight: WEIGHT };

export const NARROWING = { channels: NAMES, except_topics: NAMES, except_destinations: NAMES, except_users: NAMES };

/** @type {Kind} */
const PERCENT = {
  read(text) {
    const share = Number(text.replace(/(?<=\d)\s*%$/, ""));
    if (!(share >= 0 && share <= 100)) throw new Problem("Write a number from 0 to 100, such as 10 or 2.5.");
    return share;
  },
  show: String,
};

export const BAND = { seed: TEXT, from: PERCENT, to: PERCENT };

/** @type {Kind} */
const RELEVANCE = {
  read(text) {
    if (!Number.isFinite(Number(text))) throw new Problem("Write a number, such as 50 or 0.5.");
    return Number(text);
  },
  show: String,
};

const EVERY_EVENT = { id: TEXT, state: OBJECT, stale_at: INSTANT, relevance: RELEVANCE };

/** The members of a Live Activity, by its event. @type {Record<string, Record<string, Kind>>} */
export const ACTIVITY = {
  start: { ...EVERY_EVENT, type: TEXT, attributes: OBJECT },
  update: EVERY_EVENT,
  end: { ...EVERY_EVENT, dismiss_at: INSTANT },
};

/** @type {Kind} */
const CEILING = { read: parseCeiling, show: String };

/** @type {Kind} */
const DURATION = {
  read(text) {
    if (!/^\d.*[a-z]$/.test(text)) throw new Problem("Write a time from 1s to 24h, such as 60s or 5m.");
    return text;
  },
  show: String,
};

export const OPTIONS = {
  data: OBJECT, fcm: OBJECT, apns: OBJECT, webpush: OBJECT,
  name: TEXT, category: TEXT, send_at: INSTANT, expires_at: INSTANT,
  local_time: TEXT, local_date: TEXT, default_timezone: TEXT, rate: RATE,
  ttl: WHOLE, priority: TEXT, delivery: TEXT, replaces: TEXT, collapse_key: TEXT,
  reference: TEXT, digest: DURATION, max_recipients: CEILING,
};
