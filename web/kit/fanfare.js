// Subscribes a browser to Fanfare, from a site's page. Its other half is the service worker, fanfare-sw.js.

const PUSH_SERVICE_PATIENCE_MS = 30_000;

/**
 * @typedef {object} Details
 * @property {string[]} [topics] They replace its topics among `public.topics`.
 * @property {Record<string, unknown>} [attributes] Among `public.attributes`. They are merged, and null removes one.
 * @property {string} [user]
 * @property {string} [signature] Of `user`, made by the backend.
 * @property {string} [locale] The browser's by default.
 * @property {string} [timezone] The browser's by default.
 *
 * @typedef {object} Saved What the service was last told. The worker reads and writes it too.
 * @property {string} route
 * @property {PushSubscriptionJSON} subscription
 * @property {string} [vapidKey] The key that `subscription` was made under, in base64url.
 * @property {string} [id]
 * @property {string} [details] As JSON.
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
  const response = await fetch(url, { method, ...request }).catch(() => {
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
 * @returns {Promise<Saved | undefined>}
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
    await askPermission();
    return this.#inTurn(() => this.#register(details, true));
  }

  /**
   * For every page load: follows a changed VAPID key, subscription or `details`. It never prompts.
   * A `user` is linked again even if nothing has changed here, since the backend may have logged the browser out.
   * @param {Details} [details]
   * @returns {Promise<string | null>} The subscription's id, or null if the visitor has not subscribed.
   */
  async refresh(details = {}) {
    if (!isSupported() || Notification.permission !== "granted") return null;
    return this.#inTurn(async () => ((await this.#saved()) || (await this.#current())) && this.#register(details));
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
    const refusal = new FanfareError("not_subscribed", "This browser is not subscribed, so it has nothing to mute.");
    if (!isSupported()) throw refusal;
    await this.#inTurn(async () => {
      const saved = await this.#saved();
      if (!saved?.id) throw refusal;
      await post(saved.route, { ...saved.subscription, vapid_key: saved.vapidKey, ...changes });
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
  async #register(given, evenIfUnchanged = false) {
    const route = `${this.#routes}/subscriptions`;
    const save = (/** @type {Saved} */ saved) => withSaved((store) => store.put(saved, this.#scope));
    const { public_key: key } = await call("GET", `${this.#routes}/webpush-key`);
    const registration = await startWorker(this.#worker, { scope: this.#scope });
    const saved = await this.#saved();
    const previous = saved?.subscription ?? (await this.#current())?.toJSON();
    // One made before the kit came must be remembered before it is ended, or a failure would lose its topics.
    if (previous && !saved) await save({ route, subscription: previous });

    const current = await subscribeUnder(registration, key);
    const subscription = current.toJSON();
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    const profile = { locale: navigator.language, timezone: timeZone, ...given };
    const details = JSON.stringify(profile);
    const moved = previous?.endpoint !== subscription.endpoint;
    const address = { ...subscription, vapid_key: key };
    const unchanged = !moved && saved?.details === details && saved.route === route;
    if (saved?.id && unchanged && !evenIfUnchanged) {
      // The backend may have logged this browser out, so a user is sent again. But it may also have erased the user,
      // who must not come back.
      if (given.user) await post(route, { ...profile, ...address, only_if_known: true });
      return saved.id;
    }

    const body = { ...profile, ...address, previous: moved ? previous : undefined };
    const id = await post(route, body).catch(async (error) => {
      // Otherwise the next refresh() would adopt it, without what the page asked for.
      if (!previous) await current.unsubscribe();
      throw error;
    });
    await save({ route, subscription, vapidKey: key, id, details });
    return id;
  }

  #saved() {
    return withSaved((store) => store.get(this.#scope));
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
