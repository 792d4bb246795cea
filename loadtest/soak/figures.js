// Holds the daily figures against the broadcasts' own stats, before and after a purge.

import { setTimeout as sleep } from "node:timers/promises";
import { PATIENCE_MS } from "./cluster.js";

/** @typedef {import("./cluster.js").Cluster} Cluster */

const OUTCOMES = ["success", "failed", "cancelled"];
const DAY_MS = 86_400_000;

/**
 * @param {any[]} rows Each has a day, a category, a channel and the outcomes.
 * @returns {Map<string, number>} Each outcome's sum, by a name such as "2026-12-31 news fcm success".
 */
function sumUp(rows) {
  const sums = new Map();
  for (const row of rows) {
    for (const outcome of OUTCOMES) {
      const name = `${row.day} ${row.category ?? "(no category)"} ${row.channel} ${outcome}`;
      sums.set(name, (sums.get(name) ?? 0) + row[outcome]);
    }
  }
  return sums;
}

/**
 * The rows that a broadcast adds to the daily figures.
 * @param {any} view
 */
function rowsOf({ finished_at, category, channels }) {
  if (!finished_at) return [];
  const day = finished_at.slice(0, "2026-12-31".length);
  return Object.entries(channels).map(([channel, stats]) => ({ ...stats, day, category, channel }));
}

/**
 * @param {any[]} figures The items of `GET /v1/stats`.
 * @param {any[]} broadcasts
 * @returns {string[]} The differences.
 */
export function compareFigures(figures, broadcasts) {
  const stated = sumUp(figures);
  const summed = sumUp(broadcasts.flatMap(rowsOf));
  const differences = [];
  for (const name of new Set([...stated.keys(), ...summed.keys()])) {
    const figure = stated.get(name) ?? 0;
    const sum = summed.get(name) ?? 0;
    if (figure !== sum) differences.push(`the daily figure ${name} is ${figure}, and the broadcasts give ${sum}`);
  }
  return differences;
}

/** @param {Cluster} cluster */
function readFigures(cluster) {
  const startedAt = performance.timeOrigin;
  const since = new Date(startedAt - DAY_MS).toISOString();
  const until = new Date(Date.now() + DAY_MS).toISOString();
  return cluster.list(`/v1/stats?since=${since}&until=${until}`);
}

/**
 * @param {Cluster} cluster
 * @param {Set<string>} ids
 * @returns {Promise<number>} How many broadcasts are left once these are gone.
 */
async function purge(cluster, ids) {
  await cluster.restartWith({ FANFARE_RETENTION: "1s" });
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(200)) {
    const left = await cluster.list("/v1/broadcasts?");
    if (!left.some(({ id }) => ids.has(id))) return left.length;
  }
  throw new Error("broadcasts without an idempotency key have not been purged");
}

/**
 * It must come last, since it purges the store.
 * @param {import("./traffic.js").Traffic} traffic
 * @returns {Promise<{ miscounts: string[], purged: number }>}
 */
export async function checkFigures(traffic) {
  const { cluster, keyless } = traffic;
  const broadcasts = await cluster.list("/v1/broadcasts?");
  const miscounts = compareFigures(await readFigures(cluster), broadcasts);

  // Reading the figures brings them up to date. This send comes after that, so the purge itself must add it to them.
  const last = await traffic.sendLastWithoutKey();
  broadcasts.push(last.view);
  const left = await purge(cluster, keyless);
  const purged = broadcasts.length - left;
  if (purged !== keyless.size) miscounts.push(`${purged} broadcasts were purged, and ${keyless.size} had no key`);
  const afterwards = compareFigures(await readFigures(cluster), broadcasts);
  miscounts.push(...afterwards.map((difference) => `after the purge, ${difference}`));
  return { miscounts, purged };
}
