// The nodes and their store, what can befall them, and a caller that keeps trying through it.

import { setTimeout as sleep } from "node:timers/promises";
import { NODE_BLOWS } from "./plan.js";
import { PostgresPair } from "./postgres-pair.js";
import { ReplicaSet } from "./replica-set.js";

/**
 * @typedef {import("../lib/stack.js").Service} Service
 * @typedef {import("../lib/stack.js").Stack} Stack
 * @typedef {import("./plan.js").BlowKind} BlowKind
 * @typedef {{ kind: BlowKind, from: number, until: number }} Blow Calls that it caught were sent by `until`.
 *
 * @typedef {object} Servers The servers of a store that several nodes share.
 * @property {string} url
 * @property {boolean} mayReadOlderData Whether counts may go backwards just after a failover.
 * @property {(kind: BlowKind, downMs: number) => Promise<void>} strike It returns once all are running again.
 */

/** It is longer for three nodes, which on a busy machine would take over batches whose owner is only slow. */
const LEASE_MS = { oneNode: 1000, threeNodes: 3000 };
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

/**
 * Whether a call had no answer or a 503. Any other refusal is a fault of the service.
 * @param {unknown} error
 */
export function isOutage(error) {
  return error instanceof TypeError || /^Error: \S+ \S+: 503 /.test(`${error}`);
}

/**
 * @param {Stack} stack
 * @param {string} store
 * @returns {Promise<Servers | undefined>}
 */
async function startServers(stack, store) {
  if (store === "mongodb") return ReplicaSet.start(stack);
  if (store === "postgres") return PostgresPair.start(stack);
  return undefined;
}

/** @param {Service} node */
async function stopCleanly(node) {
  await node.stop("SIGTERM");
  if (node.child.exitCode !== 0) throw new Error(`an unclean stop:\n${node.lines.join("\n")}`);
}

export class Cluster {
  /** @type {Service[]} */
  nodes = [];
  /** When the store's last fault ended. It is infinite during one. */
  storeWholeSince = 0;
  #turn = 0;

  /**
   * @param {Stack} stack
   * @param {Record<string, string>} settings
   * @param {string} store
   */
  static async start(stack, settings, store) {
    const servers = await startServers(stack, store);
    const url = servers?.url ?? `sqlite://${await stack.directory()}/fanfare.db`;
    const cluster = new Cluster(stack, { ...settings, ...SETTINGS, FANFARE_STORE: url }, servers);
    while (cluster.nodes.length < (servers ? 3 : 1)) cluster.nodes.push(await stack.service(cluster.settings));
    if (servers instanceof ReplicaSet) await servers.checkpoint();
    return cluster;
  }

  /**
   * @param {Stack} stack
   * @param {Record<string, string>} settings
   * @param {Servers} [servers]
   */
  constructor(stack, settings, servers) {
    this.stack = stack;
    this.servers = servers;
    this.leaseMs = servers ? LEASE_MS.threeNodes : LEASE_MS.oneNode;
    this.settings = { ...settings, FANFARE_LEASE: `${this.leaseMs}ms` };
  }

  /**
   * Whether a read at that time may show less than an earlier read did.
   * @param {number} time
   */
  mayReadOlderData(time) {
    return Boolean(this.servers?.mayReadOlderData) && time <= this.storeWholeSince + this.leaseMs;
  }

  /**
   * Calls the node whose turn it is.
   * @type {import("../lib/stack.js").Call}
   */
  callOnce = (...request) => this.nodes[this.#turn++ % this.nodes.length].call(...request);

  /**
   * Goes from node to node for as long as there is an outage.
   * @type {import("../lib/stack.js").Call}
   */
  call = async (...request) => {
    for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(50)) {
      try {
        return await this.callOnce(...request);
      } catch (error) {
        if (!isOutage(error) || Date.now() > deadline) throw error;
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
    if (this.servers && !NODE_BLOWS.includes(kind)) {
      this.storeWholeSince = Infinity;
      await this.servers.strike(kind, random.between(0, this.leaseMs));
      this.storeWholeSince = Date.now();
      return { kind, from, until: Date.now() };
    }
    if (kind === "freeze") {
      node.child.kill("SIGSTOP");
      await sleep(this.leaseMs + random.between(500, 1500));
      node.child.kill("SIGCONT");
      return { kind, from, until: Date.now() };
    }
    if (kind === "kill") await node.stop("SIGKILL");
    else await stopCleanly(node);
    const until = Date.now();
    this.nodes[this.nodes.indexOf(node)] = await this.stack.service(this.settings);
    return { kind, from, until };
  }

  /**
   * Stops all nodes, and starts as many with further settings.
   * @param {Record<string, string>} settings
   */
  async restartWith(settings) {
    await Promise.all(this.nodes.map(stopCleanly));
    const starting = this.nodes.map(() => this.stack.service({ ...this.settings, ...settings }));
    this.nodes = await Promise.all(starting);
  }
}
