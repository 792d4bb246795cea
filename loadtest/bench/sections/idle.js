// What waiting costs: nodes with nothing to send, all measured over the same window.

import { setTimeout as sleep } from "node:timers/promises";
import { adminCommand } from "../../lib/mongo-command.js";
import { fromCallers, importFile, newestBroadcasts, sendToUser, steer } from "../client.js";
import { printTable, shown } from "../report.js";
import { fineCpuSeconds } from "../usage.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {import("../../lib/stack.js").Service} Service
 * @typedef {object} Case
 * @property {string} name
 * @property {number} [apps]
 * @property {"paused" | "scheduled"} [state] Of its broadcasts.
 */

const KINDS = /** @type {const} */ (["SQLite", "MongoDB"]);
const USERS = 1000;
const DAY_MS = 86_400_000;
/** Longer than a lease, so that none from the setting up is left. */
const SETTLE_MS = 20_000;
/** mongod does some of its housekeeping once a minute. */
const WINDOW_MS = 60_000;
const SHORTEST_MS = 2000;
/** A pause is promised to take hold within a second. */
const PAUSE_MS = 1500;

/**
 * Each has all three channels, as the default app has.
 * @param {Record<string, string>} settings
 * @param {number} count
 */
function appSettings(settings, count) {
  const channels = Object.entries(settings).filter(([name]) => /^FANFARE_(FCM|APNS|WEBPUSH)__/.test(name));
  const ofApp = (/** @type {number} */ number) =>
    [...channels, ["FANFARE_API_KEY", `key-of-app-${number}`]].map(([name, value]) => [
      name.replace("FANFARE_", `FANFARE_APPS__APP${number}__`),
      value,
    ]);
  return Object.fromEntries([...Array(count).keys()].flatMap(ofApp));
}

/**
 * They start behind a held destination, so that each is paused with a recipient still to be called.
 * @param {Service} node
 * @param {number} count
 * @param {number} users
 */
async function addPaused(node, count, users) {
  await node.call("PATCH", "/v1/destinations/fcm", { held: true });
  await sleep(PAUSE_MS);
  await fromCallers(count, async (number) => steer(node, (await sendToUser(node, number % users)).id, "pause"));
  await sleep(PAUSE_MS);
  await node.call("PATCH", "/v1/destinations/fcm", { held: false });
}

/**
 * @param {Rig} rig
 * @param {import("../../lib/stack.js").Stack} stack
 * @param {import("../rig.js").StoreKind} kind
 * @param {Case} idleCase
 * @param {number} count Of broadcasts, if it has any.
 */
async function setUp(rig, stack, kind, { name, apps = 0, state }, count) {
  console.error(`  ${kind}: ${name}`);
  const mongod = kind === "MongoDB" ? await stack.mongod() : undefined;
  const store = mongod && { FANFARE_STORE: mongod.url };
  const node = await stack.service({ ...rig.toSink, ...appSettings(rig.toSink, apps), ...store });
  const audience = rig.audience("fcm", USERS);
  await importFile(node, await rig.file(audience), "ndjson", audience.size);
  if (apps) await node.call("GET", "/v1/app", undefined, { authorization: `Bearer key-of-app-${apps - 1}` });
  if (state === "paused") await addPaused(node, count, audience.size);
  if (state === "scheduled") {
    const sendAt = (/** @type {number} */ number) => new Date(Date.now() + DAY_MS + number * 1000).toISOString();
    await fromCallers(count, (number) => sendToUser(node, number % audience.size, { send_at: sendAt(number) }));
  }
  return { kind, name, state, node, mongod };
}

/**
 * @param {Service} node
 * @param {Case["state"]} state
 * @param {number} count
 */
async function confirmWaiting(node, state, count) {
  const views = await newestBroadcasts(node, count + 1);
  const waiting = views.filter((view) => view.state === state);
  if (views.length !== count || waiting.length !== count) {
    throw new Error(`${waiting.length} of ${views.length} broadcasts are waiting, where ${count} should be`);
  }
}

/** @type {import("../main.js").Section} */
export function idle(rig) {
  const count = rig.scaled(20_000);
  const apps = Math.ceil(200 * rig.scale);
  const [settleMs, windowMs] = [SETTLE_MS, WINDOW_MS].map((ms) => Math.max(SHORTEST_MS, ms * rig.scale));
  /** @type {Case[]} */
  const cases = [
    { name: "none" },
    { name: `${shown(count)} paused broadcasts`, state: "paused" },
    { name: `${shown(count)} scheduled broadcasts`, state: "scheduled" },
    { name: `${apps} apps`, apps },
  ];
  return rig.scope(async (stack) => {
    const all = [];
    for (const kind of KINDS) for (const each of cases) all.push(await setUp(rig, stack, kind, each, count));
    // Or the window would pay for writing out the setting up.
    for (const { mongod } of all) if (mongod) await adminCommand(mongod, { fsync: 1 });
    await sleep(settleMs);

    const percent = async (/** @type {import("../../lib/stack.js").Program} */ program) =>
      ((await fineCpuSeconds(program, windowMs)) * 100_000) / windowMs;
    const loads = await Promise.all(
      all.map(async ({ kind, name, node, mongod }) => {
        const [own, store] = await Promise.all([percent(node), mongod && percent(mongod)]);
        return { kind, name, own, store, total: own + (store ?? 0) };
      }),
    );
    for (const { node, state } of all) await confirmWaiting(node, state, state ? count : 0);
    await rig.sink.confirm(0);

    printTable(
      `Idle for ${shown(windowMs / 1000)} s (run once)`,
      ["Store", "With", "CPU, % of a core", "Fanfare's", "mongod's"],
      loads.map(({ kind, name, total, own, store }) => [kind, name, total, own, store ?? NaN]),
    );
    return KINDS.flatMap((kind) => {
      const [none, ...others] = loads.filter((load) => load.kind === kind);
      return others.map(({ name, total }) => {
        const measure = `Idle CPU time on ${kind} with ${name}, against none`;
        return { measure, value: total / none.total, most: 2, aim: 1, unit: "×" };
      });
    });
  });
}
