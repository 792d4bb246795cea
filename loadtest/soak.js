// Keeps broadcasts and one-user sends going while nodes, the store and the providers fail, then holds the ledger
// against what the sandbox received. loadtest/README.md gives the method, and what fails the run.

import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Stack } from "./lib/stack.js";
import { Cluster } from "./soak/cluster.js";
import { checkFigures } from "./soak/figures.js";
import { FAULTS, planBlows } from "./soak/plan.js";
import { Random } from "./soak/random.js";
import { Report } from "./soak/report.js";
import { Traffic } from "./soak/traffic.js";
import { SERVICES, Weather } from "./soak/weather.js";

/** @typedef {import("./soak/cluster.js").Blow} Blow */

const USAGE = "usage: soak.js [--seed N] [--kills N] [--store sqlite|postgres|mongodb] [--faults FAULT,…] [--broadcasts N]";
/** Enough to go on through an outage. Many more, all waiting and being read, would keep a slow store from recovering. */
const ONE_USER_SENDS_AT_ONCE = 32;
/** Longer than a freeze, since a node that thaws may still make calls for a broadcast that others have finished. */
const AUDIT_DELAY_MS = 5000;

function readOptions() {
  const { values } = parseArgs({
    options: {
      seed: { type: "string", default: `${randomInt(1e6)}` },
      kills: { type: "string", default: "100" },
      store: { type: "string", default: "sqlite" },
      faults: { type: "string" },
      broadcasts: { type: "string", default: "4" },
    },
  });
  if (!/^\d+$/.test(values.seed)) throw new Error("--seed takes a whole number");
  if (!/^[1-9]\d*$/.test(values.kills)) throw new Error("--kills takes a whole number from 1");
  if (!/^[1-8]$/.test(values.broadcasts)) throw new Error("--broadcasts takes a whole number from 1 to 8");
  if (!Object.hasOwn(FAULTS, values.store)) throw new Error("--store takes sqlite, postgres or mongodb");
  const possible = FAULTS[values.store];
  const faults = values.faults?.split(",") ?? possible;
  if (!faults.every((fault) => possible.includes(fault))) {
    throw new Error(`on ${values.store}, --faults takes some of ${possible.join()}`);
  }
  return {
    seed: Number(values.seed),
    kills: Number(values.kills),
    store: values.store,
    faults,
    broadcasts: Number(values.broadcasts),
  };
}

/**
 * @param {Cluster} cluster
 * @param {import("./soak/plan.js").BlowKind[]} plan
 * @param {Random} random
 */
async function strikeAll(cluster, plan, random) {
  /** @type {Blow[]} */
  const blows = [];
  for (const kind of random.shuffled(plan)) {
    await sleep(random.between(400, 1400));
    blows.push(await cluster.strike(kind, random));
    if (blows.length % 10 === 0) console.error(`${blows.length} of ${plan.length}, at ${Math.round(process.uptime())} s`);
  }
  return blows;
}

/**
 * Each broadcast's calls are read soon after its end, since the sandbox keeps only the latest. They are never deleted,
 * which would drop any that came between the reading and the deleting.
 * @param {Traffic} traffic
 * @param {Report} report
 * @param {import("./soak/traffic.js").Sent | undefined} sent Nothing if it was not accepted.
 */
async function auditSoon(traffic, report, sent) {
  if (!sent) return;
  await sleep(AUDIT_DELAY_MS);
  const deliveries = await traffic.cluster.list(`/v1/broadcasts/${sent.view.id}/deliveries?`);
  report.add(sent, deliveries, await traffic.sandbox.call("GET", `/calls?broadcast=${sent.view.id}`));
}

/**
 * @param {Traffic} traffic
 * @param {Report} report
 * @param {AbortSignal} calm
 */
async function keepBroadcasting(traffic, report, calm) {
  const audits = [];
  while (!calm.aborted) {
    const audit = auditSoon(traffic, report, await traffic.broadcast());
    // It is thrown below, where the stack is closed.
    audit.catch(() => {});
    audits.push(audit);
  }
  await Promise.all(audits);
}

/**
 * In small bursts, so that some share a write. None waits for the last, or a kill would find them all still waiting
 * out the lease of the kill before.
 * @param {Traffic} traffic
 * @param {Report} report
 * @param {Random} random
 * @param {AbortSignal} calm
 */
async function keepSendingToUsers(traffic, report, random, calm) {
  const audits = [];
  let open = 0;
  while (!calm.aborted) {
    for (let burst = random.between(1, 3); burst > 0 && open < ONE_USER_SENDS_AT_ONCE; burst--) {
      open++;
      const ended = traffic.sendToUser(random).finally(() => open--);
      const audit = ended.then((sent) => auditSoon(traffic, report, sent));
      audit.catch(() => {});
      audits.push(audit);
    }
    await sleep(random.between(100, 400));
  }
  await Promise.all(audits);
}

/**
 * @param {Stack} stack
 * @param {ReturnType<typeof readOptions>} options
 */
async function soak(stack, { seed, kills, store, faults, broadcasts }) {
  console.log(`Soak with --seed ${seed} --kills ${kills} --store ${store} --faults ${faults.join()} --broadcasts ${broadcasts}`);
  const sandbox = await stack.sandbox();
  const cluster = await Cluster.start(stack, sandbox.settings, store);
  const traffic = new Traffic(cluster, sandbox);
  const weather = new Weather(sandbox);
  const report = new Report();
  await Promise.all([traffic.prepare(), weather.prepare()]);

  const calm = new AbortController();
  const [blows] = await Promise.all([
    strikeAll(cluster, planBlows(kills, faults), new Random(seed, "blows")).finally(() => calm.abort()),
    weather.play(new Random(seed, "weather"), calm.signal),
    ...Array.from({ length: broadcasts }, () => keepBroadcasting(traffic, report, calm.signal)),
    keepSendingToUsers(traffic, report, new Random(seed, "users"), calm.signal),
  ]);

  const counts = await sandbox.call("GET", "/counts");
  const strays = SERVICES.reduce((sum, service) => sum + counts[service].calls, 0) - report.calls;
  if (strays) report.miscounts.push(`${strays} calls came long after their broadcast's end, or belong to none`);
  const deactivated = await traffic.countDeactivated();
  if (deactivated) report.lost.push(`${deactivated} good subscriptions are no longer active`);
  const figures = await checkFigures(traffic);
  report.miscounts.push(...figures.miscounts);
  report.purged = figures.purged;
  return report.print(blows, weather.spells);
}

let options, stack;
try {
  [options, stack] = [readOptions(), new Stack()];
} catch (error) {
  console.error(`${/** @type {Error} */ (error).message}\n${USAGE}`);
  process.exit(2);
}

const interrupted = new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
const exitCode = await Promise.race([soak(stack, options), interrupted.then(() => 1)]).catch(console.error);
// After an error, a loop that is still running may start a node while the others are being ended.
stack.start = () => new Promise(() => {});
await stack.close();
process.exit(exitCode ?? 1);
