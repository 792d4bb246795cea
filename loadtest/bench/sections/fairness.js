// How long a send to one user waits behind a broadcast.

import { setTimeout as sleep } from "node:timers/promises";
import { EVERYONE } from "../audience.js";
import { broadcast, submit } from "../client.js";
import { medians, printTable, quantile, shown } from "../report.js";

/** @typedef {import("../../lib/stack.js").Service} Service */

const RATE = 5000;
/** Below this share of the rate, the broadcast leaves permits over, and the wait says nothing about fairness. */
const SATURATED = 0.9;

/**
 * One send after another, at uneven gaps, so that they do not fall into step with the rate's cycles.
 * @param {Service} node
 * @param {number} size
 * @param {number} durationMs
 * @returns {Promise<number[]>} Milliseconds.
 */
async function sampleWaits(node, size, durationMs) {
  const waits = [];
  const end = performance.now() + durationMs;
  do {
    waits.push((await broadcast(node, { users: [`user-${Math.floor(Math.random() * size)}`] }, 1)) * 1000);
    await sleep(Math.random() * 30);
  } while (performance.now() < end);
  return waits;
}

/**
 * @param {import("../rig.js").Rig} rig
 * @param {Service} node
 * @param {number} size
 */
async function waitBehind(rig, node, size) {
  const durationMs = ((size / RATE) * 1000) / 5;
  const alone = await sampleWaits(node, size, durationMs / 2);
  const path = `/v1/broadcasts/${(await submit(node, { topics: [EVERYONE] })).id}`;
  await sleep(durationMs / 4);
  const before = await node.call("GET", path);
  const began = performance.now();
  const behind = await sampleWaits(node, size, durationMs);
  const after = await node.call("GET", path);
  const rate = ((after.stats.success - before.stats.success) * 1000) / (performance.now() - began);
  await node.call("POST", `${path}/cancel`);
  const { stats } = await node.call("GET", `${path}?wait=60`);
  await rig.sink.confirm(stats.success + alone.length + behind.length);
  const alone50 = quantile(alone, 0.5);
  const behind50 = quantile(behind, 0.5);
  const alone90 = quantile(alone, 0.9);
  const behind90 = quantile(behind, 0.9);
  return { alone50, alone90, behind50, behind90, rate, added: behind90 - alone90 };
}

/** @type {import("../main.js").Section} */
export async function fairness(rig) {
  const audience = rig.audience("fcm", 200_000);
  const settings = { FANFARE_FCM__RATE: `${RATE}`, FANFARE_FCM__RAMP: "0s" };
  const run = () =>
    rig.scope(async (stack) => waitBehind(rig, await rig.node(stack, "SQLite", audience, settings), audience.size));
  const [waits] = await medians(rig.rounds, [run]);
  printTable(
    `A one-user send with ?wait, at fcm.rate = ${RATE}`,
    ["When", "p50 ms", "p90 ms"],
    [
      ["Alone", waits.alone50, waits.alone90],
      [`Behind a broadcast at ${shown(waits.rate)} a second`, waits.behind50, waits.behind90],
    ],
  );
  const value = waits.rate >= RATE * SATURATED ? waits.added : NaN;
  return [{ measure: "Added wait at p90 behind a broadcast that uses the whole rate", value, most: 100, unit: "ms" }];
}
