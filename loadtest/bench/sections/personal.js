// What filters, templates and variables cost, with ten attributes for each user.

import { EVERYONE } from "../audience.js";
import { CALLERS, MESSAGE, broadcast } from "../client.js";
import { medians, printTable, shown } from "../report.js";
import { firebaseSend, measurePeer } from "../senders.js";
import { cpuMeter, peakMebibytes } from "../usage.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {(node: import("../../lib/stack.js").Service, size: number) => Promise<number | void>} Work
 */

const WARM_UP_SHARE = 0.1;
/** Everybody matches, so that it sends as many as the plain broadcast. */
export const SEGMENT = {
  topics: [EVERYONE],
  where: { plan: { $in: ["pro", "team"] }, age: { $gte: 18 }, last_purchase: { $lt: { $ago: "30d" } } },
};
export const TEMPLATE = {
  template: true,
  notification: {
    title: "Hi {{ first_name | default('there') }}, your order is on its way",
    body: `{{ items }} items. ${MESSAGE.notification.body}`,
    url: `${MESSAGE.notification.url}?for={{ email }}`,
  },
};

/** @type {Work} */
export const plain = (node, size) => broadcast(node, { topics: [EVERYONE] }, size);

/** @type {Work} */
export const templated = (node, size) => broadcast(node, SEGMENT, size, TEMPLATE);

/** @type {Work} */
function withVariables(node, size) {
  const users = Array.from({ length: size }, (_, number) => `user-${number}`);
  const variables = Object.fromEntries(users.map((user, number) => [user, { items: number, order: `A-${number}` }]));
  return broadcast(node, { users }, size, { ...TEMPLATE, data: { order: "{{ order }}" }, variables });
}

/** @type {Work} */
async function count(node, size) {
  const { total } = await node.call("POST", "/v1/audience/count", { where: SEGMENT.where });
  if (total !== size) throw new Error(`counted ${total}, not ${size}`);
}

/**
 * @param {Rig} rig
 * @param {import("../rig.js").StoreKind} kind
 * @param {number} stored
 * @param {Work} work
 * @param {number} size
 */
export function measureWork(rig, kind, stored, work, size) {
  return rig.scope(async (stack) => {
    const node = await rig.node(stack, kind, { channels: ["fcm"], size: stored, withAttributes: true });
    const servers = await rig.servers(kind);
    await rig.settle(kind);
    // Its run is so short that the first connections would weigh on it. The library is warmed up too.
    if (work === withVariables) {
      const few = Math.ceil(size * WARM_UP_SHARE);
      await work(node, few);
      await rig.sink.confirm(few);
    }
    const meters = [cpuMeter([node]), cpuMeter(servers)];
    const began = performance.now();
    await work(node, size);
    const rate = (size * 1000) / (performance.now() - began);
    if (work !== count) await rig.sink.confirm(size);
    const [[own, store], memory] = [meters.map((seconds) => (seconds() * 1e6) / size), peakMebibytes(node)];
    await node.stop();
    return { cpu: own + store, store: servers.length ? store : NaN, rate, memory };
  });
}

/** @type {import("../main.js").Section} */
export async function personal(rig) {
  const [few, many, most] = [10_000, 200_000, 1_000_000].map((size) => rig.scaled(size));
  const { peer, tokens } = await firebaseSend(rig);
  /** @type {(string | number)[][]} */
  const rows = [];
  const measureLibrary = async () => ({ ...(await measurePeer(rig, peer, tokens, CALLERS)), store: NaN });
  /**
   * @param {import("../rig.js").StoreKind} kind
   * @param {number} stored
   * @param {number} rounds
   * @param {boolean} withLibrary In the same rounds, so that a change in the machine's speed falls on both.
   */
  async function compare(kind, stored, rounds, withLibrary = false) {
    /** @type {[string, Work, number][]} */
    const works = [["Plain", plain, stored], ["Filter and template", templated, stored], ["Counting", count, stored]];
    if (stored === many) works.push(["With `variables`", withVariables, few]);
    const runs = works.map(([, work, size]) => () => measureWork(rig, kind, stored, work, size));
    const costs = await medians(rounds, withLibrary ? [...runs, measureLibrary] : runs);
    const labels = [...works.map(([name, , size]) => [kind, name, size]), ["", peer.name, tokens.size]];
    rows.push(...costs.map(({ cpu, store, rate, memory }, at) => [...labels[at], cpu, store, rate, memory]));
    return costs;
  }

  const [unfiltered, filtered, , named, library] = await compare("SQLite", many, rig.rounds, true);
  const [sentToMost, filteredMost, countedMost] = await compare("SQLite", most, rig.rounds);
  await compare("MongoDB", many, 1);
  const heads = ["Store", "Work", "Recipients", "CPU µs for each", "Of which mongod's", "A second", "Peak MiB"];
  printTable("Segments and templates on FCM (MongoDB is run once)", heads, rows);
  /** @type {[string, number, number, number?][]} */
  const ratios = [
    ["A filtered, templated broadcast: CPU time against a plain one", filtered.cpu / unfiltered.cpu, 1.6, 1.25],
    [`A message with variables: CPU time against ${peer.name}`, named.cpu / library.cpu, 0.25, 0.15],
    [`Counting ${shown(most)}: CPU time against a plain broadcast`, countedMost.cpu / sentToMost.cpu, 0.2, 0.05],
  ];
  return [
    ...ratios.map(([measure, value, limit, aim]) => ({ measure, value, most: limit, aim, unit: "×" })),
    { measure: `Peak memory of a template to ${shown(most)}`, value: filteredMost.memory, most: 100, unit: "MiB" },
  ];
}

/**
 * Prints what a broadcast to 200,000 users costs beside a plain one, and answers the ratio of their CPU times on SQLite.
 * @param {import("../rig.js").Rig} rig
 * @param {string} name
 * @param {typeof plain} work
 */
export async function compareWithPlain(rig, name, work) {
  const size = rig.scaled(200_000);
  /** @type {(string | number)[][]} */
  const rows = [];
  /** @param {import("../rig.js").StoreKind} kind @param {number} rounds */
  async function compare(kind, rounds) {
    const costs = await medians(rounds, [plain, work].map((one) => () => measureWork(rig, kind, size, one, size)));
    rows.push(...costs.map(({ cpu, store, rate, memory }, at) => [kind, ["Plain", name][at], cpu, store, rate, memory]));
    return costs[1].cpu / costs[0].cpu;
  }
  const ratio = await compare("SQLite", rig.rounds);
  await compare("MongoDB", 1);
  const heads = ["Store", "Broadcast", "CPU µs for each", "Of which mongod's", "A second", "Peak MiB"];
  printTable(`${name}, to ${shown(size)} users (MongoDB is run once)`, heads, rows);
  return ratio;
}
