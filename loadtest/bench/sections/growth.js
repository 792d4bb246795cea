// Whether costs stay flat as the audience and the store grow.

import { FEW, FEW_MEMBERS } from "../audience.js";
import { broadcast } from "../client.js";
import { medians, printTable, quantile, shown } from "../report.js";
import { COST_HEADS, costCells, measureFanfare } from "../senders.js";

const TOPIC_SENDS = 21;

/** @type {import("../main.js").Section} */
export async function scale(rig) {
  const audiences = [100_000, 1_000_000].map((size) => rig.audience("fcm", size));
  const costs = await medians(rig.rounds, audiences.map((audience) => () => measureFanfare(rig, audience)));
  const rows = costs.map((cost, index) => [audiences[index].size, ...costCells(cost)]);
  printTable("FCM, by the size of the audience", ["Recipients", ...COST_HEADS], rows);
  const [[few, many], [small, large]] = [audiences.map(({ size }) => shown(size)), costs];
  return [
    { measure: `Peak memory at ${many} recipients`, value: large.memory, most: 100, unit: "MiB" },
    { measure: `CPU time a message at ${many} against ${few}`, value: large.cpu / small.cpu, most: 1.3, unit: "×" },
  ];
}

/**
 * @param {import("../rig.js").Rig} rig
 * @param {import("../../lib/stack.js").Service} node
 */
async function timeTopic(rig, node) {
  const seconds = [];
  while (seconds.length < TOPIC_SENDS) seconds.push(await broadcast(node, { topics: [FEW] }, FEW_MEMBERS));
  await rig.sink.confirm(TOPIC_SENDS * FEW_MEMBERS);
  return { ms: quantile(seconds, 0.5) * 1000 };
}

/** @type {import("../main.js").Section} */
export async function topic(rig) {
  const audiences = [10_000, 1_000_000].map((size) => rig.audience("fcm", size));
  const [few, many] = audiences.map(({ size }) => shown(size));
  const rows = [];
  const targets = [];
  for (const kind of /** @type {const} */ (["SQLite", "MongoDB"])) {
    const [small, large] = await rig.scope(async (stack) => {
      const nodes = [];
      for (const audience of audiences) nodes.push(await rig.node(stack, kind, audience));
      return medians(rig.rounds, nodes.map((node) => () => timeTopic(rig, node)));
    });
    rows.push([kind, small.ms, large.ms]);
    const measure = `Time for a small topic among ${many} against ${few}, ${kind}`;
    targets.push({ measure, value: large.ms / small.ms, most: 2, unit: "×" });
  }
  printTable(`A topic of ${FEW_MEMBERS} members`, ["Store", `ms among ${few}`, `ms among ${many}`], rows);
  return targets;
}
