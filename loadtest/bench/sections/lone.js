// How long a one-user send with ?wait takes on a node that has nothing else to do.

import { setTimeout as sleep } from "node:timers/promises";
import { broadcast } from "../client.js";
import { printLeftOut, printTable, quantile, shown } from "../report.js";

/** @typedef {import("../rig.js").Rig} Rig */

const SENDS_A_ROUND = 50;
const FEWEST_SENDS = 5;
/** The first ones fetch a token and connect. */
const WARM_UPS = 3;

/**
 * The binaries take turns send by send. The gaps let a node fall idle, and are uneven so as to miss its timers' beat.
 * @param {Rig} rig
 * @param {import("../rig.js").StoreKind} kind
 * @param {number} count
 * @returns {Promise<number[][]>} Each binary's milliseconds.
 */
function sampleWaits(rig, kind, count) {
  const audience = rig.audience("fcm", 10_000);
  return rig.scope(async (stack) => {
    const nodes = [];
    for (const { path } of rig.binaries) nodes.push(await rig.node(stack, kind, audience, {}, path));
    const waits = nodes.map(() => /** @type {number[]} */ ([]));
    for (let number = 0; number < WARM_UPS + count; number++) {
      for (const [at, node] of nodes.entries()) {
        await sleep(20 + Math.random() * 40);
        waits[at].push((await broadcast(node, { users: [`user-${number % audience.size}`] }, 1)) * 1000);
      }
    }
    await rig.sink.confirm(waits.flat().length);
    await Promise.all(nodes.map((node) => node.stop()));
    return waits.map((all) => all.slice(WARM_UPS));
  });
}

/** @type {import("../main.js").Section} */
export async function lone(rig) {
  const count = rig.rounds * Math.max(FEWEST_SENDS, Math.round(SENDS_A_ROUND * rig.scale));
  const rows = [];
  const targets = [];
  for (const kind of /** @type {const} */ (["SQLite", "MongoDB"])) {
    const waits = await sampleWaits(rig, kind, count);
    rows.push(...waits.map((all, at) => [kind, rig.binaries[at].name, quantile(all, 0.5), quantile(all, 0.9)]));
    if (!rig.against) continue;
    const measure = `A lone one-user send with ?wait on ${kind}: median time against the earlier binary's`;
    targets.push({ measure, value: quantile(waits[0], 0.5) / quantile(waits[1], 0.5), most: 1, aim: 0.5, unit: "×" });
  }
  printTable(`A lone one-user send with ?wait, ${shown(count)} times`, ["Store", "Sender", "p50 ms", "p90 ms"], rows);
  if (!rig.against) printLeftOut("the lone send against an earlier binary", "--against");
  return targets;
}
