// What it costs that an app repeats its installation's PUT at every start.

import { hash } from "node:crypto";
import { EVERYONE, token } from "../audience.js";
import { putEach } from "../callers.js";
import { CALLERS } from "../client.js";
import { userToken } from "../credentials.js";
import { medians, printTable, shown } from "../report.js";
import { STORE_KINDS } from "../rig.js";
import { cpuMeter } from "../usage.js";
import { measureSendsOn, warmUpFor } from "./sends.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {import("../rig.js").StoreKind} StoreKind
 * @typedef {import("../../lib/stack.js").Service} Service
 */

const SETTINGS = {
  FANFARE_PUBLIC__PHONES: "true",
  FANFARE_PUBLIC__SECRET: "the-secret-of-the-benchmark",
  FANFARE_PUBLIC__TOPICS: `${EVERYONE},offers`,
  FANFARE_PUBLIC__ATTRIBUTES: "app_version,model,dark_mode",
  // All the phones call from one address.
  FANFARE_PUBLIC__PHONE_RATE: "100000000",
};
/** The store's calls that change a subscription or a user. */
const WRITES = /^fanfare_store_duration_seconds_count\{operation="change_\w+"\} (\d+)/gm;

/**
 * Only `user_token` differs from one call to the next, since an app fetches a new one when it starts.
 * @param {number} first The first user's number.
 * @param {number} count
 */
function installations(first, count) {
  const numbers = Array.from({ length: count }, (_, at) => first + at);
  return numbers.map((number) => ({
    secret: hash("sha256", `installation ${number}`),
    body: {
      channel: "fcm",
      token: token(number, "base64url"),
      user_token: userToken(`user-${number}`, SETTINGS.FANFARE_PUBLIC__SECRET),
      topics: [EVERYONE, "offers"],
      attributes: { app_version: "4.12.0", model: "Pixel 9", dark_mode: number % 2 === 0 },
      locale: "en-GB",
      timezone: "Europe/London",
    },
  }));
}

/** @param {Service} node */
async function countWrites(node) {
  const counts = `${await node.call("GET", "/metrics")}`.matchAll(WRITES);
  return [...counts].reduce((sum, [, count]) => sum + Number(count), 0);
}

/**
 * @param {Rig} rig
 * @param {StoreKind} kind
 * @param {Service} node A fresh process, so that all its writes are those of these requests.
 * @param {number} count
 */
async function measurePuts(rig, kind, node, count) {
  const warmUp = warmUpFor(count);
  await putEach(node, installations(0, warmUp));
  await rig.settle(kind);
  const measured = installations(warmUp, count);
  const servers = await rig.servers(kind);

  const meters = [cpuMeter([node]), cpuMeter(servers)];
  const began = performance.now();
  await putEach(node, measured);
  const accepted = (count * 1000) / (performance.now() - began);
  const [own, store] = meters.map((seconds) => (seconds() * 1e6) / count);
  return { cpu: own + store, store: servers.length ? store : NaN, accepted, writes: await countWrites(node) };
}

/**
 * @param {Rig} rig
 * @param {StoreKind} kind
 * @param {number} count
 */
function compareOn(rig, kind, count) {
  return rig.scope(async (stack) => {
    console.error(`  registering installations on ${kind}`);
    const settings = { ...SETTINGS, FANFARE_STORE: await rig.emptyStore(stack, kind) };
    const put = () => rig.withNode(settings, (node) => measurePuts(rig, kind, node, count));
    const first = await put();
    if (first.writes === 0) throw new Error("no write was counted for new installations, so none would be for any");

    // The writes of all rounds are added up, since a median would hide those of one round.
    let writes = 0;
    const putAgain = async () => {
      const cost = await put();
      writes += cost.writes;
      return cost;
    };
    const send = async () => {
      const { cpu, store, accepted } = await rig.withNode(settings, (node) => measureSendsOn(rig, kind, node, count));
      return { cpu, store, accepted, writes: NaN };
    };
    const [unchanged, sent] = await medians(rig.rounds, [putAgain, send]);
    return { first, unchanged: { ...unchanged, writes }, sent };
  });
}

/** @type {import("../main.js").Section} */
export async function phones(rig) {
  const count = rig.scaled(10_000);
  const rows = [];
  const targets = [];
  for (const kind of STORE_KINDS) {
    const { first, unchanged, sent } = await compareOn(rig, kind, count);
    const costs = { "A first PUT (run once)": first, "An unchanged PUT": unchanged, "A one-user send": sent };
    for (const [name, { cpu, store, accepted, writes }] of Object.entries(costs)) {
      rows.push([kind, name, cpu, store, accepted, writes]);
    }
    const what = `An installation's unchanged PUT on ${kind}`;
    targets.push(
      { measure: `${what}: CPU time against a one-user send`, value: unchanged.cpu / sent.cpu, most: 1, unit: "×" },
      { measure: `${what}: writes in all rounds`, value: unchanged.writes, most: 0, unit: "writes" },
    );
  }
  const heads = ["Store", "Request", "CPU µs for each", "Of which the server's", "A second", "Writes in all"];
  printTable(`${shown(count)} installations, from ${CALLERS} callers`, heads, rows);
  return targets;
}
