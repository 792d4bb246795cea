// What a process has used, by the kernel's account.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";

/** @typedef {import("../lib/stack.js").Program} Program */

const TICKS_A_SECOND = Number(execFileSync("getconf", ["CLK_TCK"], { encoding: "utf8" }));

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

/** @param {Program} program */
export function peakMebibytes({ child }) {
  return Number(/VmHWM:\s*(\d+) kB/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))?.[1]) / 1024;
}
