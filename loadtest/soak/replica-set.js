// Three mongods, and the two ways in which they lose their primary.

import { setTimeout as sleep } from "node:timers/promises";
import { adminCommand } from "../lib/mongo-command.js";

/** @typedef {import("../lib/stack.js").Stack} Stack */

const NAME = "fanfare";
const MEMBERS = 3;
/** Quicker than the defaults, but not so quick that a busy machine holds elections of its own. */
const SETTINGS = { electionTimeoutMillis: 3000, heartbeatIntervalMillis: 500 };
const STEP_DOWN = { replSetStepDown: 6, secondaryCatchUpPeriodSecs: 5 };
const DEADLINE_MS = 60_000;

export class ReplicaSet {
  /** A new primary may at first show a node less than the old one showed another. */
  mayReadOlderData = true;

  /** @param {Stack} stack */
  static async start(stack) {
    const start = () => stack.mongod(["--replSet", NAME, "--oplogSize", "256"]);
    const set = new ReplicaSet(stack, await Promise.all(Array.from({ length: MEMBERS }, start)));
    const members = set.hosts.map((host, _id) => ({ _id, host }));
    await adminCommand(set.members[0], { replSetInitiate: { _id: NAME, members, settings: SETTINGS } });
    await set.#primary();
    return set;
  }

  /**
   * @param {Stack} stack
   * @param {import("../lib/stack.js").Mongod[]} members
   */
  constructor(stack, members) {
    this.stack = stack;
    this.members = members;
    this.hosts = members.map(({ port }) => `127.0.0.1:${port}`);
    this.url = `mongodb://${this.hosts.join()}/fanfare?replicaSet=${NAME}`;
  }

  /** Waits until the others follow it, so that the next fault finds a whole set. */
  async #primary() {
    for (const deadline = Date.now() + DEADLINE_MS; Date.now() < deadline; await sleep(100)) {
      // A member closes its connections when its role changes.
      const ask = (/** @type {{ port: number }} */ member) => adminCommand(member, { hello: 1 }).catch(() => undefined);
      const roles = await Promise.all(this.members.map(ask));
      const primary = this.members.find((_, at) => roles[at]?.isWritablePrimary);
      if (primary && roles.filter((role) => role?.secondary).length === MEMBERS - 1) return primary;
    }
    throw new Error(`the replica set is not whole:\n${this.members.flatMap(({ lines }) => lines.slice(-5)).join("\n")}`);
  }

  /** Without this, a member that is killed early builds every index again, which can take a minute. */
  async checkpoint() {
    await Promise.all(this.members.map((member) => adminCommand(member, { fsync: 1 })));
  }

  /** @type {import("./cluster.js").Servers["strike"]} */
  strike(kind, downMs) {
    return kind === "step-down" ? this.#stepDown() : this.#killPrimary(downMs);
  }

  /** Returns once another member is the primary. */
  async #stepDown() {
    const former = await this.#primary();
    const deadline = Date.now() + DEADLINE_MS;
    do {
      // It refuses while no secondary has caught up.
      const refusal = await adminCommand(former, STEP_DOWN).then(() => "it was elected again", String);
      if (Date.now() > deadline) throw new Error(`the primary did not step down: ${refusal}`);
    } while ((await this.#primary()) === former);
  }

  /** @param {number} downMs Before it is started again. */
  async #killPrimary(downMs) {
    const primary = await this.#primary();
    await primary.stop("SIGKILL");
    await sleep(downMs);
    const again = await this.stack.start("mongod", primary.child.spawnargs.slice(1), /Waiting for connections/);
    Object.assign(primary, again);
    await this.#primary();
  }
}
