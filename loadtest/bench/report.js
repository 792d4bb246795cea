// Statistics, and the Markdown that goes to standard output.

import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism, cpus, release, totalmem } from "node:os";

/**
 * @typedef {object} Target
 * @property {string} measure
 * @property {number} value NaN if the run did not meet the measure's conditions.
 * @property {number} most
 * @property {string} unit
 */

/**
 * @param {number[]} values
 * @param {number} share
 */
export function quantile(values, share) {
  const [sorted, place] = [values.toSorted((a, b) => a - b), (values.length - 1) * share];
  const [below, above] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
  return below + (above - below) * (place % 1);
}

/**
 * Runs each in turn, round after round, so that a change in the machine's speed falls on all alike.
 * @template {Record<string, number>} Figures
 * @param {number} rounds
 * @param {(() => Promise<Figures>)[]} runs
 * @returns {Promise<Figures[]>} For each run, the median of each figure.
 */
export async function medians(rounds, runs) {
  /** @type {Figures[][]} */
  const results = runs.map(() => []);
  for (let round = 1; round <= rounds; round++) {
    console.error(`  round ${round} of ${rounds}`);
    for (const [index, run] of runs.entries()) results[index].push(await run());
  }
  return results.map((all) => {
    const middle = Object.keys(all[0]).map((name) => [name, quantile(all.map((figures) => figures[name]), 0.5)]);
    return Object.fromEntries(middle);
  });
}

/** @param {string | number} value */
export function shown(value) {
  if (typeof value === "string") return value;
  if (!Number.isFinite(value)) return "–";
  return value.toLocaleString("en", value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
}

/**
 * @param {string} title
 * @param {string[]} heads
 * @param {(string | number)[][]} rows
 */
export function printTable(title, heads, rows) {
  const rule = rows[0].map((cell) => (typeof cell === "number" ? "--:" : "---"));
  const lines = [heads, rule, ...rows].map((cells) => `| ${cells.map(shown).join(" | ")} |`);
  console.log(`### ${title}\n\n${lines.join("\n")}\n`);
}

/** @param {Target[]} targets */
export function printTargets(targets) {
  const rows = targets.map(({ measure, value, most, unit }) => {
    const verdict = Number.isFinite(value) ? (value <= most ? "met" : "missed") : "not measured";
    return [measure, `${shown(most)} ${unit}`, `${shown(value)} ${unit}`, verdict];
  });
  if (rows.length) printTable("Targets", ["Measure", "At most", "Measured", "Result"], rows);
}

/** @param {string} binary */
export function describeMachine(binary) {
  const programs = { Fanfare: binary, nginx: "nginx", h2load: "h2load", MongoDB: "mongod" };
  const versions = Object.entries(programs).map(([name, command]) => {
    const { stdout, stderr } = spawnSync(command, [name === "nginx" ? "-v" : "--version"], { encoding: "utf8" });
    return `${name} ${/\d+\.\d+\.\d+/.exec(`${stdout}${stderr}`)?.[0] ?? "absent"}`;
  });
  const { dependencies } = JSON.parse(readFileSync(new URL("package.json", import.meta.url), "utf8"));
  const peers = Object.entries(dependencies).map((named) => named.join(" "));
  const hardware = `${cpus()[0].model}, ${availableParallelism()} cores, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${hardware}, Linux ${release()}. ${[...versions, `Node ${process.versions.node}`, ...peers].join(", ")}.`;
}
