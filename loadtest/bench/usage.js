// What a process has used, by the kernel's account.

import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {import("../lib/stack.js").Program} Program */

const TICKS_A_SECOND = Number(execFileSync("getconf", ["CLK_TCK"], { encoding: "utf8" }));
const SAMPLE_MS = 1000;

/**
 * User and system time of all its threads, and of its children that have ended.
 * @param {Program} program
 */
function cpuSeconds({ child }) {
  const stat = readFileSync(`/proc/${child.pid}/stat`, "utf8");
  const afterName = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return afterName.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) / TICKS_A_SECOND;
}

/**
 * @param {Program[]} programs
 * @returns {() => number} Their CPU seconds since now.
 */
export function cpuMeter(programs) {
  const total = () => programs.reduce((sum, program) => sum + cpuSeconds(program), 0);
  const before = total();
  return () => total() - before;
}

/**
 * @param {Program} program
 * @returns {Map<string, number>} The CPU seconds of each living thread, to the nanosecond.
 */
function threadSeconds({ child }) {
  const threads = new Map();
  for (const id of readdirSync(`/proc/${child.pid}/task`)) {
    try {
      threads.set(id, parseInt(readFileSync(`/proc/${child.pid}/task/${id}/schedstat`, "utf8")) / 1e9);
    } catch (error) {
      const hasEnded = ["ENOENT", "ESRCH"].includes(`${/** @type {NodeJS.ErrnoException} */ (error).code}`);
      if (!hasEnded) throw error;
    }
  }
  if (!threads.size) throw new Error("this kernel has no schedstat in /proc");
  return threads;
}

/**
 * For a process so idle that ticks are too coarse. A thread's account goes when it ends, so they are sampled on the
 * way, and the ticks, less their rounding, are a floor for whatever came and went between two samples.
 * @param {Program} program
 * @param {number} windowMs
 */
export async function fineCpuSeconds(program, windowMs) {
  const before = threadSeconds(program);
  const coarse = cpuMeter([program]);
  const end = performance.now() + windowMs;
  const latest = new Map(before);
  while (performance.now() < end) {
    await sleep(Math.max(1, Math.min(SAMPLE_MS, end - performance.now())));
    for (const [id, seconds] of threadSeconds(program)) latest.set(id, seconds);
  }
  const fine = [...latest].reduce((sum, [id, seconds]) => sum + seconds - (before.get(id) ?? 0), 0);
  return Math.max(fine, coarse() - 2 / TICKS_A_SECOND);
}

/** @param {Pick<Program, "child">} program */
export function peakMebibytes({ child }) {
  return Number(/VmHWM:\s*(\d+) kB/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))?.[1]) / 1024;
}
