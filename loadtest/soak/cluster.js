// The nodes and their store, what can befall them, and a caller that keeps trying through it.

import { setTimeout as sleep } from "node:timers/promises";
import { ReplicaSet } from "./replica-set.js";

/**
 * @typedef {import("../lib/stack.js").Service} Service
 * @typedef {"kill" | "stop" | "freeze" | "store" | "stepDown"} BlowKind
 * @typedef {{ kind: BlowKind, from: number, until: number }} Blow Calls that it caught were sent by `until`.
 */

/** Longer on MongoDB, where three nodes on a busy machine would take over batches whose owner is only slow. */
const LEASE_MS = { sqlite: 1000, mongodb: 3000 };
export const TIMEOUT_MS = 3000;
export const PATIENCE_MS = 90_000;
/** More than the slow recipients alone would account for. */
const BUSY_CALLS = 20;

/** Short waits keep the soak short, and with so many attempts no fault here excuses giving anybody up. */
const SETTINGS = {
  FANFARE_SEND__TIMEOUT: `${TIMEOUT_MS}ms`,
  FANFARE_SEND__CONCURRENCY: "60",
  FANFARE_RETRY__INITIAL: "200ms",
  FANFARE_RETRY__MAX: "1s",
  FANFARE_RETRY__ATTEMPTS: "1000",
  FANFARE_BREAKER__OPEN_FOR: "500ms",
  FANFARE_FCM__RAMP: "0s",
};

/** @param {Service} node */
async function callsInFlight(node) {
  const gauges = `${await node.call("GET", "/metrics")}`.matchAll(/^broadcast_inflight_messages\S* (\d+)/gm);
  return [...gauges].reduce((sum, [, value]) => sum + Number(value), 0);
}

export class Cluster {
  /** @type {Service[]} */
  nodes = [];
  #turn = 0;

  /**
   * @param {import("../lib/stack.js").Stack} stack
   * @param {Record<string, string>} settings
   * @param {string} store
   */
  static async start(stack, settings, store) {
    const replicaSet = store === "mongodb" ? await ReplicaSet.start(stack) : undefined;
    const url = replicaSet?.url ?? `sqlite://${await stack.directory()}/fanfare.db`;
    const cluster = new Cluster(stack, { ...settings, ...SETTINGS, FANFARE_STORE: url }, replicaSet);
    while (cluster.nodes.length < (replicaSet ? 3 : 1)) cluster.nodes.push(await stack.service(cluster.settings));
    return cluster;
  }

  /**
   * @param {import("../lib/stack.js").Stack} stack
   * @param {Record<string, string>} settings
   * @param {ReplicaSet} [replicaSet]
   */
  constructor(stack, settings, replicaSet) {
    this.stack = stack;
    this.replicaSet = replicaSet;
    this.failoverEndsAt = 0;
    this.leaseMs = replicaSet ? LEASE_MS.mongodb : LEASE_MS.sqlite;
    this.settings = { ...settings, FANFARE_LEASE: `${this.leaseMs}ms` };
  }

  /**
   * Goes from node to node while there is no answer or a 503. Any other refusal is a fault of the service.
   * @type {import("../lib/stack.js").Call}
   */
  call = async (...request) => {
    for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(50)) {
      try {
        return await this.nodes[this.#turn++ % this.nodes.length].call(...request);
      } catch (error) {
        const mayPass = error instanceof TypeError || /^Error: \S+ \S+: 503 /.test(`${error}`);
        if (!mayPass || Date.now() > deadline) throw error;
      }
    }
  };

  /**
   * @param {string} path With a query, or ending in `?`.
   * @returns {Promise<any[]>}
   */
  async list(path) {
    const items = [];
    for (let cursor = ""; cursor !== null; ) {
      const page = await this.call("GET", `${path}&limit=1000${cursor && `&cursor=${encodeURIComponent(cursor)}`}`);
      items.push(...page.items);
      cursor = page.next_cursor;
    }
    return items;
  }

  /** @param {number} first The node to look at first. */
  async #findBusy(first) {
    for (let [turn, deadline] = [first, Date.now() + PATIENCE_MS]; Date.now() < deadline; turn++, await sleep(25)) {
      const node = this.nodes[turn % this.nodes.length];
      const end = node.child.exitCode ?? node.child.signalCode;
      if (end !== null) throw new Error(`a node ended by itself (${end}):\n${node.lines.slice(-20).join("\n")}`);
      if ((await callsInFlight(node)) >= BUSY_CALLS) return node;
    }
    throw new Error(`sending has stalled:\n${this.nodes.flatMap((node) => node.lines.slice(-10)).join("\n")}`);
  }

  /**
   * Waits until a node has calls in flight, strikes, and returns once all is running again.
   * @param {BlowKind} kind
   * @param {import("./random.js").Random} random
   * @returns {Promise<Blow>}
   */
  async strike(kind, random) {
    const node = await this.#findBusy(random.between(0, 2));
    const from = Date.now();
    if (this.replicaSet && (kind === "store" || kind === "stepDown")) {
      this.failoverEndsAt = Infinity;
      if (kind === "store") await this.replicaSet.killPrimary(random.between(0, this.leaseMs));
      else await this.replicaSet.stepDown();
      this.failoverEndsAt = Date.now() + this.leaseMs;
      return { kind, from, until: Date.now() };
    }
    if (kind === "freeze") {
      node.child.kill("SIGSTOP");
      await sleep(this.leaseMs + random.between(500, 1500));
      node.child.kill("SIGCONT");
      return { kind, from, until: Date.now() };
    }
    await node.stop(kind === "kill" ? "SIGKILL" : "SIGTERM");
    if (kind === "stop" && node.child.exitCode !== 0) throw new Error(`an unclean stop:\n${node.lines.join("\n")}`);
    const until = Date.now();
    this.nodes[this.nodes.indexOf(node)] = await this.stack.service(this.settings);
    return { kind, from, until };
  }
}
