/** @import * as Types from "../types/index.js" */

import { Api } from "./api.js";
import { withDeadline } from "./deadline.js";
import { FanfareError } from "./error.js";
import { messageOf } from "./message.js";
import { Registration } from "./registration.js";
import { Reports } from "./reports.js";
import { StateStore } from "./state.js";
import { userOf } from "./user-token.js";
import { Worker } from "./worker.js";

/**
 * types/index.d.ts describes the public methods.
 * @implements {Types.Fanfare}
 */
export class Fanfare {
  #adapter;
  #onError;
  #store;
  #registration;
  #reports;
  #addressWorker;
  /** @type {Types.Handlers} */
  #handlers = {};
  /** @type {(() => void) | undefined} */
  #stopListening;

  /** @param {Types.Options} options */
  constructor(options) {
    const { url, app = "default", adapter, storage } = options;
    const phone = Intl.DateTimeFormat().resolvedOptions();
    const place = { locale: options.locale ?? phone.locale, timezone: options.timezone ?? phone.timeZone };
    const api = new Api(url, app, options.fetch ?? fetch);
    this.#adapter = adapter;
    this.#onError = harmless(options.onError ?? warn);
    this.#store = new StateStore(storage, app, adapter);
    this.#registration = new Registration(api, this.#store, place, this.#onError);
    this.#reports = new Reports(api, this.#store, this.#onError);
    this.#addressWorker = new Worker(() => this.#fetchAddress(), this.#onError);
  }

  /** @param {Types.Handlers} handlers */
  start(handlers = {}) {
    this.#handlers = handlers;
    if (this.#stopListening) return;
    this.#stopListening = this.#adapter.listen({
      onAddress: (address) => this.#registration.setAddress(address),
      onPayload: (payload) => this.#handlePayload(payload),
      onTap: (tap) => this.#handleTap(tap),
    });
    for (const worker of this.#workers()) {
      worker.resume();
      worker.wake();
    }
    this.#adapter.getInitialTap().then((tap) => tap && this.#handleTap(tap));
  }

  stop() {
    this.#stopListening?.();
    this.#stopListening = undefined;
    for (const worker of this.#workers()) worker.stop();
  }

  async sync() {
    // Changes can be sent without a new token and without the reports, so their failures only go to `onError`.
    await Promise.all([this.#addressWorker.wake(), this.#reports.worker.wake()]);
    return this.#registration.sync();
  }

  /** @param {string} userToken */
  signIn(userToken) {
    // A missing token must be refused like any bad one. Left out of the request, it would keep the earlier user.
    const text = String(userToken);
    return this.#registration.add({ kind: "user", user: userOf(text), userToken: text });
  }

  signOut() {
    return this.#registration.add({ kind: "user", user: null });
  }

  /** @param {string[]} topics */
  setTopics(topics) {
    return this.#changePreferences({ topics });
  }

  /** @param {string[]} topics */
  addTopics(...topics) {
    return this.#changePreferences({ add_topics: topics });
  }

  /** @param {string[]} topics */
  removeTopics(...topics) {
    return this.#changePreferences({ remove_topics: topics });
  }

  /** @param {Types.Attributes} attributes */
  setAttributes(attributes) {
    return this.#changePreferences({ attributes });
  }

  /** @param {string[]} categories */
  mute(...categories) {
    return this.#changePreferences({ add_muted: categories });
  }

  /** @param {string[]} categories */
  unmute(...categories) {
    return this.#changePreferences({ remove_muted: categories });
  }

  /** @param {Types.LiveActivityToken[]} tokens */
  async setLiveActivities(tokens) {
    await this.#registration.setLiveActivities(copyOf(tokens));
  }

  /** @param {Types.Payload | undefined} payload */
  reportReceived(payload) {
    return this.#report(payload ?? {}, "received");
  }

  #workers() {
    return [this.#addressWorker, this.#registration.worker, this.#reports.worker];
  }

  /** @param {object} members */
  async #changePreferences(members) {
    await this.#registration.add({ kind: "preferences", members: copyOf(members) });
  }

  async #fetchAddress() {
    if (this.#registration.hasAddress) return false;
    try {
      const address = await withDeadline(() => this.#adapter.getAddress());
      // A token that the listener has brought meanwhile is at least as new.
      if (!this.#registration.hasAddress) this.#registration.setAddress(address);
    } catch (cause) {
      throw new FanfareError("no_token", `the phone gave no push token: ${cause}`, { cause });
    }
    return false;
  }

  /** @param {Types.Payload} payload */
  #handlePayload(payload) {
    const message = messageOf(payload);
    if (!message) return;
    this.#report(payload, "received");
    this.#handlers.onMessage?.(message);
  }

  /** @param {Types.Tap} tap */
  async #handleTap({ notificationId, payload, action }) {
    const message = messageOf(payload);
    if (!message) return;
    const isNew = await this.#noteTap(JSON.stringify([notificationId, action]));
    if (!isNew) return;
    this.#report(payload, "clicked", action);
    this.#handlers.onClick?.({ ...message, action });
  }

  /**
   * Returns false for a tap that has been handled. A library may announce a tap and also give it as the one that
   * started the app, and Android repeats that one when it restores the app.
   * @param {string} key
   */
  async #noteTap(key) {
    try {
      const state = await this.#store.load();
      if (state.lastTap === key) return false;
      state.lastTap = key;
      await this.#store.save(state);
    } catch (error) {
      // The user should get to their screen even if the storage is broken.
      this.#onError(/** @type {FanfareError} */ (error));
    }
    return true;
  }

  /**
   * @param {Types.Payload} payload
   * @param {"received" | "clicked"} event
   * @param {string} [action]
   */
  async #report({ receipt }, event, action) {
    // Only a tracked message has a receipt.
    if (typeof receipt !== "string") return;
    await this.#reports.add({ receipt, event, action }).catch(this.#onError);
  }
}

/**
 * A queued value must not change with the caller's, and one that JSON cannot hold must fail before it is queued.
 * @template T
 * @param {T} value
 * @returns {T}
 */
function copyOf(value) {
  return JSON.parse(JSON.stringify(value));
}

/** @param {FanfareError} error */
function warn(error) {
  // Being offline is normal for a phone.
  if (error.code !== "unreachable") console.warn(`Fanfare: ${error.code}: ${error.message}`);
}

/**
 * Keeps a fault in the app's own `onError` from stalling the queue.
 * @param {(error: FanfareError) => void} onError
 * @returns {(error: FanfareError) => void}
 */
function harmless(onError) {
  return (error) => {
    try {
      onError(error);
    } catch (fault) {
      console.warn("Fanfare: onError has thrown", fault);
    }
  };
}
