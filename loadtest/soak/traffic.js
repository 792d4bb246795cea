// The recipients, and the broadcasts and one-user sends that keep going out to them.

import { setTimeout as sleep } from "node:timers/promises";
import { PATIENCE_MS } from "./cluster.js";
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

export class Traffic {
  /** @type {Map<string, string>} */
  #regulars = new Map();
  /** @type {Map<string, string>[]} Each user's devices. */
  #users = [];
  #started = 0;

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
   * @returns {Promise<Sent>}
   */
  async broadcast() {
    const topic = `round${++this.#started}`;
    /** @type {[string, string, number][]} */
    const groups = [];
    for (const each of SERVICES) groups.push([each, `gone-${topic}`, BAD], [each, `malformed-${topic}`, BAD]);
    const recipients = new Map([...this.#regulars, ...(await this.#register(topic, groups))]);
    const body = { audience: { topics: [REGULARS, topic] }, notification: { title: topic } };
    const view = await this.cluster.call("POST", "/v1/broadcasts", body, { "idempotency-key": topic });
    return this.#follow(view, recipients, POLL_MS.broadcast);
  }

  /**
   * The key lets it be repeated when a kill takes the answer.
   * @param {import("./random.js").Random} random
   * @returns {Promise<Sent>}
   */
  async sendToUser(random) {
    const key = `send${++this.#started}`;
    const number = random.between(0, this.#users.length - 1);
    const body = { audience: { users: [`user-${number}`] }, notification: { title: key } };
    const path = `/v1/broadcasts${random.between(0, 1) ? "?wait=1" : ""}`;
    const view = await this.cluster.call("POST", path, body, { "idempotency-key": key });
    return this.#follow(view, this.#users[number], POLL_MS.oneUser);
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
      // Another node answers each time, and a new primary may at first show it less than the old one showed the last.
      const wentBack = (success < before.success || failed < before.failed) && askedAt > this.cluster.failoverEndsAt;
      if (total !== success + failed + cancelled + pending || wentBack) {
        complaints.push(`its stats went from ${JSON.stringify(before)} to ${JSON.stringify(view.stats)}`);
      }
      if (pending !== before.pending) movedAt = Date.now();
    }
    return { view, recipients, complaints };
  }
}
