// Attributes' values: their types, and how each goes from what is typed to JSON and back.

import { parseExactly } from "./json.js";
import { Problem } from "./problem.js";
import { joinNames, parseNames } from "./typed.js";

/** @type {Record<string, string>} */
export const PLAIN_TYPES = { text: "Text or date", number: "Number", boolean: "Yes or no" };

/** The API's names for types. @type {Record<string, string>} */
export const TYPE_NAMES = { text: "text", time: "date", number: "number", boolean: "yes or no", list: "list" };

/** Of a list, that of its items; empty if they differ. @param {unknown} value @returns {string} */
export function plainTypeOf(value) {
  if (Array.isArray(value)) {
    const [only = "text", ...others] = new Set(value.map(plainTypeOf));
    return others.length > 0 ? "" : only;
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

/** A number keeps its digits. @param {string} type @param {string} text */
export function readValue(type, text) {
  if (type === "boolean") {
    if (!/^\s*(yes|no|true|false)\s*$/i.test(text)) throw new Problem("Write yes or no.");
    return /yes|true/i.test(text);
  }
  if (type !== "number") return text;
  if (!/^\s*-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?\s*$/i.test(text)) {
    throw new Problem("Write a number without commas or leading zeros, such as 30 or 4.5.");
  }
  return parseExactly(text);
}

/** @param {string} type @param {string} text */
export const readList = (type, text) => parseNames(text).map((item) => readValue(type, item));
