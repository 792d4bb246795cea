// How the benchmark drives a peer, so that only its sending is measured. It takes the arguments
// SUBSCRIPTIONS.ndjson CA.pem PAYLOAD_FILE CONCURRENCY, loads them and prints `ready`. For each line on standard
// input it sends to all and prints `sent N`. It stays until that closes, so that its cost can be read.

import { createReadStream, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const [subscriptionsFile, caFile, payloadFile, level] = process.argv.slice(-4);

export const ca = readFileSync(caFile);
export const payload = readFileSync(payloadFile, "utf8");
export const concurrency = Number(level);

/**
 * @template T
 * @param {(subscription: any) => T} keep The part that the peer needs.
 * @returns {Promise<T[]>}
 */
export async function load(keep) {
  const kept = [];
  for await (const line of createInterface({ input: createReadStream(subscriptionsFile) })) {
    kept.push(keep(JSON.parse(line)));
  }
  return kept;
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Promise<number>} send Answers how many were accepted.
 */
export async function sendAll(items, send) {
  const queue = items.values();
  const work = async () => {
    let accepted = 0;
    for (const item of queue) accepted += await send(item);
    return accepted;
  };
  const counts = await Promise.all(Array.from({ length: concurrency }, work));
  return counts.reduce((sum, count) => sum + count);
}

/** @param {() => Promise<number>} send */
export async function perform(send) {
  const input = createInterface({ input: process.stdin }).on("close", () => process.exit());
  console.log("ready");
  input.on("line", async () => console.log(`sent ${await send()}`));
}
