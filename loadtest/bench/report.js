// Statistics, and the Markdown that goes to standard output.

import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism, cpus, release, totalmem } from "node:os";

/**
 * @typedef {object} Target
 * @property {string} measure
 * @property {number} value NaN if the run did not meet the measure's conditions.
 * @property {number} most
 * @property {number} [aim] Beyond the target.
 * @property {string} unit
 */

/**
 * @param {number[]} values
 * @param {number} share
 */
export function quantile(values, share) {
  const sorted = values.toSorted((a, b) => a - b);
  const place = (values.length - 1) * share;
  const below = sorted[Math.floor(place)];
  const above = sorted[Math.ceil(place)];
  return below + (above - below) * (place % 1);
}

/**
 * Runs each in turn, round after round, so that a change in the machine's speed falls on all alike. Every other
 * round goes backwards, so that none always follows the same one.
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
    const order = round % 2 ? [...runs.entries()] : [...runs.entries()].reverse();
    for (const [index, run] of order) results[index].push(await run());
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

/**
 * @param {string} what
 * @param {string} needs
 */
export function printLeftOut(what, needs) {
  console.log(`Left out: ${what}, which needs \`${needs}\`.\n`);
}

/** @param {Target} target */
function verdict({ value, most, aim }) {
  if (!Number.isFinite(value)) return "not measured";
  if (value > most) return "missed";
  return aim !== undefined && value <= aim ? "met, and the aim" : "met";
}

/** @param {Target[]} targets */
export function printTargets(targets) {
  const rows = targets.map((target) => {
    const { measure, value, most, aim, unit } = target;
    const figures = [value, most, aim].map((figure) => (figure === undefined ? "" : `${shown(figure)} ${unit}`));
    return [measure, ...figures, verdict(target)];
  });
  if (rows.length) printTable("Targets", ["Measure", "Measured", "At most", "Aim", "Result"], rows);
}

/** @param {string} binary */
export function describeMachine(binary) {
  const postgres = `${process.env.FANFARE_TEST_POSTGRES_BIN}/postgres`;
  const programs = { Fanfare: binary, nginx: "nginx", h2load: "h2load", PostgreSQL: postgres, MongoDB: "mongod" };
  const versions = Object.entries(programs).map(([name, command]) => {
    const { stdout, stderr } = spawnSync(command, [name === "nginx" ? "-v" : "--version"], { encoding: "utf8" });
    return `${name} ${/\d+(\.\d+)+/.exec(`${stdout}${stderr}`)?.[0] ?? "absent"}`;
  });
  const { dependencies } = JSON.parse(readFileSync(new URL("package.json", import.meta.url), "utf8"));
  const peers = Object.entries(dependencies).map((named) => named.join(" "));
  const hardware = `${cpus()[0].model}, ${availableParallelism()} cores, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${hardware}, Linux ${release()}. ${[...versions, `Node ${process.versions.node}`, ...peers].join(", ")}.`;
}
