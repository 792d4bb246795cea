// Brings what Fanfare knows of this installation in line with what the app has asked for. It promises:
//
// - Changes are sent one at a time, and leave the storage only once Fanfare has answered. Each is safe to repeat.
// - A sign-out is repeated until Fanfare accepts it. It is sent alone, so no other member can get it refused.
// - A sign-in ends the earlier user's even if Fanfare refuses it.
// - Preferences are sent only while Fanfare has the user that they were made for. Until then they wait, and they are
//   dropped if the phone changes hands first.

/** @import { Address, Installation, LiveActivityToken } from "../types/index.js" */
/** @import { Api } from "./api.js" */
/** @import { PreferenceChange, State, StateStore, UserChange } from "./state.js" */

import { FanfareError, isRefusal } from "./error.js";
import { Worker } from "./worker.js";

export class Registration {
  #api;
  #store;
  #place;
  #onError;
  /** @type {Address | undefined} */
  #address;
  /** @type {Address | undefined} */
  #sentAddress;
  /** @type {FanfareError | undefined} */
  #addressRefusal;
  /** @type {Installation | null | undefined} It is null if Fanfare has none, and undefined if it must be asked. */
  #installation;
  #mustRead = false;

  /**
   * @param {Api} api
   * @param {StateStore} store
   * @param {{ locale: string, timezone: string }} place
   * @param {(error: FanfareError) => void} onError
   */
  constructor(api, store, place, onError) {
    this.#api = api;
    this.#store = store;
    this.#place = place;
    this.#onError = onError;
    this.worker = new Worker(() => this.#step(), onError);
  }

  get hasAddress() {
    return this.#address !== undefined;
  }

  /** @param {Address} address */
  setAddress(address) {
    // The libraries also announce a token that has not changed.
    if (JSON.stringify(address) === JSON.stringify(this.#address)) return;
    this.#address = address;
    this.worker.wake();
  }

  /** @param {UserChange | PreferenceChange} change */
  async add(change) {
    const state = await this.#store.load();
    if (change.kind === "user") forgetActivitiesOfEarlierUser(state, change.user);
    state.changes.push(change);
    await this.#saveAndSend(state);
  }

  /** @param {LiveActivityToken[]} tokens */
  async setLiveActivities(tokens) {
    const state = await this.#store.load();
    state.liveActivities = { tokens, isSent: false };
    await this.#saveAndSend(state);
  }

  /** Sends what is waiting, and returns the installation as Fanfare has it now. */
  async sync() {
    this.#mustRead = true;
    await this.worker.run();
    if (this.#installation) return this.#installation;
    throw this.#addressRefusal ?? new FanfareError("no_token", "the phone has no push token yet");
  }

  /** @param {State} state */
  async #saveAndSend(state) {
    try {
      await this.#store.save(state);
    } finally {
      // A sign-out that could not be stored is still worth sending.
      this.worker.wake();
    }
  }

  async #step() {
    const state = await this.#store.load();
    try {
      return await this.#sendNext(state);
    } catch (error) {
      if (isUnknownSecret(error)) {
        this.#markUnregistered();
        return true;
      }
      // The request may have taken effect without an answer, so the last answer can no longer be trusted.
      this.#installation = undefined;
      throw error;
    }
  }

  /**
   * Returns false if nothing can be sent now.
   * @param {State} state
   */
  async #sendNext(state) {
    const hasWaitingWork = state.changes.length > 0 || !state.liveActivities.isSent;
    if (this.#mustRead || (hasWaitingWork && this.#installation === undefined)) {
      this.#installation = await this.#api.getInstallation(state.secret);
      this.#mustRead = false;
      if (!this.#installation) this.#markUnregistered();
      return true;
    }
    // Changes go before a new address, so that the messages of a user who has signed out never follow the phone there.
    if (this.#installation && (await this.#sendChange(state, this.#installation))) return true;
    if (this.#address && this.#address !== this.#sentAddress) {
      await this.#register(state, this.#address);
      return true;
    }
    if (this.#installation && !state.liveActivities.isSent) {
      await this.#sendLiveActivities(state);
      return true;
    }
    return false;
  }

  /**
   * Returns false if no change can be sent now.
   * @param {State} state
   * @param {Installation} installation
   */
  async #sendChange(state, installation) {
    const change = state.changes.at(0);
    if (change?.kind === "user") {
      await this.#changeUser(state, change, installation);
      return true;
    }
    const hasIntendedUser = state.user === undefined || state.user === installation.user;
    if (!hasIntendedUser && installation.user !== null) {
      // A sign-in that had timed out can still reach Fanfare after later requests. This undoes it.
      await this.#put(state, { user_token: null });
      return true;
    }
    if (!change) return false;
    if (!hasIntendedUser) return settleWaitingPreferences(state);
    await this.#putUnlessRefused(state, change.members);
    state.changes.shift();
    await this.#store.save(state);
    return true;
  }

  /**
   * @param {State} state
   * @param {UserChange} change
   * @param {Installation} installation
   */
  async #changeUser(state, change, installation) {
    const userToken = usableToken(state, change);
    if (userToken === undefined) {
      // Signing the same user out would cost them their topics, only because a token had expired.
      const keepsUser = change.user !== null && change.user === installation.user;
      if (!keepsUser) await this.#put(state, { user_token: null });
      state.user = change.user;
      state.changes.shift();
    } else {
      const answer = await this.#putUnlessRefused(state, { user_token: userToken });
      if (answer) {
        state.user = answer.user;
        state.changes.shift();
      } else {
        // The change stays first in the queue, and the next step signs the earlier user out.
        delete change.userToken;
      }
    }
    await this.#store.save(state);
  }

  /**
   * @param {State} state
   * @param {Address} address
   */
  async #register(state, address) {
    const members = { ...address, ...this.#place };
    const change = state.changes.at(0);
    const userToken = change?.kind === "user" ? usableToken(state, change) : undefined;
    try {
      // After a reinstall, the user keeps their preferences only if the first request proves who they are.
      const isProven = userToken !== undefined && (await this.#tryPut(state, { ...members, user_token: userToken }));
      if (!isProven) await this.#put(state, members);
      this.#addressRefusal = undefined;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      if (this.#address === address) this.#address = undefined;
      this.#addressRefusal = error;
      this.#onError(error);
    }
    this.#sentAddress = address;
  }

  /** @param {State} state */
  async #sendLiveActivities(state) {
    // The app may replace the list during the request, and the newer list must then stay unsent.
    const list = state.liveActivities;
    await this.#putUnlessRefused(state, { live_activities: list.tokens });
    list.isSent = true;
    await this.#store.save(state);
  }

  #markUnregistered() {
    this.#installation = null;
    this.#sentAddress = undefined;
  }

  /**
   * Tells the app of a refusal, and returns undefined for it.
   * @param {State} state
   * @param {object} members
   */
  async #putUnlessRefused(state, members) {
    try {
      return await this.#put(state, members);
    } catch (error) {
      if (isUnknownSecret(error) || !isRefusal(error)) throw error;
      this.#onError(error);
      return undefined;
    }
  }

  /**
   * Returns false for a refusal, without telling the app.
   * @param {State} state
   * @param {object} members
   */
  async #tryPut(state, members) {
    try {
      await this.#put(state, members);
      return true;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      return false;
    }
  }

  /**
   * @param {State} state
   * @param {object} members
   */
  async #put(state, members) {
    this.#installation = await this.#api.putInstallation(state.secret, members);
    return this.#installation;
  }
}

/**
 * Fanfare asks for an address only if it does not know the secret.
 * @param {unknown} error
 */
function isUnknownSecret(error) {
  return error instanceof FanfareError && error.code === "address_required";
}

/**
 * Returns the user whom the app has named last.
 * @param {State} state
 */
function latestUser(state) {
  const change = state.changes.findLast((change) => change.kind === "user");
  return change ? change.user : state.user;
}

/**
 * A user who has left since is not signed in at all, or their messages could reach the next person for a while.
 * @param {State} state
 * @param {UserChange} change
 */
function usableToken(state, change) {
  return change.user === latestUser(state) ? change.userToken : undefined;
}

/**
 * Decides about the preferences at the front of the queue, whose user is not signed in. Returns false if they must wait.
 * @param {State} state
 */
function settleWaitingPreferences(state) {
  const next = state.changes.find((change) => change.kind === "user");
  if (!next) return false;
  const position = state.changes.indexOf(next);
  if (next.user === state.user) {
    // The same user has signed in again, so that goes first.
    state.changes.splice(position, 1);
    state.changes.unshift(next);
  } else {
    state.changes.splice(0, position);
  }
  return true;
}

/**
 * A running activity shows one user's matters, so its token goes with them. Tokens that start activities stay.
 * @param {State} state
 * @param {string | null} nextUser
 */
function forgetActivitiesOfEarlierUser(state, nextUser) {
  const earlierUser = latestUser(state);
  if (!earlierUser || earlierUser === nextUser) return;
  const { tokens } = state.liveActivities;
  const startTokens = tokens.filter((token) => "type" in token);
  if (startTokens.length < tokens.length) state.liveActivities = { tokens: startTokens, isSent: false };
}
