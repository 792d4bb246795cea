// Names and numbers as people type them. Spaces around a name do not count, unless it is in double quotes.

import { Problem } from "./problem.js";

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

/** @param {string} text */
export function parseWhole(text) {
  if (!/^\d{1,9}$/.test(text)) throw new Problem("Write a whole number of at most nine digits, such as 3.");
  return Number(text);
}

/** Null if it is empty. @param {string} text @param {{ zero?: boolean }} [allowed] */
export function parseRate(text, { zero } = {}) {
  if (!text.trim()) return null;
  const rate = Number(text);
  if (!Number.isFinite(rate) || rate < 0) throw new Problem("Write a number without commas, such as 1000 or 0.5.");
  if (rate === 0 && !zero) throw new Problem("Write a number above zero, or nothing for no limit.");
  return rate;
}
