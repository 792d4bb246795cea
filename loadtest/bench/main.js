// The benchmark: Markdown on standard output, progress on standard error. loadtest/README.md gives the method.

import { accessSync, constants } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { Stack } from "../lib/stack.js";
import { describeMachine, printTable, printTargets } from "./report.js";
import { Rig } from "./rig.js";
import { bounds } from "./sections/bounds.js";
import { apns, fcm, webpush } from "./sections/channels.js";
import { copy } from "./sections/copy.js";
import { earlier } from "./sections/earlier.js";
import { receipts, tracked, webhooks } from "./sections/engagement.js";
import { bulk, everyday } from "./sections/everyday.js";
import { fairness } from "./sections/fairness.js";
import { scale, topic } from "./sections/growth.js";
import { idle } from "./sections/idle.js";
import { latency } from "./sections/latency.js";
import { lone } from "./sections/lone.js";
import { mongodb } from "./sections/mongodb.js";
import { personal } from "./sections/personal.js";
import { phones } from "./sections/phones.js";
import { postgres } from "./sections/postgres.js";
import { caps, history } from "./sections/readers.js";
import { sends } from "./sections/sends.js";
import { transfer } from "./sections/transfer.js";

/** @typedef {(rig: Rig) => Promise<import("./report.js").Target[]>} Section It prints its own table. */

/** @type {Record<string, Section>} Those that start a store's server come last, so that it disturbs no other. */
const SECTIONS = {
  fcm, webpush, apns, latency, scale, fairness, transfer, bounds, earlier, idle, lone, sends, personal, caps, history,
  tracked, receipts, webhooks, mongodb, topic, copy, postgres, phones, bulk, everyday,
};
/** @type {Map<string, import("./rig.js").StoreKind>} */
const STORES = new Map([["sqlite", "SQLite"], ["postgres", "PostgreSQL"], ["mongodb", "MongoDB"]]);
const USAGE = `usage: main.js [--only SECTION,…] [--rounds N] [--scale FRACTION] [--against EARLIER_BINARY]
               [--everyday-store sqlite|postgres|mongodb]
sections: ${Object.keys(SECTIONS).join(", ")}`;

function readOptions() {
  const { values } = parseArgs({
    options: {
      only: { type: "string", default: Object.keys(SECTIONS).join() },
      rounds: { type: "string", default: "3" },
      scale: { type: "string", default: "1" },
      against: { type: "string" },
      "everyday-store": { type: "string", default: "sqlite" },
    },
  });
  const names = values.only.split(",");
  const rounds = Number(values.rounds);
  const scale = Number(values.scale);
  const unknown = names.find((name) => !Object.hasOwn(SECTIONS, name));
  if (unknown !== undefined) throw new Error(`there is no section "${unknown}"`);
  if (!Number.isInteger(rounds) || rounds < 1) throw new Error("--rounds takes a whole number from 1");
  if (!(scale > 0 && scale <= 1)) throw new Error("--scale takes a fraction above 0, up to 1");
  const against = values.against && resolve(values.against);
  if (against) accessSync(against, constants.X_OK);
  const everydayStore = STORES.get(values["everyday-store"]);
  if (!everydayStore) throw new Error("--everyday-store takes sqlite, postgres or mongodb");
  return { names, rounds, scale, against, everydayStore };
}

/**
 * @param {Rig} rig
 * @param {string[]} names
 */
async function run(rig, names) {
  const reduced = rig.scale < 1 ? ` Sizes are cut to ${rig.scale} of those that the targets are for.` : "";
  console.log(`${describeMachine(rig.stack.binary)} Rounds for each median: ${rig.rounds}.${reduced}\n`);
  const targets = [];
  for (const name of names) {
    console.error(`${name}, at ${Math.round(process.uptime())} s`);
    targets.push(...(await SECTIONS[name](rig)));
  }
  console.error(`done, at ${Math.round(process.uptime())} s`);
  if (rig.imports.length) {
    printTable("Filling the stores above (run once)", ["Store", "Channels", "Rows", "Rows a second"], rig.imports);
  }
  printTargets(targets);
}

let options, stack;
try {
  [options, stack] = [readOptions(), new Stack()];
} catch (error) {
  console.error(`${/** @type {Error} */ (error).message}\n${USAGE}`);
  process.exit(2);
}

const interrupted = new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
let isComplete;
try {
  const rig = await Rig.start(stack, options);
  const ends = [run(rig, options.names).then(() => true), interrupted.then(() => false)];
  isComplete = await Promise.race(ends).finally(() => rig.closeScopes());
} finally {
  await stack.close();
}
if (!isComplete) process.exit(1);
