// What tracking and variants cost, what a receipt costs, and how many calls a webhook gets.

import { setTimeout as sleep } from "node:timers/promises";
import { EVERYONE } from "../audience.js";
import { reportEach } from "../callers.js";
import { CALLERS, MESSAGE, broadcast, submit } from "../client.js";
import { medians, printTable, shown } from "../report.js";
import { cpuMeter } from "../usage.js";
import { compareWithPlain } from "./personal.js";
import { measureSends } from "./sends.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {import("../rig.js").StoreKind} StoreKind
 */

/** @type {StoreKind[]} */
const STORES = ["SQLite", "MongoDB"];
const VARIANTS = ["a", "b"].map((name) => ({ name, notification: { title: `${MESSAGE.notification.title} ${name}` } }));
const LONGEST_DRAINING_MS = 120_000;

/** @type {import("../main.js").Section} */
export async function tracked(rig) {
  const members = { track: true, variants: VARIANTS };
  const value = await compareWithPlain(rig, "Tracked, with two variants",
    (node, size) => broadcast(node, { topics: [EVERYONE] }, size, members));
  const measure = "A tracked broadcast with two variants: CPU time against a plain one";
  return [{ measure, value, most: 1.25, aim: 1.1, unit: "×" }];
}

/**
 * On an empty store, with FCM tokens of one behaviour. It sends to the sandbox, which keeps messages and can refuse.
 * @param {Rig} rig
 * @param {import("../../lib/stack.js").Stack} stack
 * @param {StoreKind} kind
 * @param {string} recipients The sandbox's path and query for them.
 * @param {Record<string, string>} settings
 */
async function nodeOnSandbox(rig, stack, kind, recipients, settings = {}) {
  if (kind === "MongoDB") settings = { ...settings, FANFARE_STORE: `${(await rig.mongod()).url}_${Date.now()}` };
  const node = await stack.service({ ...rig.toSandbox, ...settings });
  const lines = await rig.sandbox.call("GET", `/recipients/fcm/${recipients}`);
  await node.call("POST", "/v1/subscriptions/import", lines, { "content-type": "application/x-ndjson" });
  return node;
}

/** @param {Rig} rig @param {StoreKind} kind @param {number} size */
function measureReceipts(rig, kind, size) {
  return rig.scope(async (stack) => {
    const node = await nodeOnSandbox(rig, stack, kind, `good?count=${size}`);
    const { id } = await submit(node, { all: true }, "?wait=120", { track: true, variants: VARIANTS });
    /** @type {{ broadcast: string, payload: { data: { receipt: string } } }[]} */
    const messages = await rig.sandbox.call("GET", "/messages");
    // A receipt ends in its keyed hash, so this order scatters them over the batches, as real ones come.
    const all = messages.filter(({ broadcast }) => broadcast === id).map(({ payload }) => payload.data.receipt)
      .sort((one, other) => one.slice(-9).localeCompare(other.slice(-9)));
    const reports = all.map((receipt, at) => ({ receipt, event: at % 10 ? "received" : "clicked" }));
    const meters = [cpuMeter([node]), cpuMeter(kind === "MongoDB" ? [await rig.mongod()] : [])];
    const began = performance.now();
    await reportEach(node, reports);
    const rate = (size * 1000) / (performance.now() - began);
    const [own, store] = meters.map((seconds) => (seconds() * 1e6) / size);
    const { engagement } = await node.call("GET", `/v1/broadcasts/${id}`);
    if (engagement.received !== size) throw new Error(`${engagement.received} of ${size} receipts were counted`);
    return { cpu: own + store, store: store || NaN, accepted: rate };
  });
}

/** @type {import("../main.js").Section} */
export async function receipts(rig) {
  const size = rig.scaled(15_000);
  const sends = rig.scaled(10_000);
  const costs = await medians(rig.rounds, [
    () => measureReceipts(rig, "SQLite", size),
    () => measureSends(rig, "SQLite", sends),
    () => measureReceipts(rig, "MongoDB", size),
  ]);
  const names = ["A receipt, on SQLite", "A one-user send, on SQLite", "A receipt, on MongoDB"];
  printTable(`${shown(size)} receipts from ${CALLERS} callers`, ["Request", "CPU µs for each", "Of which mongod's", "A second"],
    costs.map(({ cpu, store, accepted }, at) => [names[at], cpu, store, accepted]));
  const measure = "A receipt: CPU time against a one-user send";
  return [{ measure, value: costs[0].cpu / costs[1].cpu, most: 0.5, aim: 0.25, unit: "×" }];
}

/** @param {Rig} rig @param {StoreKind} kind @param {number} size */
function countCalls(rig, kind, size) {
  return rig.scope(async (stack) => {
    const settings = { ...rig.sandbox.webhook, FANFARE_WEBHOOKS__BACKEND__EVENTS: "subscription.deactivated" };
    const node = await nodeOnSandbox(rig, stack, kind, `gone?count=${size}`, settings);
    await rig.sandbox.call("DELETE", "/webhook");
    await submit(node, { all: true }, "?wait=300");
    for (const deadline = Date.now() + LONGEST_DRAINING_MS; Date.now() < deadline; ) {
      await sleep(2000);
      if ((await node.call("GET", "/v1/webhooks")).items[0].backlog > 0) continue;
      /** @type {{ status: number, body: string }[]} */
      const calls = await rig.sandbox.call("GET", "/webhook");
      const items = calls.filter(({ status }) => status === 204).flatMap(({ body }) => JSON.parse(body).data.items);
      if (new Set(items.map(({ id }) => id)).size === size) return calls.length;
    }
    throw new Error(`the webhook was not told of all ${size} on ${kind}`);
  });
}

/** @type {import("../main.js").Section} */
export async function webhooks(rig) {
  const size = rig.scaled(100_000);
  const counts = /** @type {number[]} */ ([]);
  for (const kind of STORES) counts.push(await countCalls(rig, kind, size));
  printTable(`A webhook's calls for ${shown(size)} dead tokens (run once)`, ["Store", "Calls"],
    STORES.map((kind, at) => [kind, counts[at]]));
  return [{ measure: `Webhook calls for ${shown(size)} dead tokens`, value: counts[0], most: 500, aim: 100, unit: "calls" }];
}
