// Whether PostgreSQL's dead rows, tables and WAL level off under a steady load. It is part of the section `postgres`.

import { setTimeout as sleep } from "node:timers/promises";
import { Postgres } from "../../lib/postgres.js";
import { EVERYONE } from "../audience.js";
import { sendToEach } from "../callers.js";
import { broadcast, importFile } from "../client.js";
import { printTable, shown } from "../report.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {object} Sample
 * @property {number} seconds
 * @property {number} messages
 * @property {number} broadcasts
 * @property {number} deadRows
 * @property {number} tableMebibytes
 * @property {number} walMebibytes
 * @property {number} walWrittenMebibytes
 */

const DATABASE = "fanfare";
/** With these, what takes hours on a server with its defaults happens several times a minute. */
const SERVER_SETTINGS = ["autovacuum_naptime=2s", "checkpoint_timeout=30s", "min_wal_size=32MB", "max_wal_size=48MB"];
const RETENTION = "5s";
/** A step takes a second, unless the node falls behind. */
const STEPS = 90;
const STEPS_PER_BROADCAST = 5;
const SENDS_A_STEP = 400;
/** The table has a row for each part of the run. It must divide into thirds. */
const PARTS = 9;
/** Steady growth from nothing would give 1.67. */
const MOST_GROWTH = 1.25;

const SAMPLE = `SELECT json_build_object(
  'broadcasts', (SELECT count(*) FROM fanfare.broadcasts),
  'deadRows', (SELECT sum(n_dead_tup) FROM pg_stat_all_tables WHERE schemaname IN ('fanfare', 'pg_toast')),
  'tableMebibytes', (SELECT sum(pg_total_relation_size(relid)) / 2 ^ 20 FROM pg_stat_user_tables),
  'walMebibytes', (SELECT sum(size) / 2 ^ 20 FROM pg_ls_waldir()),
  'walWrittenMebibytes', (SELECT wal_bytes / 2 ^ 20 FROM pg_stat_wal))`;

/**
 * @param {Rig} rig
 * @param {Postgres} server
 * @param {import("../../lib/stack.js").Service} node
 * @param {number} steps
 */
async function sampleUnderLoad(rig, server, node, steps) {
  const audience = rig.audience("fcm", 10_000);
  await importFile(node, await rig.file(audience), "ndjson", audience.size);
  const sends = Math.min(SENDS_A_STEP, audience.size);
  const began = performance.now();
  /** @type {Sample[]} */
  const samples = [];
  let messages = 0;
  for (let step = 1; step <= steps; step++) {
    await sendToEach(node, 0, sends);
    messages += sends;
    if (step % STEPS_PER_BROADCAST === 0) {
      await broadcast(node, { topics: [EVERYONE] }, audience.size);
      messages += audience.size;
    }
    await sleep(Math.max(0, began + step * 1000 - performance.now()));
    const sizes = JSON.parse(await server.query(SAMPLE, DATABASE));
    samples.push({ ...sizes, seconds: Math.round((performance.now() - began) / 1000), messages });
  }
  await rig.sink.confirm(messages);
  return samples;
}

/**
 * @param {Sample[]} samples
 * @param {number} count
 */
function split(samples, count) {
  const length = samples.length / count;
  return Array.from({ length: count }, (_, at) => samples.slice(at * length, (at + 1) * length));
}

/** @param {Sample[]} samples */
function printSamples(samples) {
  /** @type {[string, keyof Sample][]} */
  const columns = [
    ["Seconds", "seconds"],
    ["Messages so far", "messages"],
    ["WAL written so far, MiB", "walWrittenMebibytes"],
    ["Broadcasts kept", "broadcasts"],
    ["Dead rows", "deadRows"],
    ["Tables and indexes, MiB", "tableMebibytes"],
    ["WAL on disk, MiB", "walMebibytes"],
  ];
  /** @param {Sample[]} part */
  const peaks = (part) => columns.map(([, name]) => Math.max(...part.map((sample) => sample[name])));
  printTable(
    `PostgreSQL under a steady load, with \`retention = ${RETENTION}\` (the peaks of each period, run once)`,
    columns.map(([head]) => head),
    split(samples, PARTS).map(peaks),
  );
}

/**
 * The first third is left out, since the store is still filling then.
 * @param {Sample[]} samples
 * @param {string} what
 * @param {keyof Sample} name
 * @returns {import("../report.js").Target}
 */
function growth(samples, what, name) {
  const sums = split(samples, 3).map((third) => third.reduce((sum, sample) => sum + sample[name], 0));
  const measure = `${what} in the last third of ${shown(samples.length)} s of load, against the middle third`;
  return { measure, value: sums[2] / sums[1], most: MOST_GROWTH, unit: "×" };
}

/** @type {import("../main.js").Section} */
export async function steadyLoad(rig) {
  const steps = PARTS * Math.ceil((STEPS * rig.scale) / PARTS);
  console.error(`  a steady load for ${steps} s`);
  const samples = await rig.scope(async (stack) => {
    const server = await Postgres.start(stack, SERVER_SETTINGS);
    const settings = { FANFARE_STORE: await server.createDatabase(DATABASE), FANFARE_RETENTION: RETENTION };
    return rig.withNode(settings, (node) => sampleUnderLoad(rig, server, node, steps));
  });
  printSamples(samples);
  return [
    growth(samples, "Dead rows", "deadRows"),
    growth(samples, "The size of the tables", "tableMebibytes"),
    growth(samples, "WAL on disk", "walMebibytes"),
  ];
}
