// The recipients, and the broadcasts and one-user sends that keep going out to them.

import { setTimeout as sleep } from "node:timers/promises";
import { isOutage, PATIENCE_MS } from "./cluster.js";
import { SERVICES } from "./weather.js";

/**
 * @typedef {object} Sent
 * @property {any} view The broadcast as it was last read.
 * @property {Map<string, string>} recipients By subscription id: the sandbox's service and name, with a slash between.
 * @property {string[]} complaints About what was read on the way.
 */

const REGULARS = "regulars";
/** FCM's fill more than one batch. */
const GOOD = { fcm: 1100, apns: 300, push: 200, http1_push: 50 };
const SLOW = 2;
const BAD = 5;
const OWNED = "owned";
/** The nth user has a device at each service that has more than n, so a send makes from one batch to four. */
const DEVICES = { fcm: 40, apns: 16, push: 8, http1_push: 4 };
const POLL_MS = { broadcast: 100, oneUser: 1000 };
/** Of so many sends, one has no idempotency key, since the purge spares those that have one. */
const SENDS_PER_KEYLESS = 3;
/** Sends without a key have this category, so that the daily figures have rows with one and without. */
const CATEGORY = "keyless";
/** A node gives up on a write after five seconds. */
const LATE_WRITE_MS = 6000;
const LOOK_AGAIN_MS = 1000;

export class Traffic {
  /** @type {Map<string, string>} */
  #regulars = new Map();
  /** @type {Map<string, string>[]} Each user's devices. */
  #users = [];
  #started = 0;
  #submitted = 0;
  /** @type {Set<string>} The ids of the broadcasts that have no idempotency key. */
  keyless = new Set();

  /**
   * @param {import("./cluster.js").Cluster} cluster
   * @param {import("../lib/stack.js").Sandbox} sandbox
   */
  constructor(cluster, sandbox) {
    this.cluster = cluster;
    this.sandbox = sandbox;
  }

  /**
   * @param {string} topic
   * @param {[service: string, name: string, count: number][]} groups
   * @returns {Promise<Map<string, string>>}
   */
  async #register(topic, groups) {
    const rows = [];
    for (const [service, name, count] of groups) {
      const lines = `${await this.sandbox.call("GET", `/recipients/${service}/${name}?count=${count}&topic=${topic}`)}`;
      const named = (/** @type {string} */ line, /** @type {number} */ number) =>
        JSON.stringify({ ...JSON.parse(line), user: `${service}/${name}-${number}` });
      rows.push(...lines.trim().split("\n").map(named));
    }
    const headers = { "content-type": "application/x-ndjson" };
    await this.cluster.call("POST", "/v1/subscriptions/import", rows.join("\n"), headers);
    const stored = await this.cluster.list(`/v1/subscriptions?topic=${topic}`);
    if (stored.length !== rows.length) throw new Error(`${rows.length} were imported, and ${stored.length} are there`);
    return new Map(stored.map(({ id, user }) => [id, user]));
  }

  async prepare() {
    await this.cluster.call("PUT", `/v1/categories/${CATEGORY}`, {});
    /** @type {[string, string, number][]} */
    const groups = [];
    for (const [service, count] of Object.entries(GOOD)) groups.push([service, "good", count], [service, "slow", SLOW]);
    this.#regulars = await this.#register(REGULARS, groups);

    const owned = await this.#register(OWNED, Object.entries(DEVICES).map(([service, count]) => [service, OWNED, count]));
    for (const [id, recipient] of owned) {
      const number = Number(recipient.split("-").at(-1));
      await this.cluster.call("PATCH", `/v1/subscriptions/${id}`, { user: `user-${number}`, topics: [OWNED] });
      (this.#users[number] ??= new Map()).set(id, recipient);
    }
  }

  /** How many good subscriptions are no longer active. */
  async countDeactivated() {
    const active = async (/** @type {string} */ topic) =>
      (await this.cluster.list(`/v1/subscriptions?topic=${topic}&status=active`)).length;
    const good = this.#users.reduce((sum, devices) => sum + devices.size, this.#regulars.size);
    return good - (await active(REGULARS)) - (await active(OWNED));
  }

  /**
   * To the regulars, and to bad addresses of its own, since one broadcast deactivates those.
   * @returns {Promise<Sent | undefined>} Nothing if it was not accepted.
   */
  async broadcast() {
    const topic = `round${++this.#started}`;
    /** @type {[string, string, number][]} */
    const groups = [];
    for (const each of SERVICES) groups.push([each, `gone-${topic}`, BAD], [each, `malformed-${topic}`, BAD]);
    const recipients = new Map([...this.#regulars, ...(await this.#register(topic, groups))]);
    const body = { audience: { topics: [REGULARS, topic] }, notification: { title: topic } };
    const view = await this.#submit("/v1/broadcasts", body, topic);
    return view && this.#follow(view, recipients, POLL_MS.broadcast);
  }

  /**
   * @param {import("./random.js").Random} random
   * @returns {Promise<Sent | undefined>} Nothing if it was not accepted.
   */
  async sendToUser(random) {
    const label = `send${++this.#started}`;
    const number = random.between(0, this.#users.length - 1);
    const body = { audience: { users: [`user-${number}`] }, notification: { title: label } };
    const path = `/v1/broadcasts${random.between(0, 1) ? "?wait=1" : ""}`;
    const view = await this.#submit(path, body, label);
    return view && this.#follow(view, this.#users[number], POLL_MS.oneUser);
  }

  /** @returns {Promise<Sent>} */
  async sendLastWithoutKey() {
    const body = { audience: { users: ["user-0"] }, notification: { title: "last" } };
    const view = await this.#submitWithoutKey("/v1/broadcasts?wait=1", body, "last");
    if (!view) throw new Error("a send was not accepted, although the faults have ended");
    return this.#follow(view, this.#users[0], POLL_MS.broadcast);
  }

  /**
   * A send with a key is repeated when a fault takes its answer.
   * @param {string} path
   * @param {object} body
   * @param {string} label It becomes the key, or else the name.
   * @returns {Promise<any>} The broadcast, or nothing if it was not accepted.
   */
  #submit(path, body, label) {
    const hasKey = ++this.#submitted % SENDS_PER_KEYLESS !== 0;
    if (hasKey) return this.cluster.call("POST", path, body, { "idempotency-key": label });
    return this.#submitWithoutKey(path, body, label);
  }

  /**
   * It cannot be repeated when a fault takes its answer, so it is looked for.
   * @param {string} path
   * @param {object} body
   * @param {string} name
   * @returns {Promise<any>} The broadcast, or nothing if it was not accepted.
   */
  async #submitWithoutKey(path, body, name) {
    let view;
    try {
      view = await this.cluster.callOnce("POST", path, { ...body, name, category: CATEGORY });
    } catch (error) {
      if (!isOutage(error)) throw error;
      view = await this.#findByName(name);
    }
    if (view) this.keyless.add(view.id);
    return view;
  }

  /**
   * Looks until no write can still be under way. If the broadcast appears even later, its calls fail the run.
   * @param {string} name
   * @returns {Promise<any>} The broadcast, or nothing.
   */
  async #findByName(name) {
    const lostAt = Date.now();
    for (;;) {
      const isLastLook = Date.now() > Math.max(lostAt, this.cluster.storeWholeSince) + LATE_WRITE_MS;
      const [view] = await this.cluster.list(`/v1/broadcasts?name=${name}`);
      if (view || isLastLook) return view;
      await sleep(LOOK_AGAIN_MS);
    }
  }

  /**
   * @param {any} view
   * @param {Map<string, string>} recipients
   * @param {number} pollMs
   * @returns {Promise<Sent>} Once it has ended, or stood still for too long.
   */
  async #follow(view, recipients, pollMs) {
    const complaints = [];
    for (let movedAt = Date.now(); !view.finished_at && Date.now() - movedAt < PATIENCE_MS; ) {
      await sleep(pollMs);
      const before = view.stats;
      const askedAt = Date.now();
      view = await this.cluster.call("GET", `/v1/broadcasts/${view.id}`);
      const { total, success, failed, cancelled, pending } = view.stats;
      const isLess = success < before.success || failed < before.failed;
      const wentBack = isLess && !this.cluster.mayReadOlderData(askedAt);
      if (total !== success + failed + cancelled + pending || wentBack) {
        complaints.push(`its stats went from ${JSON.stringify(before)} to ${JSON.stringify(view.stats)}`);
      }
      if (pending !== before.pending) movedAt = Date.now();
    }
    return { view, recipients, complaints };
  }
}
