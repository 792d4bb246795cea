/** @import { Adapter, LiveActivityToken, Storage } from "../types/index.js" */

import { FanfareError } from "./error.js";

const SECRET_BYTES = 32;

/**
 * A sign-in, or a sign-out if `user` is null. A sign-in that Fanfare has refused has lost its `userToken`.
 * @typedef {{ kind: "user", user: string | null, userToken?: string }} UserChange
 *
 * A change of topics, attributes or mutes. It is meant for the user of the last `UserChange` before it.
 * @typedef {{ kind: "preferences", members: object }} PreferenceChange
 *
 * @typedef {object} State
 * @property {string} secret
 * @property {(UserChange | PreferenceChange)[]} changes The unsent changes, oldest first.
 * @property {string | null} [user] The user of the last `UserChange` that has left `changes`, if any has.
 * @property {{ tokens: LiveActivityToken[], isSent: boolean }} liveActivities
 * @property {{ receipt: string, event: "received" | "clicked", action?: string }[]} reports The unsent reports.
 * @property {string} [lastTap] Identifies the last tap that the app has been told of.
 */

/** Keeps all that must outlive the process. It is one item of the storage, so a crash cannot leave half a change. */
export class StateStore {
  #storage;
  #key;
  #adapter;
  /** @type {Promise<State> | undefined} */
  #loading;
  /** @type {Promise<unknown>} */
  #lastWrite = Promise.resolve();

  /**
   * @param {Storage} storage
   * @param {string} app
   * @param {Adapter} adapter
   */
  constructor(storage, app, adapter) {
    this.#storage = storage;
    this.#key = `fanfare.${app}`;
    this.#adapter = adapter;
  }

  /** Every caller gets the same object, in the order of their calls. Change it in place, and then call `save`. */
  load() {
    this.#loading ??= this.#readOrCreate().catch((error) => {
      // A storage may be locked for a while, so the next caller tries again.
      this.#loading = undefined;
      throw error;
    });
    return this.#loading;
  }

  /** @param {State} state */
  save(state) {
    // Writes take turns, so that an older state cannot land after a newer one.
    const write = this.#lastWrite.then(() => this.#write(state));
    this.#lastWrite = write.catch(() => {});
    return write;
  }

  async #readOrCreate() {
    const stored = parseState(await this.#read());
    if (stored) return stored;
    /** @type {State} */
    const state = { secret: this.#makeSecret(), changes: [], liveActivities: { tokens: [], isSent: true }, reports: [] };
    await this.save(state);
    return state;
  }

  #makeSecret() {
    const bytes = new Uint8Array(SECRET_BYTES);
    try {
      this.#adapter.fillRandom(bytes);
    } catch (cause) {
      throw new FanfareError("no_random_source", `the secret could not be made: ${cause}`, { cause });
    }
    return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  }

  async #read() {
    try {
      return await this.#storage.getItem(this.#key);
    } catch (cause) {
      throw new FanfareError("storage_failed", `the storage could not be read: ${cause}`, { cause });
    }
  }

  /** @param {State} state */
  async #write(state) {
    try {
      await this.#storage.setItem(this.#key, JSON.stringify(state));
    } catch (cause) {
      throw new FanfareError("storage_failed", `the storage could not be written: ${cause}`, { cause });
    }
  }
}

/**
 * A damaged item counts as none. That is safe, because registering under a new secret signs the phone out.
 * @param {string | null} text
 * @returns {State | undefined}
 */
function parseState(text) {
  try {
    const state = JSON.parse(text ?? "");
    return typeof state.secret === "string" ? state : undefined;
  } catch {
    return undefined;
  }
}
