// What a one-user send costs when many callers make them, on each store and by firebase-admin.

import { setTimeout as sleep } from "node:timers/promises";
import { sendToEach } from "../callers.js";
import { CALLERS, newestBroadcasts, unfinished } from "../client.js";
import { medians, printTable, shown } from "../report.js";
import { firebaseSend, measurePeer } from "../senders.js";
import { cpuMeter, peakMebibytes } from "../usage.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {import("../../lib/stack.js").Service} Service
 * @typedef {import("../rig.js").StoreKind} StoreKind
 * @typedef {(node: Service, first: number, count: number) => Promise<void>} Submit
 *   It sends to `count` users, from the one numbered `first`, and returns once all sends are accepted.
 */

const WARM_UP_SHARE = 0.1;
/** The gauge of unfinished broadcasts may be a second old. */
const GAUGE_AGE_MS = 1050;
const LONGEST_ENDING_MS = 120_000;

/**
 * Returns once all are delivered and have ended. It reads no broadcast, which would add to their cost.
 * @param {Rig} rig
 * @param {Service} node
 * @param {Submit} submit
 * @param {number} first The first user's number.
 * @param {number} count
 */
async function sendAndEnd(rig, node, submit, first, count) {
  const began = performance.now();
  await submit(node, first, count);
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
 * How many go first, unmeasured.
 * @param {number} count How many are measured.
 */
export function warmUpFor(count) {
  return Math.ceil(count * WARM_UP_SHARE);
}

/**
 * @param {Rig} rig
 * @param {StoreKind} kind
 * @param {Service} node Its store has a user for each send, those of the warm-up included.
 * @param {number} count
 * @param {Submit} submit
 */
export async function measureSendsOn(rig, kind, node, count, submit = sendToEach) {
  const warmUp = warmUpFor(count);
  const servers = await rig.servers(kind);
  await sendAndEnd(rig, node, submit, 0, warmUp);
  await rig.settle(kind);

  const meters = [cpuMeter([node]), cpuMeter(servers)];
  const rates = await sendAndEnd(rig, node, submit, warmUp, count);
  const [own, store] = meters.map((seconds) => (seconds() * 1e6) / count);
  const memory = peakMebibytes(node);
  const meteredUntil = Date.now();

  const views = await newestBroadcasts(node, count);
  const done = views.filter(({ stats, finished_at }) => stats.success === 1 && Date.parse(finished_at) <= meteredUntil);
  if (done.length !== count) throw new Error(`${done.length} of ${count} sends had ended in success on ${kind}`);
  return { ...rates, cpu: own + store, own, store: servers.length ? store : NaN, memory };
}

/**
 * The subscriptions among which `count` sends are measured.
 * @param {Rig} rig
 * @param {number} count
 */
export function audienceFor(rig, count) {
  const audience = rig.audience("fcm", 100_000);
  return { ...audience, size: Math.max(audience.size, warmUpFor(count) + count) };
}

/**
 * @param {Rig} rig
 * @param {StoreKind} kind
 * @param {number} count
 * @param {Submit} [submit]
 */
export function measureSends(rig, kind, count, submit) {
  return rig.scope(async (stack) => {
    const node = await rig.node(stack, kind, audienceFor(rig, count));
    const cost = await measureSendsOn(rig, kind, node, count, submit);
    await node.stop();
    return cost;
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
