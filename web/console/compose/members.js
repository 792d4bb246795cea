// The members of a broadcast that have a field each, and how each goes from its text to its value and back.

import { indented, parseExactly } from "../lib/json.js";
import { Problem } from "../lib/problem.js";
import { joinNames, parseInstant, parseNames, parseRate, parseWhole } from "../lib/typed.js";

/** @typedef {{ read: (text: string) => unknown, show: (value: any) => string }} Kind `read` throws a `Problem`. */

/** @param {string} field */
export const isOfAudience = (field) => /^(to$|(audience|only|where)\.)/.test(field);

/** @param {string} text */
export const hasTags = (text) => /\{[{%#]/.test(text);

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

export const NARROWING = { channels: NAMES, except_topics: NAMES, except_destinations: NAMES };

export const OPTIONS = {
  data: OBJECT, fcm: OBJECT, apns: OBJECT, webpush: OBJECT,
  name: TEXT, category: TEXT, send_at: INSTANT, expires_at: INSTANT,
  local_time: TEXT, local_date: TEXT, default_timezone: TEXT, rate: RATE,
  ttl: WHOLE, priority: TEXT, delivery: TEXT, replaces: TEXT, collapse_key: TEXT,
};
