// The FCM broadcast on a standalone MongoDB, by one node and by two.

import { EVERYONE } from "../audience.js";
import { broadcast } from "../client.js";
import { medians, printTable, shown } from "../report.js";
import { COST_HEADS, costCells, measure } from "../senders.js";
import { cpuMeter } from "../usage.js";

const NODE_COUNTS = [1, 2];

/** @type {import("../main.js").Section} */
export async function mongodb(rig) {
  const audience = rig.audience("fcm", 200_000);
  const { size } = audience;
  /** @param {number} count */
  const run = (count) =>
    rig.scope(async (stack) => {
      const nodes = [await rig.node(stack, "MongoDB", audience)];
      while (nodes.length < count) nodes.push(await rig.node(stack, "MongoDB", audience));
      const storeCpu = cpuMeter([await rig.mongod()]);
      const cost = await measure(rig, nodes, size, () => broadcast(nodes[0], { topics: [EVERYONE] }, size));
      const store = (storeCpu() * 1e6) / size;
      // A node that is killed stays on record for a while, and would be left a share of the next round's work.
      await Promise.all(nodes.map((node) => node.stop()));
      return { ...cost, store };
    });
  const costs = await medians(rig.rounds, NODE_COUNTS.map((count) => () => run(count)));
  printTable(
    `FCM on MongoDB, ${shown(size)} recipients (CPU of all nodes, memory of the largest)`,
    ["Nodes", ...COST_HEADS, "mongod's CPU µs a message"],
    costs.map((cost, index) => [NODE_COUNTS[index], ...costCells(cost), cost.store]),
  );
  return [];
}
