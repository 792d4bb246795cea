// A PostgreSQL server on loopback, made by scripts/run-postgres and managed through psql.

import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { reservePort } from "./port.js";

/**
 * @typedef {import("./stack.js").Stack} Stack
 * @typedef {import("./stack.js").Program} Program
 * @typedef {object} Setup
 * @property {string} folder
 * @property {number} port
 * @property {string[]} settings Each is `name=value`.
 * @property {number} [primaryPort] With one, a new folder is set up as a standby of that server.
 */

const SCRIPT = join(import.meta.dirname, "../../scripts/run-postgres");
const READY = /ready to accept (read-only )?connections/;
const DEADLINE_MS = 120_000;

function programsFolder() {
  const folder = process.env.FANFARE_TEST_POSTGRES_BIN;
  if (!folder) throw new Error("set FANFARE_TEST_POSTGRES_BIN to the folder of PostgreSQL's programs");
  return folder;
}

/**
 * @param {Stack} stack
 * @param {Setup} setup
 */
function run(stack, { folder, port, settings, primaryPort }) {
  const env = { POSTGRES_BIN: programsFolder(), PRIMARY_PORT: `${primaryPort ?? ""}` };
  // SIGKILL would leave its children and its shared memory behind.
  return stack.start(SCRIPT, [folder, `${port}`, ...settings], READY, env, "SIGQUIT");
}

export class Postgres {
  /** @type {string[]} */
  #databases = [];

  /**
   * @param {Stack} stack
   * @param {string[]} settings
   * @param {Partial<Pick<Setup, "port" | "primaryPort">>} ports
   */
  static async start(stack, settings, { port, primaryPort } = {}) {
    const folder = await stack.directory();
    const setup = { folder, port: port ?? (await reservePort()), settings, primaryPort };
    return new Postgres(stack, setup, await run(stack, setup));
  }

  /**
   * @param {Stack} stack
   * @param {Setup} setup
   * @param {Program} program
   */
  constructor(stack, setup, program) {
    this.stack = stack;
    this.setup = setup;
    this.port = setup.port;
    this.program = program;
  }

  /** Starts it on the same data, after its program has stopped. */
  async startAgain() {
    this.program = await run(this.stack, this.setup);
  }

  /**
   * Runs a statement as the superuser, and answers what it selects as text.
   * @param {string} sql
   * @param {string} database
   */
  async query(sql, database = "postgres") {
    const url = `postgres://postgres@127.0.0.1:${this.port}/${database}`;
    const args = ["--no-psqlrc", "--tuples-only", "--no-align", "--command", sql, url];
    // The caller's PG variables could send it to another server.
    const options = { env: {}, timeout: DEADLINE_MS };
    const { stdout } = await promisify(execFile)(join(programsFolder(), "psql"), args, options);
    return stdout.trim();
  }

  /**
   * @param {string} name
   * @returns {Promise<string>} The value for FANFARE_STORE.
   */
  async createDatabase(name) {
    await this.query(`CREATE DATABASE ${name} OWNER app`);
    this.#databases.push(name);
    return `postgres://app@127.0.0.1:${this.port}/${name}`;
  }

  /** Does now what autovacuum and the checkpointer would do at a time of their own. */
  async settle() {
    // It takes at least the tables that autovacuum would. Analysing one that has not changed would only take time.
    const changed = `SELECT string_agg(relid::regclass::text, ',') FROM pg_stat_user_tables
      WHERE n_mod_since_analyze > 50 + n_live_tup / 10 OR n_dead_tup > 50`;
    for (const database of this.#databases) {
      const tables = await this.query(changed, database);
      if (tables) await this.query(`VACUUM ANALYZE ${tables}`, database);
    }
    await this.query("CHECKPOINT");
  }
}
