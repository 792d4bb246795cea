// Names and numbers as people type them. Spaces around a name do not count, unless it is in double quotes.

import { Problem } from "./problem.js";

/** Whether a text has the braces of a template. @param {string} text */
export const hasTags = (text) => /\{[{%#]/.test(text);

/** Names with commas between them. @param {string} text */
export function parseNames(text) {
  const names = [...text.matchAll(/\s*(?:"((?:[^"]|"")*)"\s*(?=,|$)|([^,]+))/g)];
  return names.map(([, quoted, bare]) => quoted?.replaceAll('""', '"') ?? bare.trim()).filter(Boolean);
}

/** One name, which may hold commas. @param {string} text */
export function parseName(text) {
  return /^\s*"((?:[^"]|"")*)"\s*$/.exec(text)?.[1].replaceAll('""', '"') ?? text.trim();
}

/** @param {string[]} names */
export function joinNames(names) {
  return names.map((name) => (/[,"]|^\s|\s$/.test(name) ? `"${name.replaceAll('"', '""')}"` : name)).join(", ");
}

/** What was added to a list of names, and what was taken out. @param {string[]} before @param {string[]} after */
export function changedNames(before, after) {
  return {
    added: after.filter((name) => !before.includes(name)),
    removed: before.filter((name) => !after.includes(name)),
  };
}

/** Adds a name to a typed list, unless it is there. @param {string} text @param {string} name */
export function withName(text, name) {
  const names = new Set(parseNames(text));
  names.add(name);
  return joinNames([...names]);
}

/** A time on this browser's clock, in RFC 3339. @param {string} text */
export function parseInstant(text) {
  const time = new Date(text);
  if (Number.isNaN(time.getTime())) throw new Problem("This is not a date and a time.");
  return time.toISOString();
}

/** @param {string} text */
export function parseWhole(text) {
  if (!/^\d{1,9}$/.test(text)) throw new Problem("Write a whole number of at most nine digits, such as 3.");
  return Number(text);
}

/** The most recipients that a broadcast may have. @param {string} text */
export function parseCeiling(text) {
  if (/^\d{1,15}$/.test(text) && Number(text) > 0) return Number(text);
  throw new Problem("Write a whole number above zero, without commas, such as 5000.", { field: "max_recipients" });
}

/** Gives null for an empty text. @param {string} text @param {{ zero?: boolean }} [allowed] */
export function parseRate(text, { zero } = {}) {
  if (!text.trim()) return null;
  const rate = Number(text);
  if (!Number.isFinite(rate) || rate < 0) {
    throw new Problem("Write a number without commas, such as 1000 or 0.5.", { field: "rate" });
  }
  if (rate === 0 && !zero) throw new Problem("Write a number above zero, or nothing for no limit.", { field: "rate" });
  return rate;
}

/** Its mistakes are about the field `name`. @param {string} text */
export function parseAttributeName(text) {
  const name = text.trim();
  const refusal = (/** @type {string} */ detail) => new Problem(detail, { field: "name" });
  if (!name) throw refusal("Name the attribute.");
  if (name.includes(".") || name.startsWith("$")) throw refusal("A name cannot have a dot, or start with $.");
  if (new Blob([name]).size > 128) throw refusal("This is too long. Use at most 128 bytes.");
  return name;
}
