// Keeps broadcasts going while nodes, the store and the providers fail, then holds the ledger against what the
// sandbox received. It fails if a recipient was lost or a count is wrong. loadtest/README.md gives the method.

import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Stack } from "./lib/stack.js";
import { Cluster } from "./soak/cluster.js";
import { Random } from "./soak/random.js";
import { Report } from "./soak/report.js";
import { Traffic } from "./soak/traffic.js";
import { SERVICES, Weather } from "./soak/weather.js";

/** @typedef {import("./soak/cluster.js").Blow} Blow */

const USAGE = "usage: soak.js [--seed N] [--kills N] [--store sqlite|mongodb]";
const BROADCASTS_AT_ONCE = 4;
const KILLS_PER_OTHER_BLOW = 10;
/** Longer than a freeze, since a node that thaws may still make calls for a broadcast that others have finished. */
const AUDIT_DELAY_MS = 5000;

function readOptions() {
  const { values } = parseArgs({
    options: {
      seed: { type: "string", default: `${randomInt(1e6)}` },
      kills: { type: "string", default: "100" },
      store: { type: "string", default: "sqlite" },
    },
  });
  if (!/^\d+$/.test(values.seed)) throw new Error("--seed takes a whole number");
  if (!/^[1-9]\d*$/.test(values.kills)) throw new Error("--kills takes a whole number from 1");
  if (!["sqlite", "mongodb"].includes(values.store)) throw new Error("--store takes sqlite or mongodb");
  return { seed: Number(values.seed), kills: Number(values.kills), store: values.store };
}

/**
 * @param {Cluster} cluster
 * @param {number} kills
 * @param {Random} random
 */
async function strikeAll(cluster, kills, random) {
  const others = cluster.mongod ? ["stop", "freeze", "store"] : ["stop", "freeze"];
  const plan = [...Array(kills).fill("kill"), ...Array(Math.ceil(kills / KILLS_PER_OTHER_BLOW)).fill(others).flat()];
  /** @type {Blow[]} */
  const blows = [];
  for (const kind of random.shuffled(plan)) {
    await sleep(random.between(400, 1400));
    if (blows.push(await cluster.strike(kind, random)) % 10 === 0) console.error(`${blows.length} of ${plan.length}`);
  }
  return blows;
}

/**
 * Each broadcast's calls are read soon after its end, since the sandbox keeps only the latest. They are never deleted,
 * which would drop any that came between the reading and the deleting.
 * @param {Traffic} traffic
 * @param {Report} report
 * @param {AbortSignal} calm
 */
async function keepSending(traffic, report, calm) {
  let audits = Promise.resolve();
  while (!calm.aborted) {
    const sent = await traffic.broadcast();
    const [{ id }, settled] = [sent.view, sleep(AUDIT_DELAY_MS)];
    audits = audits.then(async () => {
      await settled;
      const deliveries = await traffic.cluster.list(`/v1/broadcasts/${id}/deliveries?`);
      report.add(sent, deliveries, await traffic.sandbox.call("GET", `/calls?broadcast=${id}`));
    });
    // It is thrown below, where the stack is closed.
    audits.catch(() => {});
  }
  await audits;
}

/**
 * @param {Stack} stack
 * @param {ReturnType<typeof readOptions>} options
 */
async function soak(stack, { seed, kills, store }) {
  console.log(`Soak with --seed ${seed} --kills ${kills} --store ${store}`);
  const sandbox = await stack.sandbox();
  const cluster = await Cluster.start(stack, sandbox.settings, store);
  const [traffic, weather, report] = [new Traffic(cluster, sandbox), new Weather(sandbox), new Report()];
  await Promise.all([traffic.prepare(), weather.prepare()]);

  const calm = new AbortController();
  const [blows] = await Promise.all([
    strikeAll(cluster, kills, new Random(seed, "blows")).finally(() => calm.abort()),
    weather.play(new Random(seed, "weather"), calm.signal),
    ...Array.from({ length: BROADCASTS_AT_ONCE }, () => keepSending(traffic, report, calm.signal)),
  ]);

  const counts = await sandbox.call("GET", "/counts");
  const strays = SERVICES.reduce((sum, service) => sum + counts[service].calls, 0) - report.calls;
  if (strays) report.miscounts.push(`${strays} calls came long after their broadcast's end, or belong to none`);
  const deactivated = await traffic.countDeactivated();
  if (deactivated) report.lost.push(`${deactivated} good subscriptions are no longer active`);
  report.print(blows, weather.spells);
  return report.lost.length + report.miscounts.length === 0;
}

let options, stack;
try {
  [options, stack] = [readOptions(), new Stack()];
} catch (error) {
  console.error(`${/** @type {Error} */ (error).message}\n${USAGE}`);
  process.exit(2);
}

const interrupted = new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
const passed = await Promise.race([soak(stack, options), interrupted.then(() => false)]).catch(console.error);
// After an error, a loop that is still running may start a node while the others are being ended.
stack.start = () => new Promise(() => {});
await stack.close();
process.exit(passed ? 0 : 1);
