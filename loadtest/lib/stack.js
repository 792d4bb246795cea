// Starts the sandbox, the service and MongoDB on free loopback ports, for the load tests and the end-to-end tests.

import { spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { reservePort } from "./port.js";

export const API_KEY = "test-key";
const START_DEADLINE_MS = 60_000;
const SIGNAL_AGAIN_MS = 500;

/**
 * @typedef {object} Program
 * @property {import("node:child_process").ChildProcess} child
 * @property {string[]} lines The last of what it has printed.
 * @property {(signal?: NodeJS.Signals) => Promise<void>} stop
 *
 * @typedef {(method: string, path: string, body?: unknown, headers?: Record<string, string>) => Promise<any>} Call
 *   Sends text as it is and anything else as JSON. It answers parsed JSON or text, and throws unless the status is 2xx.
 *
 * @typedef {Program & { url: string, call: Call }} Service
 * @typedef {Service & Record<"settings" | "webhook", Record<string, string>>} Sandbox
 *   `webhook` has the settings for a webhook named `backend`, which calls its receiver.
 * @typedef {Program & { url: string, port: number }} Mongod
 */

/**
 * @param {string} url
 * @param {Record<string, string>} usualHeaders
 * @returns {Call}
 */
function caller(url, usualHeaders) {
  return async (method, path, body, headers = {}) => {
    const response = await fetch(url + path, {
      method,
      headers: { "content-type": "application/json", ...usualHeaders, ...headers },
      body: body === undefined || typeof body === "string" ? body : JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return response.headers.get("content-type") === "application/json" ? JSON.parse(text) : text;
  };
}

/** Owns the programs and directories that it makes, and ends them all in `close`. */
export class Stack {
  /** @type {(() => Promise<void>)[]} */
  #cleanups = [];

  /** @param {string | undefined} binary */
  constructor(binary = process.env.FANFARE_TEST_BINARY) {
    if (!binary) throw new Error("set FANFARE_TEST_BINARY to the fanfare binary");
    this.binary = binary;
  }

  /** @returns {Promise<string>} */
  async directory() {
    const path = await mkdtemp(join(tmpdir(), "fanfare-"));
    this.#cleanups.push(() => rm(path, { recursive: true, force: true, maxRetries: 5 }));
    return path;
  }

  /**
   * Returns once the program has printed a line that matches `ready`. Of our environment, it gets only PATH and HOME.
   * @param {string} command
   * @param {string[]} args
   * @param {RegExp} ready
   * @param {Record<string, string>} [env]
   * @param {NodeJS.Signals} [closingSignal] The signal with which `close` ends it.
   * @returns {Promise<Program & { match: RegExpExecArray }>}
   */
  async start(command, args, ready, env = {}, closingSignal = "SIGKILL") {
    const child = spawn(command, args, { env: { PATH: process.env.PATH, HOME: process.env.HOME, ...env } });
    const ended = new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
    /** @type {Program["stop"]} */
    const stop = async (signal = "SIGTERM") => {
      child.kill(signal);
      await ended;
    };
    this.#cleanups.push(async () => {
      // A script may ignore the signal until it has become the program that it starts.
      const repeating = setInterval(() => child.kill(closingSignal), SIGNAL_AGAIN_MS);
      await stop(closingSignal);
      clearInterval(repeating);
    });
    /** @type {string[]} */
    const lines = [];
    /** @type {RegExpExecArray} */
    const match = await new Promise((resolve, reject) => {
      const fail = (/** @type {unknown} */ cause) =>
        reject(new Error(`${command} did not start (${cause}):\n${lines.join("\n")}`));
      setTimeout(fail, START_DEADLINE_MS, "too slow").unref();
      child.on("close", fail).on("error", fail);
      for (const input of [child.stdout, child.stderr]) {
        createInterface({ input }).on("line", (line) => {
          if (lines.push(line) > 200) lines.shift();
          const found = ready.exec(line);
          if (found) resolve(found);
        });
      }
    });
    return { child, lines, stop, match };
  }

  /** @returns {Promise<Sandbox>} */
  async sandbox() {
    const args = ["sandbox", "--port", "0", "--dir", await this.directory()];
    const program = await this.start(this.binary, args, /controlled at (\S+)/);
    const url = program.match[1];
    const call = caller(url, {});
    const { settings, webhook: receiver } = await call("GET", "/");
    const webhook = { FANFARE_WEBHOOKS__BACKEND__URL: receiver.url, FANFARE_WEBHOOKS__BACKEND__SECRET: receiver.secret };
    return { ...program, url, call, settings, webhook };
  }

  /**
   * On a new SQLite file, unless `settings` names a store.
   * @param {Record<string, string>} settings
   * @param {string} binary
   * @returns {Promise<Service>}
   */
  async service(settings, binary = this.binary) {
    const program = await this.start(binary, ["serve"], /the console is at (http:\/\/[^/]+)/, {
      FANFARE_LISTEN: "127.0.0.1:0",
      FANFARE_API_KEY: API_KEY,
      FANFARE_STORE: settings.FANFARE_STORE ?? `sqlite://${await this.directory()}/fanfare.db`,
      ...settings,
    });
    const url = program.match[1];
    return { ...program, url, call: caller(url, { authorization: `Bearer ${API_KEY}` }) };
  }

  /**
   * `url` is the value for FANFARE_STORE, while it is a standalone server.
   * @param {string[]} moreArgs
   * @returns {Promise<Mongod>}
   */
  async mongod(moreArgs = []) {
    const port = await reservePort();
    const args = ["--dbpath", await this.directory(), "--port", `${port}`, "--bind_ip", "127.0.0.1", "--nounixsocket"];
    args.push("--wiredTigerCacheSizeGB", "1", ...moreArgs);
    const program = await this.start("mongod", args, /Waiting for connections/);
    return { ...program, port, url: `mongodb://127.0.0.1:${port}/fanfare` };
  }

  async close() {
    for (const cleanup of this.#cleanups.splice(0).reverse()) await cleanup();
  }
}
