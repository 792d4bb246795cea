// Subscribes a browser to Fanfare, from a site's page. Its other half is the service worker, fanfare-sw.js.
//
// A user's token expires, so it is never stored: the service remembers the user. A sign-out is stored before it is
// sent, and until it has been sent nothing else is. No token that the kit had before a sign-out signs in after it.

const PUSH_SERVICE_PATIENCE_MS = 30_000;
const CALL_TIMEOUT_MS = 15_000;
const SIGN_OUT_WAIT_MS = 3_000;
const MAX_REMEMBERED_TOKENS = 1_000;
const MAX_CLOCK_ERROR_MS = 24 * 60 * 60 * 1000;
const TOKEN_MARK_LENGTH = 16;

/**
 * @typedef {object} Details
 * @property {string[]} [topics] They replace its topics among `public.topics`.
 * @property {Record<string, unknown>} [attributes] Among `public.attributes`. They are merged, and null removes one.
 * @property {string | null} [userToken] A JWT from the backend, which names the user. Null signs out.
 * @property {string} [locale] The browser's by default.
 * @property {string} [timezone] The browser's by default.
 *
 * @typedef {object} Saved What the service was last told. The worker reads and writes it too.
 * @property {string} route
 * @property {PushSubscriptionJSON} subscription
 * @property {string} [vapidKey] The key that `subscription` was made under, in base64url.
 * @property {string} [id]
 * @property {string} [details] As JSON, with the user's id in place of their token.
 * @property {boolean} [resendDetails] A sign-out has since removed the topics and attributes from the service.
 *
 * @typedef {object} SignInState It is kept apart from `Saved`, so that a sign-out can be stored without the lock.
 * @property {SeenToken[]} tokens
 * @property {boolean} [signOutPending] The service has yet to be told of a sign-out.
 * @property {boolean} [signInUnconfirmed] A token was sent and not confirmed, so it may still be on its way.
 *
 * @typedef {object} SeenToken
 * @property {string} mark The end of its signature, which is enough to recognise it but not to use it.
 * @property {number} expiresAt In Unix milliseconds.
 * @property {boolean} signedOut There has been a sign-out since the kit first saw it.
 *
 * @typedef {object} Category
 * @property {string} name
 * @property {string} title
 * @property {string | null} [description]
 *
 * @typedef {object} Preferences
 * @property {string[]} topics This browser's topics among `public.topics`.
 * @property {string[]} muted The categories that this browser has muted.
 * @property {Category[]} categories The categories that have a title.
 */

export class FanfareError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.name = "FanfareError";
    this.code = code;
  }
}

export function isSupported() {
  return "serviceWorker" in navigator && "PushManager" in globalThis && "Notification" in globalThis;
}

/** Call it before anything else in a click's handler: browsers prompt only then. */
export async function askPermission() {
  if (!isSupported()) {
    throw new FanfareError("unsupported", "Web Push needs HTTPS or localhost and, on iOS, a Home Screen web app.");
  }
  if ((await Notification.requestPermission()) !== "granted") {
    throw new FanfareError("permission_denied", "Notifications are not allowed; allow them in this site's settings.");
  }
}

/**
 * `navigator.serviceWorker.ready` would never resolve on a page outside the worker's scope.
 * @param {string | URL} script
 * @param {RegistrationOptions} [options]
 */
export async function startWorker(script, options) {
  const registration = await navigator.serviceWorker.register(script, options).catch((error) => {
    throw new FanfareError("worker_failed", `The service worker ${script} cannot be registered: ${error}`);
  });
  while (!registration.active) {
    const worker = registration.installing ?? registration.waiting;
    if (!worker) throw new FanfareError("worker_failed", `The service worker ${script} failed to install.`);
    await new Promise((resolve) => worker.addEventListener("statechange", resolve, { once: true }));
  }
  return registration;
}

/**
 * The browser's subscription under this VAPID key. One under another key is ended first.
 * @param {ServiceWorkerRegistration} registration
 * @param {string} publicKey In base64url.
 * @returns {Promise<PushSubscription>}
 */
export async function subscribeUnder({ pushManager }, publicKey) {
  const key = Uint8Array.from(atob(publicKey.replaceAll("-", "+").replaceAll("_", "/")), (byte) => byte.charCodeAt(0));
  const current = await pushManager.getSubscription();
  if (current && `${new Uint8Array(current.options.applicationServerKey ?? new ArrayBuffer(0))}` === `${key}`) {
    return current;
  }
  await current?.unsubscribe();
  return new Promise((resolve, reject) => {
    const fail = (/** @type {unknown} */ cause) =>
      reject(new FanfareError("push_service_failed", `The browser could not subscribe at its push service: ${cause}`));
    // A browser that cannot reach its push service may wait for ever.
    setTimeout(fail, PUSH_SERVICE_PATIENCE_MS, "no answer");
    pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: key }).then(resolve, fail);
  });
}

/** @param {string} method @param {string} url @param {object} [body] */
async function call(method, url, body) {
  const request = body && { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  // A call that hung would keep the lock, and so hold up every other tab.
  const signal = AbortSignal.timeout(CALL_TIMEOUT_MS);
  const response = await fetch(url, { method, signal, ...request }).catch(() => {
    throw new FanfareError("unreachable", `${url} is unreachable, or ${location.origin} is not in public.origins.`);
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new FanfareError(answer.code ?? "refused", answer.detail ?? `HTTP ${response.status}`);
  return answer;
}

/**
 * @param {string} route
 * @param {Record<string, unknown>} registration
 * @returns {Promise<string>}
 */
async function post(route, registration) {
  const { id, warnings } = await call("POST", route, registration);
  for (const { code, field, detail } of warnings ?? []) console.warn(`Fanfare: ${field}: ${detail} (${code})`);
  return id;
}

/**
 * Not the Cache API, which sites' own workers commonly empty.
 * @param {(store: IDBObjectStore) => IDBRequest} act
 * @returns {Promise<any>}
 */
function withSaved(act) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("fanfare");
    opening.onupgradeneeded = () => opening.result.createObjectStore("scopes");
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("scopes", "readwrite");
      const request = act(transaction.objectStore("scopes"));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
      opening.result.close();
    };
  });
}

/**
 * Changes a scope's sign-in state in one transaction, so that no other tab's change is lost.
 * @param {string} scope
 * @param {(state: SignInState) => void} change
 */
async function changeSignInState(scope, change) {
  const key = `sign-in ${scope}`;
  await withSaved((store) => {
    const reading = store.get(key);
    reading.onsuccess = () => {
      const state = reading.result ?? { tokens: [] };
      change(state);
      store.put(state, key);
    };
    return reading;
  });
}

/** @param {string} scope @returns {Promise<SignInState | undefined>} */
function readSignInState(scope) {
  return withSaved((store) => store.get(`sign-in ${scope}`));
}

/**
 * Reads a token without checking it. The service does that, and explains what is wrong with a bad one.
 * @param {string} token
 * @returns {{ user?: string, expiresAt: number }}
 */
function claimsOf(token) {
  try {
    const payload = token.split(".")[1];
    const base64 = payload.replaceAll("-", "+").replaceAll("_", "/");
    const { sub, exp } = JSON.parse(atob(base64));
    return { user: String(sub), expiresAt: exp * 1000 };
  } catch {
    return { expiresAt: 0 };
  }
}

/** @param {string} token */
function markOf(token) {
  return String(token).slice(-TOKEN_MARK_LENGTH);
}

/** @param {SignInState} state @param {string} token */
function rememberToken(state, token) {
  const mark = markOf(token);
  if (state.tokens.some((seen) => seen.mark === mark)) return;
  // The service refuses an expired token by itself. It goes by its own clock, and this device's may be ahead.
  const unexpired = state.tokens.filter((seen) => seen.expiresAt > Date.now() - MAX_CLOCK_ERROR_MS);
  unexpired.push({ mark, expiresAt: claimsOf(token).expiresAt, signedOut: false });
  state.tokens = unexpired.slice(-MAX_REMEMBERED_TOKENS);
}

/** @param {SignInState} state */
function rememberSignOut(state) {
  state.signOutPending = true;
  for (const seen of state.tokens) seen.signedOut = true;
}

/** @param {Details} details */
function checkDetails(details) {
  const misnamed = ["user", "signature", "user_token"].find((name) => name in details);
  if (misnamed) throw new FanfareError("invalid_user_token", `The kit takes userToken, and not ${misnamed}.`);
}

export class Fanfare {
  #routes;
  #worker;
  #scope;

  /**
   * @param {object} [options]
   * @param {string} [options.url] The service; by default, where this script came from.
   * @param {string} [options.app]
   * @param {string} [options.worker] A script on the site's own origin that is, or imports, fanfare-sw.js.
   * @param {string} [options.scope] The worker's; its directory by default.
   */
  constructor({ url = new URL("..", import.meta.url).href, app = "default", worker = "/fanfare-sw.js", scope } = {}) {
    this.#routes = `${new URL(url, location.href).href.replace(/\/$/, "")}/v1/public/${encodeURIComponent(app)}`;
    this.#worker = new URL(worker, location.href);
    this.#scope = (scope ? new URL(scope, location.href) : new URL(".", this.#worker)).href;
  }

  /** @returns {Promise<"unsupported" | "denied" | "unsubscribed" | "subscribed">} */
  async state() {
    if (!isSupported()) return "unsupported";
    if (Notification.permission === "denied") return "denied";
    return (await this.#saved())?.id && (await this.#current()) ? "subscribed" : "unsubscribed";
  }

  /**
   * Asks for permission if need be, so call it from a click.
   * @param {Details} [details]
   * @returns {Promise<string>} The subscription's id.
   */
  async subscribe(details = {}) {
    checkDetails(details);
    // The token is noted before the prompt is answered, since the visitor may sign out while it is open.
    await Promise.all([askPermission(), this.#noteUser(details.userToken)]);
    return this.#inTurn(() => this.#register(details, true));
  }

  /**
   * For every page load: follows a changed VAPID key, subscription or `details`. It never prompts.
   * A user is signed in again even if nothing has changed here, since the backend may have logged the browser out.
   * @param {Details} [details]
   * @returns {Promise<string | null>} The subscription's id, or null if the visitor has not subscribed.
   */
  async refresh(details = {}) {
    checkDetails(details);
    await this.#noteUser(details.userToken);
    if (!isSupported() || Notification.permission !== "granted") return null;
    return this.#inTurn(async () => {
      const known = (await this.#saved()) ?? (await this.#current());
      return known ? this.#register(details) : null;
    });
  }

  /**
   * Takes the user off this browser, which stays subscribed. It neither fails nor waits long if the service cannot be
   * reached, so that the site's own sign-out can go on.
   * @returns {Promise<boolean>} False if the service has not confirmed it yet. The kit then sends it later.
   */
  async signOut() {
    if (!isSupported()) return true;
    // This does not wait for the lock, because the page may be closed before it gets it.
    await changeSignInState(this.#scope, rememberSignOut);
    const tooLate = new Promise((resolve) => setTimeout(resolve, SIGN_OUT_WAIT_MS, false));
    return Promise.race([this.#trySignOut(), tooLate]);
  }

  /**
   * What a preferences screen shows. The browser must be subscribed.
   * @returns {Promise<Preferences>}
   */
  preferences() {
    return this.#whileSubscribed((saved) => call("POST", `${this.#routes}/preferences`, saved.subscription));
  }

  /**
   * Stops these categories for this browser alone. It must be subscribed.
   * @param {...string} categories
   */
  mute(...categories) {
    return this.#change({ add_muted: categories });
  }

  /** @param {...string} categories */
  unmute(...categories) {
    return this.#change({ remove_muted: categories });
  }

  /** @param {object} changes */
  async #change(changes) {
    await this.#whileSubscribed((saved) =>
      post(saved.route, { ...saved.subscription, vapid_key: saved.vapidKey, ...changes }),
    );
  }

  /**
   * @template T
   * @param {(saved: Saved) => Promise<T>} work
   */
  async #whileSubscribed(work) {
    const refusal = new FanfareError("not_subscribed", "This browser is not subscribed; call subscribe() first.");
    if (!isSupported()) throw refusal;
    return this.#inTurn(async () => {
      const saved = await this.#saved();
      if (!saved?.id) throw refusal;
      await this.#sendPendingSignOut();
      return work(saved);
    });
  }

  async unsubscribe() {
    if (!isSupported()) return;
    await this.#inTurn(async () => {
      const saved = await this.#saved();
      const current = await this.#current();
      await withSaved((store) => store.delete(this.#scope));
      await current?.unsubscribe();
      const known = saved?.subscription ?? current?.toJSON();
      // If this fails, the push service's 410 tells Fanfare at the next broadcast.
      if (known) await call("DELETE", `${this.#routes}/subscriptions`, known).catch(() => {});
    });
  }

  /** @param {Details} given @param {boolean} [evenIfUnchanged] @returns {Promise<string>} */
  async #register({ userToken, ...given }, evenIfUnchanged = false) {
    await this.#sendPendingSignOut();
    const route = `${this.#routes}/subscriptions`;
    const { public_key: key } = await call("GET", `${this.#routes}/webpush-key`);
    const registration = await startWorker(this.#worker, { scope: this.#scope });
    const saved = await this.#saved();
    const previous = saved?.subscription ?? (await this.#current())?.toJSON();
    // One made before the kit came must be remembered before it is ended, or a failure would lose its topics.
    if (previous && !saved) await this.#save({ route, subscription: previous });

    const current = await subscribeUnder(registration, key);
    const subscription = current.toJSON();
    const address = { ...subscription, vapid_key: key };
    const record = { route, subscription, vapidKey: key };
    const moved = previous?.endpoint !== subscription.endpoint;
    if (previous && moved) {
      // The new address goes first and alone, so that an expired token does not leave the browser out of reach.
      const id = await post(route, { ...address, previous });
      await this.#save({ ...record, id });
    }

    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    const profile = { locale: navigator.language, timezone: timeZone, ...given };
    // Each page may have a new token. Only another user counts as a change.
    const user = userToken ? claimsOf(userToken).user : undefined;
    const details = JSON.stringify({ ...profile, user });
    const unchanged = !moved && saved?.details === details && saved.route === route;
    if (saved?.id && unchanged && !evenIfUnchanged) {
      // The backend may have logged this browser out, so a user is sent again. But it may also have erased the user,
      // who must not come back.
      if (userToken || saved.resendDetails) {
        await this.#postWithUser({ ...profile, ...address, only_if_known: true }, userToken);
        await this.#save({ ...record, id: saved.id, details });
      }
      return saved.id;
    }

    const id = await this.#postWithUser({ ...profile, ...address }, userToken).catch(async (error) => {
      // Otherwise the next refresh() would adopt it, without what the page asked for.
      if (!previous) await current.unsubscribe();
      throw error;
    });
    await this.#save({ ...record, id, details });
    return id;
  }

  /**
   * Stores what a call says about the user as soon as it is made, so that a later sign-out overrules it.
   * @param {Details["userToken"]} userToken
   */
  async #noteUser(userToken) {
    if (!isSupported() || userToken === undefined) return;
    if (userToken === null) await changeSignInState(this.#scope, rememberSignOut);
    else await changeSignInState(this.#scope, (state) => rememberToken(state, userToken));
  }

  /**
   * Posts a registration, with the token if there is one. The caller has the lock, and has sent any pending sign-out.
   * @param {Record<string, unknown>} registration
   * @param {Details["userToken"]} userToken
   */
  async #postWithUser(registration, userToken) {
    const route = `${this.#routes}/subscriptions`;
    if (userToken === undefined || userToken === null) return post(route, registration);

    let signedOut = false;
    await changeSignInState(this.#scope, (state) => {
      signedOut = state.tokens.some((seen) => seen.signedOut && seen.mark === markOf(userToken));
      if (signedOut) return;
      // A sign-out that is still to be repeated is older than this token, and must not undo it.
      state.signOutPending = false;
      state.signInUnconfirmed = true;
    });
    if (signedOut) throw new FanfareError("signed_out", "This userToken is from before a sign-out; get a new one.");

    const id = await post(route, { ...registration, user_token: userToken });
    await changeSignInState(this.#scope, (state) => {
      state.signInUnconfirmed = false;
    });
    return id;
  }

  /** Answers whether it succeeded. It is a field, so that it is added as a listener only once. */
  #trySignOut = async () => {
    try {
      await this.#inTurn(() => this.#sendPendingSignOut());
      return true;
    } catch (error) {
      console.warn(`Fanfare: the sign-out will be sent later: ${error}`);
      return false;
    }
  };

  /** The caller has the lock. The worker has a function that does the same. */
  async #sendPendingSignOut() {
    const state = await readSignInState(this.#scope);
    if (!state?.signOutPending) return;
    // If this attempt fails, the next one need not wait for a page load.
    addEventListener("online", this.#trySignOut, { once: true });

    const saved = await this.#saved();
    const current = await this.#current();
    const subscriptions = saved ? [saved.subscription] : [];
    // If the answer to a move was lost, the service has the user under an address that was never saved.
    if (current && current.endpoint !== saved?.subscription.endpoint) subscriptions.push(current.toJSON());
    for (const { endpoint, keys } of subscriptions) {
      // No `vapid_key` is given, since one that the app has dropped would get the sign-out refused.
      await post(`${this.#routes}/subscriptions`, { endpoint, keys, user_token: null, only_if_known: true });
    }

    if (saved) await this.#save({ ...saved, resendDetails: true });
    await changeSignInState(this.#scope, (state) => {
      // A sign-in that is still on its way could arrive after this sign-out, which is then sent once more.
      state.signOutPending = state.signInUnconfirmed;
      state.signInUnconfirmed = false;
    });
  }

  /** @returns {Promise<Saved | undefined>} */
  #saved() {
    return withSaved((store) => store.get(this.#scope));
  }

  /** @param {Saved} saved */
  #save(saved) {
    return withSaved((store) => store.put(saved, this.#scope));
  }

  async #current() {
    const registration = await navigator.serviceWorker.getRegistration(this.#scope);
    return registration?.scope === this.#scope ? registration.pushManager.getSubscription() : null;
  }

  /**
   * Two tabs, or a tab and the worker, would end each other's new subscription.
   * @template T
   * @param {() => Promise<T>} work
   */
  async #inTurn(work) {
    return await navigator.locks.request(`fanfare ${this.#scope}`, work);
  }
}
