// What sending costs on PostgreSQL beside MongoDB, and whether a node's memory stays flat there.

import { EVERYONE } from "../audience.js";
import { broadcast } from "../client.js";
import { medians, printTable, shown } from "../report.js";
import { measure } from "../senders.js";
import { cpuMeter } from "../usage.js";
import { measureSends } from "./sends.js";
import { steadyLoad } from "./steady-load.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {import("../rig.js").StoreKind} StoreKind
 * @typedef {import("../report.js").Target} Target
 */

/** @type {StoreKind[]} */
const KINDS = ["PostgreSQL", "MongoDB"];
/** The large broadcast takes ten times as long as the others, and memory varies less than CPU time. */
const ROUNDS_PER_LARGE_ROUND = 3;

/**
 * @param {Rig} rig
 * @param {StoreKind} kind
 * @param {import("../audience.js").Audience} audience
 */
function measureBroadcast(rig, kind, audience) {
  const { size } = audience;
  return rig.scope(async (stack) => {
    const node = await rig.node(stack, kind, audience);
    await rig.settle(kind);
    const storeCpu = cpuMeter(await rig.servers(kind));
    const cost = await measure(rig, [node], size, () => broadcast(node, { topics: [EVERYONE] }, size));
    const store = (storeCpu() * 1e6) / size;
    await node.stop();
    return { cpu: cost.cpu + store, own: cost.cpu, store, delivered: cost.rate, memory: cost.memory };
  });
}

/**
 * @param {Rig} rig
 * @param {string} work
 * @param {string} title
 * @param {(kind: StoreKind) => ReturnType<typeof measureBroadcast>} measureOn
 * @returns {Promise<Target>}
 */
async function compareStores(rig, work, title, measureOn) {
  const costs = await medians(rig.rounds, KINDS.map((kind) => () => measureOn(kind)));
  printTable(
    title,
    ["Store", "CPU µs for each", "The node's", "The server's", "Delivered a second", "The node's peak MiB"],
    costs.map(({ cpu, own, store, delivered, memory }, at) => [KINDS[at], cpu, own, store, delivered, memory]),
  );
  const [onPostgres, onMongodb] = costs;
  const measure = `${work} on PostgreSQL: CPU time against MongoDB`;
  return { measure, value: onPostgres.cpu / onMongodb.cpu, most: 1, aim: 0.5, unit: "×" };
}

/**
 * @param {Rig} rig
 * @returns {Promise<Target>}
 */
async function compareMemory(rig) {
  const audiences = [100_000, 1_000_000].map((size) => rig.audience("fcm", size));
  const rounds = Math.ceil(rig.rounds / ROUNDS_PER_LARGE_ROUND);
  const costs = await medians(rounds, audiences.map((audience) => () => measureBroadcast(rig, "PostgreSQL", audience)));
  printTable(
    `FCM on PostgreSQL, by the size of the audience (rounds: ${rounds})`,
    ["Recipients", "CPU µs a message", "The server's", "Messages a second", "The node's peak MiB"],
    costs.map(({ cpu, store, delivered, memory }, at) => [audiences[at].size, cpu, store, delivered, memory]),
  );
  const [few, many] = audiences.map(({ size }) => shown(size));
  const [small, large] = costs;
  const measure = `A node's peak memory on PostgreSQL at ${many} recipients against ${few}`;
  return { measure, value: large.memory / small.memory, most: 1.25, unit: "×" };
}

/** @type {import("../main.js").Section} */
export async function postgres(rig) {
  const audience = rig.audience("fcm", 100_000);
  const broadcastTitle = `A broadcast to ${shown(audience.size)} recipients on FCM`;
  const message = await compareStores(rig, "A broadcast's message", broadcastTitle, (kind) =>
    measureBroadcast(rig, kind, audience),
  );
  const count = rig.scaled(10_000);
  const sendsTitle = `${shown(count)} one-user sends`;
  const send = await compareStores(rig, "A one-user send", sendsTitle, (kind) => measureSends(rig, kind, count));
  const memory = await compareMemory(rig);
  const growth = await steadyLoad(rig);
  return [message, send, memory, ...growth];
}
