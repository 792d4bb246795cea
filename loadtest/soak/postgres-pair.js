// A PostgreSQL primary with a synchronous standby, and the three ways in which the primary goes away.

import { setTimeout as sleep } from "node:timers/promises";
import { Postgres } from "../lib/postgres.js";

/** @typedef {import("../lib/stack.js").Stack} Stack */

const DATABASE = "fanfare";
const SETTINGS = [
  // The standby has this too. Once promoted, it confirms no commit until it has a standby of its own.
  "synchronous_standby_names=*",
  // Commits wait until the standby has reconnected, which by default it tries only every five seconds.
  "wal_retrieve_retry_interval=200ms",
  // A restart's checkpoint must not remove what the standby still needs.
  "wal_keep_size=256MB",
];
const HAS_STANDBY = "SELECT true FROM pg_stat_replication WHERE state = 'streaming' AND sync_state = 'sync'";
const DEADLINE_MS = 60_000;

export class PostgresPair {
  /** Whatever a node has read is on the standby too. */
  mayReadOlderData = false;

  /** @param {Stack} stack */
  static async start(stack) {
    const primary = await Postgres.start(stack, SETTINGS);
    const standby = await Postgres.start(stack, SETTINGS, { primaryPort: primary.port });
    const pair = new PostgresPair(stack, primary, standby);
    await pair.#awaitStandby();
    await primary.createDatabase(DATABASE);
    return pair;
  }

  /**
   * @param {Stack} stack
   * @param {Postgres} primary
   * @param {Postgres} standby
   */
  constructor(stack, primary, standby) {
    this.stack = stack;
    this.primary = primary;
    this.standby = standby;
    this.url = `postgres://app@127.0.0.1:${primary.port},127.0.0.1:${standby.port}/${DATABASE}`;
  }

  /** Waits until the standby has caught up, so that the next fault finds a whole pair. */
  async #awaitStandby() {
    for (const deadline = Date.now() + DEADLINE_MS; Date.now() < deadline; await sleep(100)) {
      if (await this.primary.query(HAS_STANDBY)) return;
    }
    const lines = [this.primary, this.standby].flatMap(({ program }) => program.lines.slice(-5));
    throw new Error(`the standby does not follow the primary:\n${lines.join("\n")}`);
  }

  /** @type {import("./cluster.js").Servers["strike"]} */
  async strike(kind, downMs) {
    // SIGINT is a fast shutdown. SIGQUIT ends every process at once, and the next start must recover from the WAL.
    await this.primary.program.stop(kind === "restart" ? "SIGINT" : "SIGQUIT");
    await sleep(downMs);
    if (kind === "promotion") await this.#promote();
    else await this.primary.startAgain();
    await this.#awaitStandby();
  }

  /** The old primary's data is never used again. A new standby takes its port, so the nodes must tell the two apart. */
  async #promote() {
    const { port } = this.primary;
    const isPromoted = await this.standby.query("SELECT pg_promote()");
    if (isPromoted !== "t") throw new Error(`the standby was not promoted:\n${this.standby.program.lines.join("\n")}`);
    this.primary = this.standby;
    this.standby = await Postgres.start(this.stack, SETTINGS, { port, primaryPort: this.primary.port });
  }
}
