// Work that is within the stated limits, and could still starve a node. Each case runs once, on SQLite.

import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { API_KEY } from "../../lib/stack.js";
import { EVERYONE, FEW } from "../audience.js";
import { MESSAGE, broadcast, fromCallers, submit } from "../client.js";
import { printTable, quantile, shown } from "../report.js";
import { cpuMeter, peakMebibytes } from "../usage.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {import("../../lib/stack.js").Service} Service
 * @typedef {import("../../lib/stack.js").Stack} Stack
 * @typedef {(rig: Rig, stack: Stack, binary: string) => Promise<[string, number][]>} Case Its measures and figures.
 */

const BYSTANDER = { channel: "fcm", token: "bystander", user: "bystander" };
const NOBODY = { users: ["nobody"] };

/**
 * @param {Rig} rig
 * @param {Stack} stack
 * @param {string} binary
 * @param {Record<string, string>} settings
 */
async function emptyNode(rig, stack, binary, settings = {}) {
  const node = await stack.service({ ...rig.toSandbox, ...settings }, binary);
  await node.call("POST", "/v1/subscriptions", BYSTANDER);
  return node;
}

/** @param {Service} node @returns {Promise<number>} Milliseconds. */
async function sendToBystander(node) {
  return (await broadcast(node, { users: [BYSTANDER.user] }, 1)) * 1000;
}

/** @param {() => Promise<unknown>} call @returns {Promise<number>} Milliseconds. */
async function timed(call) {
  const began = performance.now();
  await call();
  return performance.now() - began;
}

/** @param {() => Promise<unknown>} call @returns {Promise<number>} The median of 21 calls, in milliseconds. */
async function usualTime(call) {
  const times = [];
  while (times.length < 21) times.push(await timed(call));
  return quantile(times, 0.5);
}

/** @param {Service} node @returns {Promise<number>} The node's CPU milliseconds for each of 200 lone sends. */
async function loneSendCpu(node) {
  const cpuSeconds = cpuMeter([node]);
  for (let count = 0; count < 200; count++) {
    await sendToBystander(node);
    await sleep(25);
  }
  return cpuSeconds() * 5;
}

/** The lone sends are purged at once, while those with a key must be kept for a day. @type {Case} */
async function purge(rig, stack, binary) {
  const node = await emptyNode(rig, stack, binary, { FANFARE_RETENTION: "1s" });
  const usual = await loneSendCpu(node);
  const count = rig.scaled(60_000);
  const body = { audience: NOBODY, ...MESSAGE };
  await fromCallers(count, (number) => node.call("POST", "/v1/broadcasts", body, { "idempotency-key": `${number}` }));
  await sleep(2000);
  const measure = `A lone send's CPU time beside ${shown(count)} sends with idempotency keys, against none`;
  return [[measure, (await loneSendCpu(node)) / usual]];
}

/** @param {string} name */
function heavyVariant(name) {
  /** @param {number} number */
  const translation = (number) => ({
    title: `${name} ${number} {{ first_name | default('there') }}`,
    body: `${name} ${number} {% if plan == 'pro' %}Thank you{% else %}Try pro{% endif %}, {{ city | default('') }}`,
  });
  const locales = Array.from({ length: 200 }, (_, number) => [`en-${100 + number}`, translation(number)]);
  return { name, notification: translation(0), locales: Object.fromEntries(locales) };
}

/** @type {Case} */
async function heavyBroadcasts(rig, stack, binary) {
  const node = await emptyNode(rig, stack, binary);
  const devices = Array.from({ length: 500 }, (_, number) => ({ fid: `${number}`, locale: `en-${100 + (number % 200)}` }));
  await node.call("POST", "/v1/subscriptions/import", devices);
  const members = { template: true, rate: 2, variants: [..."abcdefgh"].map(heavyVariant) };
  /** @type {[string, number][]} */
  const figures = [];
  let started = 0;
  for (const count of [40, 120]) {
    for (; started < count; started++) await submit(node, { all: true }, "", members);
    await sleep(5000);
    figures.push([`Peak MiB with ${count} slow broadcasts of 8 variants and 200 templated locales`, peakMebibytes(node)]);
  }
  return figures;
}

/** @type {Case} */
async function manyNames(rig, stack, binary) {
  const node = await emptyNode(rig, stack, binary);
  const users = rig.scaled(10_000);
  function* lines() {
    for (let user = 0; user < users; user++) {
      const attributes = Array.from({ length: 200 }, (_, name) => [`seen_${user}_${name}`, 1]);
      yield `${JSON.stringify({ user, attributes: Object.fromEntries(attributes) })}\n`;
    }
  }
  const headers = { authorization: `Bearer ${API_KEY}`, "content-type": "application/x-ndjson" };
  const body = (await Readable.from(lines()).toArray()).join("");
  let isImporting = true;
  const importing = fetch(`${node.url}/v1/import/users`, { method: "POST", headers, body });
  const ended = importing.finally(() => (isImporting = false));
  const waits = [];
  while (isImporting) {
    waits.push(await sendToBystander(node));
    await sleep(20);
  }
  await ended;
  return [[`A send's longest wait in ms, while ${shown(users)} users with 200 names each come in`, Math.max(...waits)]];
}

/** @type {Case} */
async function largeStore(rig, stack, binary) {
  const audience = rig.audience("fcm", 5_000_000);
  const node = await rig.node(stack, "SQLite", audience, {}, binary);
  const among = `among ${shown(audience.size)} subscriptions`;
  const reports = Promise.allSettled(Array.from({ length: 24 }, () => node.call("GET", "/v1/topics")));
  await sleep(100);
  const otherRead = await timed(() => node.call("POST", "/v1/audience/count", { topics: [FEW] }).catch(() => {}));
  const refused = (await reports).filter(({ status }) => status === "rejected").length;
  const emptyPage = await timed(() => node.call("GET", "/v1/subscriptions?channel=apns"));

  await node.call("PATCH", "/v1/destinations/fcm", { held: true });
  /** @param {string} topic @param {number} size */
  const statusTime = async (topic, size) => {
    const { id } = await submit(node, { topics: [topic] });
    const status = () => node.call("GET", `/v1/broadcasts/${id}`);
    while ((await status()).stats.total < size) await sleep(200);
    return usualTime(status);
  };
  return [
    [`Of 24 lists of topics at once ${among}, those refused`, refused],
    ["Counting a small audience meanwhile, ms", otherRead],
    [`A page of a filtered list that matches nobody ${among}, ms`, emptyPage],
    ["The status of a broadcast to 100, median ms", await statusTime(FEW, 100)],
    [`The status of a broadcast to ${shown(audience.size)}, median ms`, await statusTime(EVERYONE, audience.size)],
  ];
}

/** @type {import("../main.js").Section} */
export async function bounds(rig) {
  const rows = [];
  for (const run of [purge, heavyBroadcasts, manyNames, largeStore]) {
    console.error(`  ${run.name}`);
    const results = [];
    for (const { path } of rig.binaries) results.push(await rig.scope((stack) => run(rig, stack, path)));
    for (const [place, [measure]] of results[0].entries()) {
      rows.push([measure, ...results.map((figures) => figures[place][1])]);
    }
  }
  printTable("Work that must stay bounded (run once)", ["Measure", ...rig.binaries.map(({ name }) => name)], rows);
  return [];
}
