// Adds up the daily figures, which the service keeps by day, category and channel.

/** @import { DailyFigures, Figures } from "./types.js" */

export const MEASURES = /** @type {const} */ (["success", "failed", "cancelled", "clicked"]);

const DAY_MS = 86_400_000;

/** The UTC days up to today, oldest first, such as "2026-12-31". @param {number} count */
export function lastDays(count) {
  const first = Date.now() - (count - 1) * DAY_MS;
  return Array.from({ length: count }, (_, index) => new Date(first + index * DAY_MS).toISOString().slice(0, 10));
}

/** @param {string} day */
export const dayText = (day) => new Date(day).toLocaleDateString([], { dateStyle: "medium", timeZone: "UTC" });

/** @param {DailyFigures[]} items @returns {Figures} */
export function sum(items) {
  const total = { success: 0, failed: 0, cancelled: 0, clicked: 0 };
  for (const item of items) {
    for (const measure of MEASURES) total[measure] += item[measure];
  }
  return total;
}

/**
 * @param {DailyFigures[]} items
 * @param {"day" | "category" | "channel"} member A missing category counts as the empty name.
 * @returns {Map<string, Figures>}
 */
export function sumBy(items, member) {
  const groups = Map.groupBy(items, (item) => item[member] ?? "");
  return new Map([...groups].map(([name, group]) => [name, sum(group)]));
}
