// Which faults befall the nodes and the store, and how often.

/**
 * @typedef {"kill" | "stop" | "freeze"} NodeBlowKind
 * @typedef {NodeBlowKind | "crash" | "restart" | "promotion" | "step-down" | "kill-primary"} BlowKind
 */

/** @type {BlowKind[]} All others befall the store. */
export const NODE_BLOWS = ["kill", "stop", "freeze"];

/** @type {Record<string, string[]>} The faults of each store, besides the kills. */
export const FAULTS = {
  sqlite: ["stop", "freeze"],
  postgres: ["stop", "freeze", "crash", "restart", "promotion"],
  mongodb: ["stop", "freeze", "step-down", "kill-primary"],
};

/** @type {Record<string, number>} The kills for each other fault. Those that take long to recover from are rarer. */
const KILLS_PER = { stop: 10, freeze: 10, crash: 10, restart: 25, promotion: 50, "step-down": 10, "kill-primary": 25 };

/**
 * Each fault is in it at least once.
 * @param {number} kills
 * @param {string[]} faults
 * @returns {BlowKind[]}
 */
export function planBlows(kills, faults) {
  const others = faults.flatMap((fault) => Array(Math.ceil(kills / KILLS_PER[fault])).fill(fault));
  return [...Array(kills).fill("kill"), ...others];
}
