// Import and export on SQLite, while small broadcasts go on. Each runs once, since the large ones take long.

import { setTimeout as sleep } from "node:timers/promises";
import { broadcast, exportAll, importFile } from "../client.js";
import { printTable, quantile, shown } from "../report.js";
import { peakMebibytes } from "../usage.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {import("../../lib/stack.js").Service} Service
 */

const BYSTANDER = { channel: "fcm", token: "bystander", user: "bystander" };
const BETWEEN_SENDS_MS = 100;

/**
 * @param {Rig} rig
 * @param {Service} node It is stopped afterwards.
 * @param {() => Promise<void>} move
 */
async function besideBroadcasts(rig, node, move) {
  await node.call("POST", "/v1/subscriptions", BYSTANDER);
  /** @type {number[]} */
  const waits = [];
  let isMoving = true;
  let seconds = NaN;
  const keepSending = async () => {
    while (isMoving) {
      waits.push((await broadcast(node, { users: [BYSTANDER.user] }, 1)) * 1000);
      await sleep(BETWEEN_SENDS_MS);
    }
  };
  const began = performance.now();
  const moving = move().finally(() => ([isMoving, seconds] = [false, (performance.now() - began) / 1000]));
  await Promise.all([moving, keepSending()]);
  await rig.sink.confirm(waits.length);
  const memory = peakMebibytes(node);
  await node.stop();
  return { seconds, memory, wait: quantile(waits, 0.9) };
}

/**
 * @param {Rig} rig
 * @param {import("../audience.js").Audience} audience
 * @param {"ndjson" | "csv"} format
 */
function inAndOut(rig, audience, format) {
  console.error(`  ${shown(audience.size)} rows of ${format}`);
  return rig.scope(async (stack) => {
    const path = await rig.file(audience, format);
    const settings = { ...rig.toSink, FANFARE_STORE: `sqlite://${await stack.directory()}/fanfare.db` };
    const importer = await stack.service(settings);
    const Import = await besideBroadcasts(rig, importer, () => importFile(importer, path, format, audience.size));
    const exporter = await stack.service(settings);
    const Export = await besideBroadcasts(rig, exporter, () => exportAll(exporter, format, audience.size + 1));
    return { Import, Export };
  });
}

/** @type {import("../main.js").Section} */
export async function transfer(rig) {
  const [few, many] = [100_000, 1_000_000].map((size) => rig.audience("fcm", size));
  const rows = [];
  const targets = [];
  for (const format of /** @type {const} */ (["ndjson", "csv"])) {
    const small = await inAndOut(rig, few, format);
    const large = await inAndOut(rig, many, format);
    for (const way of /** @type {const} */ (["Import", "Export"])) {
      const name = `${way} of ${format.toUpperCase()}`;
      for (const [{ size }, { seconds, memory, wait }] of new Map([[few, small[way]], [many, large[way]]])) {
        rows.push([name, size, seconds, size / seconds, memory, wait]);
      }
      const rowsMoved = `${name}, ${shown(many.size)} rows`;
      const ratio = large[way].seconds / small[way].seconds;
      targets.push(
        { measure: `${rowsMoved}: time against ${shown(few.size)}`, value: ratio, most: 15, unit: "×" },
        { measure: `${rowsMoved}: peak memory`, value: large[way].memory, most: 100, unit: "MiB" },
      );
    }
  }
  const heads = ["Transfer", "Rows", "Seconds", "Rows a second", "Peak MiB", "One-user send meanwhile, p90 ms"];
  printTable("Import and export beside small broadcasts (run once)", heads, rows);
  return targets;
}
