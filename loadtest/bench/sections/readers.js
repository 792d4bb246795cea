// What a cap costs, and what it costs to look a user's deliveries or a campaign up among many personal sends.

import { setTimeout as sleep } from "node:timers/promises";
import { EVERYONE } from "../audience.js";
import { sendToEach } from "../callers.js";
import { broadcast, unfinished } from "../client.js";
import { medians, printTable, shown } from "../report.js";
import { compareWithPlain, plain } from "./personal.js";

/**
 * @typedef {import("../rig.js").StoreKind} StoreKind
 * @typedef {import("../../lib/stack.js").Service} Service
 */

const CAMPAIGNS = 5;
const READS = 50;
const GAUGE_AGE_MS = 1050;

/** @type {(node: Service, size: number) => Promise<number>} */
async function capped(node, size) {
  await node.call("PUT", "/v1/categories/offers", { cap: { limit: 100, per: "24h" } });
  return broadcast(node, { topics: [EVERYONE] }, size, { category: "offers" });
}

/** @type {import("../main.js").Section} */
export async function caps(rig) {
  const value = await compareWithPlain(rig, "Capped", capped);
  return [{ measure: "A capped broadcast: CPU time against a plain one", value, most: 2, aim: 1.4, unit: "×" }];
}

/** The median time of a page, which must have `items`. @param {Service} node @param {string} path @param {number} items */
async function millisecondsOf(node, path, items) {
  const [{ time }] = await medians(READS, [async () => {
    const began = performance.now();
    const page = await node.call("GET", path);
    if (page.items.length !== items) throw new Error(`${path} has ${page.items.length} items, not ${items}`);
    return { time: performance.now() - began };
  }]);
  return time;
}

/**
 * The campaigns come first, so that every personal send lies between them and the top of the list.
 * @param {import("../rig.js").Rig} rig
 * @param {StoreKind} kind
 * @param {number[]} totals
 */
function measurePages(rig, kind, totals) {
  return rig.scope(async (stack) => {
    const audience = rig.audience("fcm", 20_000);
    const node = await rig.node(stack, kind, audience);
    for (let count = 0; count < CAMPAIGNS; count++) await plain(node, audience.size);
    await rig.sink.confirm(CAMPAIGNS * audience.size);
    const times = [];
    let sent = 0;
    for (const total of totals) {
      // After the first round, user 0 is left out, so that their page stays the same.
      for (let first = sent ? 1 : 0; sent < total; first = 1) {
        const count = Math.min(total - sent, audience.size - first);
        await sendToEach(node, first, count);
        await rig.sink.confirm(count);
        sent += count;
      }
      do await sleep(GAUGE_AGE_MS);
      while (await unfinished(node));
      times.push([
        await millisecondsOf(node, "/v1/users/user-0/deliveries", CAMPAIGNS + 1),
        await millisecondsOf(node, "/v1/broadcasts?kind=campaign", CAMPAIGNS),
      ]);
    }
    await node.stop();
    return times;
  });
}

/** @type {import("../main.js").Section} */
export async function history(rig) {
  const totals = [20_000, 200_000].map((size) => rig.scaled(size));
  const sqlite = await measurePages(rig, "SQLite", totals);
  const mongodb = await measurePages(rig, "MongoDB", totals);
  const rows = Object.entries({ SQLite: sqlite, MongoDB: mongodb })
    .flatMap(([kind, times]) => times.map((pages, at) => [kind, totals[at], ...pages]));
  const heads = ["Store", "Personal sends", "A user's deliveries, ms", "Campaigns, ms"];
  printTable("A page among personal sends (run once)", heads, rows);
  return ["A user's deliveries", "The list of campaigns"].map((page, at) => ({
    measure: `${page} among ${shown(totals[1])} personal sends, against ${shown(totals[0])}`,
    value: sqlite[1][at] / sqlite[0][at],
    most: 2,
    unit: "×",
  }));
}
