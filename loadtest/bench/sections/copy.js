// `fanfare copy-store`, from SQLite to MongoDB and back.

import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { printTable, shown } from "../report.js";
import { peakMebibytes } from "../usage.js";

const SAMPLE_MS = 20;
const DEADLINE_MS = 900_000;

/** @param {string} binary @param {string} from @param {string} to */
async function copyOnce(binary, from, to) {
  const began = performance.now();
  const child = spawn(binary, ["copy-store", from, to], { stdio: ["ignore", "ignore", "inherit"], timeout: DEADLINE_MS });
  let peak = 0;
  // The kernel forgets a process's peak when it ends.
  while (child.exitCode === null && child.signalCode === null) {
    peak = peakMebibytes({ child }) || peak;
    await sleep(SAMPLE_MS);
  }
  if (child.exitCode !== 0) throw new Error("copy-store failed");
  return { seconds: (performance.now() - began) / 1000, peak };
}

/** @type {import("../main.js").Section} */
export function copy(rig) {
  const audience = rig.audience("fcm", 1_000_000);
  return rig.scope(async (stack) => {
    const [file, { url }] = [await rig.store(stack, "SQLite", audience, stack.binary), await stack.mongod()];
    const there = await copyOnce(stack.binary, file, url);
    const back = await copyOnce(stack.binary, url, `sqlite://${await stack.directory()}/fanfare.db`);
    printTable(`Copying a store of ${shown(audience.size)} subscriptions (run once)`, ["Way", "Seconds", "Peak MiB"], [
      ["SQLite to MongoDB", there.seconds, there.peak],
      ["MongoDB to SQLite", back.seconds, back.peak],
    ]);
    return [{ measure: "Memory to copy a store", value: Math.max(there.peak, back.peak), most: 100, unit: "MiB" }];
  });
}
