// What the commonest work costs on SQLite, beside the binary that `--against` names.

import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { sendToEach } from "../callers.js";
import { importUsersTable } from "../client.js";
import { medians, printLeftOut, printTable, shown } from "../report.js";
import { cpuMeter, peakMebibytes } from "../usage.js";
import { plain, templated } from "./personal.js";

/** @typedef {import("../rig.js").Rig} Rig */

/** A table as a warehouse exports it, with a column of each type. @param {number} rows */
function* usersTable(rows) {
  let chunk = "user,first_name,zip,plan,ltv,visits,verified,last_purchase,app_version\n";
  for (let number = 0; number < rows; number++) {
    const zip = `${number % 100_000}`.padStart(5, "0");
    const time = new Date(Date.UTC(2025, 0, 1) + number * 1000).toISOString();
    const cells = [`Name ${number}`, zip, ["pro", "team"][number % 2], (number / 7).toFixed(2), number % 90];
    chunk += `user-${number},${cells},${number % 7 > 0},${time},2.${number % 20}.0\n`;
    if (chunk.length < 1 << 16) continue;
    yield chunk;
    chunk = "";
  }
  yield chunk;
}

/**
 * @param {Rig} rig
 * @param {string} binary
 */
function sendingCosts(rig, binary) {
  const audience = { ...rig.audience("fcm", 200_000), withAttributes: true };
  const sends = rig.scaled(10_000);
  return rig.scope(async (stack) => {
    const node = await rig.node(stack, "SQLite", audience, {}, binary);
    /** @param {number} count @param {() => Promise<unknown>} work */
    const cpuForEach = async (count, work) => {
      const cpuSeconds = cpuMeter([node]);
      await work();
      await rig.sink.confirm(count);
      return (cpuSeconds() * 1e6) / count;
    };
    return {
      "A plain broadcast, CPU µs a message": await cpuForEach(audience.size, () => plain(node, audience.size)),
      "With a filter and a template": await cpuForEach(audience.size, () => templated(node, audience.size)),
      "A one-user send, CPU µs": await cpuForEach(sends, () => sendToEach(node, 0, sends)),
    };
  });
}

/**
 * @param {Rig} rig
 * @param {string} binary
 * @param {string} path
 * @param {number} rows
 */
function importCosts(rig, binary, path, rows) {
  return rig.scope(async (stack) => {
    const node = await stack.service(rig.toSink, binary);
    const began = performance.now();
    await importUsersTable(node, path, rows);
    const seconds = (performance.now() - began) / 1000;
    return { [`A CSV of ${shown(rows)} users, seconds`]: seconds, "Its peak MiB": peakMebibytes(node) };
  });
}

/** @type {import("../main.js").Section} */
export async function earlier(rig) {
  if (!rig.against) {
    printLeftOut("the comparison with an earlier binary", "--against");
    return [];
  }
  const users = rig.scaled(1_000_000);
  const table = join(await rig.stack.directory(), "users.csv");
  await pipeline(usersTable(users), createWriteStream(table));
  const binaries = rig.binaries.map(({ path }) => path);
  const sending = await medians(rig.rounds, binaries.map((binary) => () => sendingCosts(rig, binary)));
  const importing = await medians(rig.rounds, binaries.map((binary) => () => importCosts(rig, binary, table, users)));
  /** @type {Record<string, number>} */
  const before = { ...sending[1], ...importing[1] };
  const now = Object.entries({ ...sending[0], ...importing[0] });
  const rows = now.map(([measure, figure]) => [measure, figure, before[measure], figure / before[measure]]);
  printTable("Beside the earlier binary", ["Measure", "Fanfare", "The earlier binary", "Ratio"], rows);
  return [];
}
