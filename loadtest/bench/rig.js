// What the sections share: the sink, the sandbox, and inputs and stores that are made once.

import { copyFile, open, readdir, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { adminCommand } from "../lib/mongo-command.js";
import { Postgres } from "../lib/postgres.js";
import { Stack } from "../lib/stack.js";
import { FEW_MEMBERS, usersOf, writeAudience } from "./audience.js";
import { importFile, importUsers, MESSAGE } from "./client.js";
import { apnsAuthorization, fcmCredentials } from "./credentials.js";
import { shown } from "./report.js";
import { Sink } from "./sink.js";

/**
 * @typedef {import("./audience.js").Audience} Audience
 * @typedef {import("../lib/stack.js").Service} Service
 * @typedef {"SQLite" | "PostgreSQL" | "MongoDB"} StoreKind
 * @typedef {{ rounds: number, scale: number, against?: string, everydayStore: StoreKind }} Options
 * @typedef {{ url: string, headers: Record<string, string>, message: any }} Draft
 */

/** @type {StoreKind[]} */
export const STORE_KINDS = ["SQLite", "PostgreSQL", "MongoDB"];

/**
 * @param {string} directory
 * @param {string} path
 */
async function copyInto(directory, path) {
  const copy = join(directory, basename(path));
  await copyFile(path, copy);
  // Or the service's first commit would pay for writing the copy out.
  const file = await open(copy);
  await file.sync().finally(() => file.close());
  return copy;
}

export class Rig {
  /** @type {Map<string, Promise<any>>} */
  #made = new Map();
  /** @type {Set<Stack>} */
  #scopes = new Set();
  #databases = 0;
  /** @type {(string | number)[][]} The store, channels, rows and rows a second of each import. */
  imports = [];

  /**
   * @param {Stack} stack
   * @param {Options} options
   */
  static async start(stack, options) {
    const sandbox = await stack.sandbox();
    const sink = await Sink.start(stack, sandbox.settings.FANFARE_CA_FILE);
    return new Rig(stack, options, sandbox, sink);
  }

  /**
   * @param {Stack} stack
   * @param {Options} options
   * @param {import("../lib/stack.js").Sandbox} sandbox
   * @param {Sink} sink
   */
  constructor(stack, { rounds, scale, against, everydayStore }, sandbox, sink) {
    this.stack = stack;
    this.rounds = rounds;
    this.scale = scale;
    this.against = against;
    this.everydayStore = everydayStore;
    this.binaries = [{ name: "Fanfare", path: stack.binary }];
    if (against) this.binaries.push({ name: "The earlier binary", path: against });
    this.sandbox = sandbox;
    this.sink = sink;
    /** @type {Record<string, string>} */
    this.toSandbox = { ...sandbox.settings, FANFARE_FCM__RATE: "0" };
    /** @type {Record<string, string>} */
    this.toSink = {
      ...this.toSandbox,
      FANFARE_FCM__URL: sink.url,
      FANFARE_APNS__URL: sink.url,
      FANFARE_WEBPUSH__EXTRA_HOSTS: new URL(sink.url).host,
    };
  }

  /** @param {number} fullSize */
  scaled(fullSize) {
    return Math.max(FEW_MEMBERS, Math.round(fullSize * this.scale));
  }

  /**
   * @param {import("./audience.js").Channel} channel
   * @param {number} fullSize
   * @returns {Audience}
   */
  audience(channel, fullSize) {
    return { channels: [channel], size: this.scaled(fullSize) };
  }

  /**
   * @template T
   * @param {unknown[]} key
   * @param {() => Promise<T>} make
   * @returns {Promise<T>}
   */
  #once(key, make) {
    const name = JSON.stringify(key);
    const made = this.#made.get(name) ?? make();
    this.#made.set(name, made);
    return made;
  }

  /**
   * Whatever `use` starts or writes on the stack that it is given is gone afterwards.
   * @template T
   * @param {(stack: Stack) => Promise<T>} use
   * @returns {Promise<T>}
   */
  async scope(use) {
    const stack = new Stack(this.stack.binary);
    this.#scopes.add(stack);
    try {
      return await use(stack);
    } finally {
      await stack.close();
      this.#scopes.delete(stack);
    }
  }

  async closeScopes() {
    for (const stack of this.#scopes) await stack.close();
  }

  /**
   * @param {Audience} audience
   * @param {"ndjson" | "csv"} format
   */
  file(audience, format = "ndjson") {
    return this.#once(["file", audience, format], async () => {
      const path = join(await this.stack.directory(), `subscriptions.${format}`);
      await writeAudience(path, audience, format, this.sink.url);
      return path;
    });
  }

  /** @param {unknown} payload */
  async payloadFile(payload) {
    const path = join(await this.stack.directory(), "payload.json");
    await writeFile(path, JSON.stringify(payload));
    return path;
  }

  mongod() {
    return this.#once(["mongod"], () => this.stack.mongod());
  }

  /** Its cache is as large as mongod's. */
  postgres() {
    return this.#once(["postgres"], () => Postgres.start(this.stack, ["shared_buffers=1GB"]));
  }

  /**
   * The programs whose CPU time is the store's. SQLite's is part of the node's.
   * @param {StoreKind} kind
   * @returns {Promise<import("../lib/stack.js").Program[]>}
   */
  async servers(kind) {
    if (kind === "MongoDB") return [await this.mongod()];
    if (kind === "PostgreSQL") return [(await this.postgres()).program];
    return [];
  }

  /**
   * Lets the store's server catch up on its housekeeping, so that what follows does not pay for earlier work.
   * @param {StoreKind} kind
   */
  async settle(kind) {
    if (kind === "MongoDB") await adminCommand(await this.mongod(), { fsync: 1 });
    if (kind === "PostgreSQL") await (await this.postgres()).settle();
  }

  /**
   * The value of FANFARE_STORE for a new store. On SQLite it ends with `stack`.
   * @param {Stack} stack
   * @param {StoreKind} kind
   */
  async emptyStore(stack, kind) {
    if (kind === "SQLite") return `sqlite://${await stack.directory()}/fanfare.db`;
    const number = ++this.#databases;
    if (kind === "MongoDB") return `${(await this.mongod()).url}${number}`;
    return (await this.postgres()).createDatabase(`fanfare${number}`);
  }

  /**
   * @param {StoreKind} kind
   * @param {Audience} audience
   * @param {string} store
   * @param {string} binary
   */
  async #fill(kind, audience, store, binary) {
    console.error(`  importing ${shown(audience.size)} rows into ${kind}`);
    const path = await this.file(audience);
    const settings = audience.browser ? this.toSandbox : this.toSink;
    await this.scope(async (stack) => {
      const node = await stack.service({ ...settings, FANFARE_STORE: store }, binary);
      const began = performance.now();
      await importFile(node, path, "ndjson", audience.size);
      const rate = (audience.size * 1000) / (performance.now() - began);
      const whose = binary === this.stack.binary ? "" : ", by the earlier binary";
      this.imports.push([kind + whose, audience.channels.join(", "), audience.size, rate]);
      if (audience.withAttributes) {
        const usersBegan = performance.now();
        await importUsers(node, usersOf(audience.size), audience.size);
        this.imports.push([kind, "users", audience.size, (audience.size * 1000) / (performance.now() - usersBegan)]);
      }
      await node.stop();
    });
  }

  /**
   * The value of FANFARE_STORE for a store that holds `audience`. On SQLite it is a copy, which ends with `stack`.
   * @param {Stack} stack
   * @param {StoreKind} kind
   * @param {Audience} audience
   * @param {string} binary Each fills its own, since their formats may differ.
   */
  async store(stack, kind, audience, binary) {
    const original = await this.#once([kind, audience, binary], async () => {
      const store = await this.emptyStore(this.stack, kind);
      await this.#fill(kind, audience, store, binary);
      return store;
    });
    if (kind !== "SQLite") return original;
    const folder = dirname(original.replace("sqlite://", ""));
    const copy = await stack.directory();
    for (const name of await readdir(folder)) await copyInto(copy, join(folder, name));
    return `sqlite://${copy}/fanfare.db`;
  }

  /**
   * A fresh process that sends to the sink.
   * @param {Stack} stack
   * @param {StoreKind} kind
   * @param {Audience} audience
   * @param {Record<string, string>} settings
   * @param {string} binary
   */
  async node(stack, kind, audience, settings = {}, binary = stack.binary) {
    const store = await this.store(stack, kind, audience, binary);
    // Linux maps about 3 MiB more of a program that was written lately, so the binaries must be equally new.
    const program = await copyInto(await stack.directory(), binary);
    return stack.service({ ...this.toSink, FANFARE_STORE: store, ...settings }, program);
  }

  /**
   * Runs `use` with a fresh process that sends to the sink, on a store that outlasts it.
   * @template T
   * @param {Record<string, string>} settings They name the store.
   * @param {(node: Service) => Promise<T>} use
   * @returns {Promise<T>}
   */
  withNode(settings, use) {
    return this.scope(async (stack) => {
      const node = await stack.service({ ...this.toSink, ...settings });
      const result = await use(node);
      // A node that is killed stays on record for a while, and would be left a share of the next one's work.
      await node.stop();
      return result;
    });
  }

  /**
   * Each provider's request as Fanfare's dry run shows it, so that peers send the same message.
   * @param {Record<string, string>} settings
   * @returns {Promise<{ project: string, fcm: Draft, apns: Draft, webpush: Omit<Draft, "url"> }>}
   */
  async drafts(settings) {
    const body = { audience: { all: true }, ...MESSAGE, dry_run: true };
    const { messages } = await this.scope(async (stack) =>
      (await stack.service(settings)).call("POST", "/v1/broadcasts", body),
    );
    const { project, authorization } = await fcmCredentials(settings);
    const { fcm, apns, webpush } = messages;
    Object.assign(fcm.headers, { authorization });
    Object.assign(apns.headers, {
      authorization: await apnsAuthorization(settings),
      "apns-topic": settings.FANFARE_APNS__TOPIC,
    });
    fcm.url = `${settings.FANFARE_FCM__URL}/v1/projects/${project}/messages:send`;
    apns.url = `${settings.FANFARE_APNS__URL}/3/device/`;
    return { project, fcm, apns, webpush };
  }
}
