// What a process has used, by the kernel's account.

import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {import("../lib/stack.js").Program} Program */

const TICKS_A_SECOND = Number(execFileSync("getconf", ["CLK_TCK"], { encoding: "utf8" }));
const SAMPLE_MS = 1000;

/** @param {unknown} error From reading a file of a process or a thread in /proc. */
function hasEnded(error) {
  return ["ENOENT", "ESRCH"].includes(`${/** @type {NodeJS.ErrnoException} */ (error).code}`);
}

/**
 * Each number of ticks is user and system time together.
 * @param {string | number | undefined} pid
 */
function readStat(pid) {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  const afterName = stat.slice(stat.lastIndexOf(")") + 2).split(" ").map(Number);
  return {
    parent: afterName[1],
    ownTicks: afterName[11] + afterName[12],
    endedChildrenTicks: afterName[13] + afterName[14],
  };
}

/** @param {number | undefined} parent */
function livingChildrenTicks(parent) {
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  let ticks = 0;
  for (const pid of pids) {
    try {
      const stat = readStat(pid);
      if (stat.parent === parent) ticks += stat.ownTicks + stat.endedChildrenTicks;
    } catch (error) {
      if (!hasEnded(error)) throw error;
    }
  }
  return ticks;
}

/**
 * The time of all its threads, and of its children, living or ended. PostgreSQL does all its work in children.
 * @param {Program} program
 */
function cpuSeconds({ child }) {
  for (;;) {
    const before = readStat(child.pid);
    const living = livingChildrenTicks(child.pid);
    const after = readStat(child.pid);
    // A child that has ended in between may have been counted twice.
    if (after.endedChildrenTicks !== before.endedChildrenTicks) continue;
    return (after.ownTicks + after.endedChildrenTicks + living) / TICKS_A_SECOND;
  }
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
      if (!hasEnded(error)) throw error;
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
