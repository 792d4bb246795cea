// Attributes' values: their types, and how each goes from what is typed to JSON and back.

import { parseExactly } from "./json.js";
import { Problem } from "./problem.js";
import { joinNames, parseNames } from "./typed.js";

/** The types that JSON tells apart. @type {Record<string, string>} */
export const PLAIN_TYPES = { text: "Text or date", number: "Number", boolean: "Yes or no" };

/** The types that an attribute can be declared to have. @type {Record<string, string>} */
export const TYPES = { text: "Text", number: "Number", boolean: "Yes or no", time: "Date", version: "Version" };

/** The type of a list whose items differ in theirs. */
export const MIXED = "mixed";

/** @param {string} type As the API names it, which may also be `list`. */
export const typeName = (type) => TYPES[type] ?? (type === "list" ? "List" : type);

/** A list has the type of its items. @param {unknown} value @returns {string} */
export function plainTypeOf(value) {
  if (Array.isArray(value)) {
    const [only = "text", ...others] = new Set(value.map(plainTypeOf));
    return others.length > 0 ? MIXED : only;
  }
  if (typeof value === "string") return "text";
  return typeof value === "boolean" ? "boolean" : "number";
}

/** @param {unknown} value @returns {string} */
export function showValue(value) {
  if (Array.isArray(value)) return joinNames(value.map(showValue));
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** @param {string} text */
function readBoolean(text) {
  if (!/^\s*(yes|no|true|false)\s*$/i.test(text)) throw new Problem("Write yes or no.");
  return /yes|true/i.test(text);
}

/** The number keeps its digits. @param {string} text */
function readNumber(text) {
  const isJsonNumber = /^\s*-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?\s*$/i.test(text);
  if (!isJsonNumber) throw new Problem("Write a number without commas or leading zeros, such as 30 or 4.5.");
  if (!Number.isFinite(Number(text))) throw new Problem("This number is too large.");
  return parseExactly(text);
}

/** @param {string} type @param {string} text */
export function readValue(type, text) {
  if (type === "boolean") return readBoolean(text);
  return type === "number" ? readNumber(text) : text;
}

/** @param {string} type @param {string} text */
export const readList = (type, text) => parseNames(text).map((item) => readValue(type, item));

/**
 * An item that was in the list keeps its type, and a new one is text.
 * @param {unknown[]} before
 * @param {string} text
 */
export function readMixedList(before, text) {
  const unused = [...before];
  return parseNames(text).map((item) => {
    const index = unused.findIndex((value) => showValue(value) === item);
    return index < 0 ? item : unused.splice(index, 1)[0];
  });
}
