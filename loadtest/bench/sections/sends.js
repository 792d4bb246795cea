// What a one-user send costs when many callers make them, on each store and by firebase-admin.

import { setTimeout as sleep } from "node:timers/promises";
import { adminCommand } from "../../lib/mongo-command.js";
import { sendToEach } from "../callers.js";
import { CALLERS, newestBroadcasts, unfinished } from "../client.js";
import { medians, printTable, shown } from "../report.js";
import { firebaseSend, measurePeer } from "../senders.js";
import { cpuMeter, peakMebibytes } from "../usage.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {import("../../lib/stack.js").Service} Service
 */

const WARM_UP_SHARE = 0.1;
/** The gauge of unfinished broadcasts may be a second old. */
const GAUGE_AGE_MS = 1050;
const LONGEST_ENDING_MS = 120_000;

/**
 * Returns once all are delivered and have ended. It reads no broadcast, which would add to their cost.
 * @param {Rig} rig
 * @param {Service} node
 * @param {number} first The first user's number.
 * @param {number} count
 */
async function sendAndEnd(rig, node, first, count) {
  const began = performance.now();
  await sendToEach(node, first, count);
  const acceptedAt = performance.now();
  const deliveredAt = await rig.sink.confirm(count);
  do {
    if (performance.now() - deliveredAt > LONGEST_ENDING_MS) throw new Error("delivered sends have not ended");
    await sleep(GAUGE_AGE_MS);
  } while (await unfinished(node));
  const [accepted, delivered] = [acceptedAt, deliveredAt].map((at) => (count * 1000) / (at - began));
  return { accepted, delivered };
}

/**
 * @param {Rig} rig
 * @param {import("../rig.js").StoreKind} kind
 * @param {number} count
 */
export function measureSends(rig, kind, count) {
  return rig.scope(async (stack) => {
    const warmUp = Math.ceil(count * WARM_UP_SHARE);
    const audience = rig.audience("fcm", 100_000);
    audience.size = Math.max(audience.size, warmUp + count);
    const node = await rig.node(stack, kind, audience);
    const mongods = kind === "MongoDB" ? [await rig.mongod()] : [];
    await sendAndEnd(rig, node, 0, warmUp);
    // Or these sends would pay for writing out the import.
    for (const mongod of mongods) await adminCommand(mongod, { fsync: 1 });

    const meters = [cpuMeter([node]), cpuMeter(mongods)];
    const rates = await sendAndEnd(rig, node, warmUp, count);
    const [own, store] = meters.map((seconds) => (seconds() * 1e6) / count);
    const memory = peakMebibytes(node);
    const meteredUntil = Date.now();

    const views = await newestBroadcasts(node, count);
    const done = views.filter(({ stats, finished_at }) => stats.success === 1 && Date.parse(finished_at) <= meteredUntil);
    if (done.length !== count) throw new Error(`${done.length} of ${count} sends had ended in success on ${kind}`);
    await node.stop();
    return { ...rates, cpu: own + store, own, store: mongods.length ? store : NaN, memory };
  });
}

/** @type {import("../main.js").Section} */
export async function sends(rig) {
  const [count, { peer, tokens }] = [rig.scaled(10_000), await firebaseSend(rig)];
  const measureLibrary = async () => {
    const { cpu, rate, memory } = await measurePeer(rig, peer, tokens, CALLERS);
    return { accepted: NaN, delivered: rate, cpu, own: cpu, store: NaN, memory };
  };
  const runs = [() => measureSends(rig, "SQLite", count), measureLibrary, () => measureSends(rig, "MongoDB", count)];
  const costs = await medians(rig.rounds, runs);
  const names = ["Fanfare on SQLite", `${peer.name}, on ${shown(tokens.size)}`, "Fanfare on MongoDB"];
  printTable(
    `${shown(count)} one-user sends from ${CALLERS} callers`,
    ["Sender", "CPU µs a send", "Its own", "mongod's", "Accepted a second", "Delivered a second", "Peak MiB"],
    costs.map((cost, at) => [names[at], cost.cpu, cost.own, cost.store, cost.accepted, cost.delivered, cost.memory]),
  );
  const [sqlite, library, mongodb] = costs.map(({ cpu }) => cpu);
  const measure = (/** @type {string} */ where) => `A one-user send on ${where}: CPU time against ${peer.name}`;
  return [
    { measure: measure("SQLite"), value: sqlite / library, most: 1, unit: "×" },
    { measure: measure("MongoDB, with mongod"), value: mongodb / library, most: 3, aim: 1.5, unit: "×" },
  ];
}
