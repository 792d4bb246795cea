// What sending in bulk costs, and what waiting reminders, narrowed audiences, stored templates and ceilings add.

import { EVERYONE } from "../audience.js";
import { BULK_SIZE, CALLERS, MESSAGE, broadcast, importFile, oneUserSend, submit, submitInBulk } from "../client.js";
import { medians, printTable, shown } from "../report.js";
import { STORE_KINDS } from "../rig.js";
import { firebaseSend, measurePeer } from "../senders.js";
import { cpuMeter } from "../usage.js";
import { SEGMENT, TEMPLATE, measureWork, plain } from "./personal.js";
import { audienceFor, measureSends, measureSendsOn } from "./sends.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {import("../main.js").Section} Section
 * @typedef {import("./personal.js").Work} Work
 * @typedef {import("../../lib/stack.js").Service} Service
 */

const DAY_MS = 86_400_000;
const TOPIC = { topics: [EVERYONE] };
/** A narrowed broadcast leaves out only so many percent, so that it is nearly as large as the plain one. */
const LEFT_OUT_PERCENT = 1;
/** A count can be so quick that it must be repeated for the kernel's ticks to show it. */
const SHORTEST_COUNTING_MS = 1000;
/** With English, an order's template has twelve languages. */
const LANGUAGES = ["cs", "da", "de", "es", "fi", "fr", "it", "nl", "pl", "pt", "sv"];

/** @type {import("./sends.js").Submit} */
function sendInBulk(node, first, count) {
  return submitInBulk(node, count, (number) => oneUserSend(first + number));
}

/** @type {import("./sends.js").Submit} */
async function sendOrdersInBulk(node, first, count) {
  const textIn = (/** @type {string} */ language) => ({
    title: `Order {{ order }} is on its way (${language})`,
    body: `Hello {{ name }}, it left our warehouse this morning, and should reach you by Thursday (${language}).`,
  });
  const locales = Object.fromEntries(LANGUAGES.map((language) => [language, textIn(language)]));
  const notification = { ...textIn("en"), url: "https://example.com/orders/{{ order }}" };
  await node.call("PUT", "/v1/templates/order", { notification, locales });
  await submitInBulk(node, count, (number) => {
    const user = `user-${first + number}`;
    return { audience: { users: [user] }, template: "order", variables: { [user]: { name: "Ana", order: number } } };
  });
}

/** @type {Section} */
export async function bulk(rig) {
  const count = rig.scaled(10_000);
  const { peer, tokens } = await firebaseSend(rig);
  const measureLibrary = async () => {
    const { cpu, rate, memory } = await measurePeer(rig, peer, tokens, CALLERS);
    return { accepted: NaN, delivered: rate, cpu, own: cpu, store: NaN, memory };
  };
  const cases = [
    ...STORE_KINDS.map((kind) => ({ kind, submit: sendInBulk, name: `Fanfare on ${kind}` })),
    ...STORE_KINDS.map((kind) => ({ kind, submit: sendOrdersInBulk, name: `With a stored template, on ${kind}` })),
  ];
  const runs = cases.map(({ kind, submit }) => () => measureSends(rig, kind, count, submit));
  const costs = await medians(rig.rounds, [measureLibrary, ...runs]);
  const names = [`${peer.name}, on ${shown(tokens.size)}`, ...cases.map(({ name }) => name)];
  printTable(
    `${shown(count)} one-user sends, up to ${shown(BULK_SIZE)} in a request`,
    ["Sender", "CPU µs a send", "Its own", "The server's", "Accepted a second", "Delivered a second", "Peak MiB"],
    costs.map((cost, at) => [names[at], cost.cpu, cost.own, cost.store, cost.accepted, cost.delivered, cost.memory]),
  );
  const [library, ...onStores] = costs;
  return STORE_KINDS.map((kind, at) => {
    const measure = `A one-user send in bulk on ${kind}: CPU time against ${peer.name}`;
    const bounds = kind === "SQLite" ? { most: 0.5, aim: 0.33 } : { most: 1, aim: 0.5 };
    return { measure, value: onStores[at].cpu / library.cpu, ...bounds, unit: "×" };
  });
}

/**
 * Each has a reference, as a cart's reminder does, and a time of its own from tomorrow on.
 * @param {Service} node
 * @param {number} count
 * @param {number} users
 */
function addReminders(node, count, users) {
  const tomorrow = Date.now() + DAY_MS;
  return submitInBulk(node, count, (number) => ({
    ...oneUserSend(number % users),
    reference: `cart:${number}`,
    send_at: new Date(tomorrow + number * 100).toISOString(),
  }));
}

/** @type {Section} */
async function reminders(rig) {
  const kind = rig.everydayStore;
  const count = rig.scaled(10_000);
  const audience = audienceFor(rig, count);
  const waiting = [0, rig.scaled(1_000_000)];
  const costs = await rig.scope(async (stack) => {
    const runs = [];
    for (const reminderCount of waiting) {
      console.error(`  filling a store with ${shown(reminderCount)} reminders`);
      const settings = { FANFARE_STORE: await rig.emptyStore(stack, kind) };
      await rig.withNode(settings, async (node) => {
        await importFile(node, await rig.file(audience), "ndjson", audience.size);
        await addReminders(node, reminderCount, audience.size);
      });
      runs.push(() => rig.withNode(settings, (node) => measureSendsOn(rig, kind, node, count)));
    }
    return medians(rig.rounds, runs);
  });
  printTable(
    `${shown(count)} one-user sends beside waiting reminders, on ${kind}`,
    ["Reminders", "CPU µs a send", "Of which the server's", "Delivered a second", "Peak MiB"],
    costs.map(({ cpu, store, delivered, memory }, at) => [waiting[at], cpu, store, delivered, memory]),
  );
  const [alone, beside] = costs;
  const measure = `A one-user send beside ${shown(waiting[1])} waiting reminders on ${kind}: CPU time against none`;
  return [{ measure, value: beside.cpu / alone.cpu, most: 2, aim: 1, unit: "×" }];
}

/**
 * Runs `use` with a node whose store has `size` users with attributes.
 * @template T
 * @param {Rig} rig
 * @param {number} size
 * @param {(node: Service) => Promise<T>} use
 */
function withUsers(rig, size, use) {
  return rig.scope(async (stack) => {
    const node = await rig.node(stack, rig.everydayStore, { channels: ["fcm"], size, withAttributes: true });
    const result = await use(node);
    await node.stop();
    return result;
  });
}

/**
 * @param {Service} node
 * @param {object} audience
 * @returns {Promise<number>}
 */
async function countAudience(node, audience) {
  const { total } = await node.call("POST", "/v1/audience/count", audience);
  return total;
}

/** @type {Work} */
function withInlineTemplate(node, size) {
  return broadcast(node, TOPIC, size, TEMPLATE);
}

/** @type {Work} */
async function withStoredTemplate(node, size) {
  await node.call("PUT", "/v1/templates/shipped", { notification: TEMPLATE.notification, data: MESSAGE.data });
  // The usual message would go over the template's.
  return broadcast(node, TOPIC, size, { template: "shipped", notification: undefined, data: undefined });
}

/** @type {Section} */
async function broadcasts(rig) {
  const kind = rig.everydayStore;
  const size = rig.scaled(100_000);
  const sample = { seed: "spring", to: 100 - LEFT_OUT_PERCENT };
  const sampled = await withUsers(rig, size, (node) => countAudience(node, { ...TOPIC, sample }));
  const excepted = Array.from({ length: Math.ceil((size * LEFT_OUT_PERCENT) / 100) }, (_, number) => `user-${number}`);
  /** @type {(members: object) => Work} */
  const narrowedBy = (members) => (node, recipients) => broadcast(node, { ...TOPIC, ...members }, recipients);
  const cases = [
    { name: "With a sample", work: narrowedBy({ sample }), recipients: sampled },
    { name: "Plain", work: plain, recipients: size },
    { name: "With `except_users`", work: narrowedBy({ except_users: excepted }), recipients: size - excepted.length },
    { name: "With a template in the request", work: withInlineTemplate, recipients: size },
    { name: "With that template stored", work: withStoredTemplate, recipients: size },
  ];
  const runs = cases.map(({ work, recipients }) => () => measureWork(rig, kind, size, work, recipients));
  const costs = await medians(rig.rounds, runs);
  printTable(
    `Broadcasts among ${shown(size)} users, on ${kind}`,
    ["Broadcast", "Recipients", "CPU µs for each", "Of which the server's", "A second", "Peak MiB"],
    costs.map(({ cpu, store, rate, memory }, at) => [cases[at].name, cases[at].recipients, cpu, store, rate, memory]),
  );
  const [withSample, whole, withExceptions, inline, stored] = costs.map(({ cpu }) => cpu);
  const ratios = {
    "a sample": withSample / whole,
    "`except_users`": withExceptions / whole,
    "a stored template": stored / inline,
  };
  return Object.entries(ratios).map(([feature, value]) => {
    const measure = `A broadcast with ${feature} on ${kind}: CPU time against the same without`;
    return { measure, value, most: 1.1, unit: "×" };
  });
}

/**
 * @param {Service} node
 * @param {object} audience
 * @param {number} size
 */
async function confirmCount(node, audience, size) {
  const total = await countAudience(node, audience);
  if (total !== size) throw new Error(`counted ${total}, not ${size}`);
}

/**
 * The audience is one over its ceiling, so the check must reach its end, and nothing is sent.
 * @type {typeof confirmCount}
 */
async function confirmRefusal(node, audience, size) {
  const answer = await submit(node, audience, "", { max_recipients: size - 1 }).then(JSON.stringify, String);
  if (!/: 422 .*too_many_recipients/.test(answer)) throw new Error(`a ceiling did not refuse its broadcast: ${answer}`);
}

/**
 * @param {import("../../lib/stack.js").Program[]} programs
 * @param {() => Promise<void>} call
 */
async function measureRepeated(programs, call) {
  // The first call fills the caches.
  await call();
  const cpuSeconds = cpuMeter(programs);
  const began = performance.now();
  let calls = 0;
  while (performance.now() - began < SHORTEST_COUNTING_MS) {
    await call();
    calls++;
  }
  return { cpuMs: (cpuSeconds() * 1000) / calls };
}

/** @type {Section} */
async function ceilings(rig) {
  const kind = rig.everydayStore;
  const size = rig.scaled(100_000);
  const rows = [];
  const targets = [];
  for (const [name, audience] of Object.entries({ topic: TOPIC, filter: SEGMENT })) {
    const [counting, checking] = await withUsers(rig, size, async (node) => {
      await rig.settle(kind);
      const programs = [node, ...(await rig.servers(kind))];
      return medians(rig.rounds, [
        () => measureRepeated(programs, () => confirmCount(node, audience, size)),
        () => measureRepeated(programs, () => confirmRefusal(node, audience, size)),
      ]);
    });
    rows.push([`A ${name}`, counting.cpuMs, checking.cpuMs]);
    const measure = `Checking a ceiling for a ${name} on ${kind}: CPU time against counting it`;
    targets.push({ measure, value: checking.cpuMs / counting.cpuMs, most: 1, unit: "×" });
  }
  await rig.sink.confirm(0);
  const heads = ["Audience", "CPU ms to count it", "CPU ms to check its ceiling"];
  printTable(`A ceiling just below ${shown(size)} recipients, on ${kind}`, heads, rows);
  return targets;
}

/** @type {Section} */
export async function everyday(rig) {
  const targets = [];
  for (const part of [reminders, broadcasts, ceilings]) targets.push(...(await part(rig)));
  return targets;
}
