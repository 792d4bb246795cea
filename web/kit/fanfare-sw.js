// Fanfare's service worker: shows notifications, handles their clicks, reports receipts and follows a changed subscription.
// A classic script that declares no global, so that a site's own worker can load it with importScripts.

(() => {
  /**
   * @typedef {{ action: string, title: string, icon?: string, navigate?: string }} Action
   * @typedef {NotificationOptions & { title?: string, navigate?: string, actions?: Action[] }} Content
   * @typedef {{ broadcast: string, receipt?: string }} Sent
   * @typedef {Sent & { notification?: Content, data?: unknown, app_badge?: number }} Message
   * @typedef {PushEvent & { notification?: Record<string, any> | null }} Push
   * @typedef {{ route: string, subscription: PushSubscriptionJSON }} Saved
   * @typedef {{ signOutPending?: boolean, signInUnconfirmed?: boolean }} SignInState
   */

  const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
  const { registration, clients } = worker;
  // As in a tab on iOS. The site's worker must still load there.
  if (!("PushEvent" in worker && "showNotification" in registration)) return;

  const PLACEHOLDER_TAG = "fanfare-placeholder";
  // WebKit may stop a worker 10 s after a push.
  const SITE_PATIENCE_MS = 8_000;
  const RECEIPT_PATIENCE_MS = 8_000;
  const SIGN_OUT_TIMEOUT_MS = 8_000;
  // fanfare.js uses the same two names.
  const LOCK = `fanfare ${registration.scope}`;
  const SIGN_IN_KEY = `sign-in ${registration.scope}`;
  const CONTENT_MEMBERS = ["title", "body", "icon", "image", "navigate", "tag", "silent", "actions", "data"];

  // WebKit counts a push whose promise is rejected as failed, so errors end here.
  const report = (/** @type {unknown} */ error) => console.error("Fanfare:", error);
  const openPages = () => clients.matchAll({ type: "window", includeUncontrolled: true });

  /** @param {unknown} text */
  function webUrl(text) {
    try {
      const url = new URL(/** @type {string} */ (text), registration.scope);
      return text && ["https:", "http:"].includes(url.protocol) ? url.href : null;
    } catch {
      return null;
    }
  }

  /** By its push service, since browsers on iOS are WebKit under other names. */
  async function isSafari() {
    const subscription = await registration.pushManager.getSubscription().catch(report);
    if (subscription) return new URL(subscription.endpoint).hostname.endsWith(".push.apple.com");
    return /AppleWebKit/.test(navigator.userAgent) && !/Chrome\//.test(navigator.userAgent);
  }

  /** Safari does not replace a notification by its tag. @param {string} [tag] */
  async function makeRoomFor(tag) {
    if (!tag || !(await isSafari())) return;
    for (const older of await registration.getNotifications({ tag })) older.close();
  }

  /** @param {Content} content @param {Message} message */
  async function show({ title = "", navigate, actions, ...options }, { broadcast, receipt, data }) {
    // No `navigate` is passed on: a browser would follow it without a `notificationclick`.
    const given = Array.isArray(actions) ? actions.filter(Boolean) : [];
    const buttons = given.map(({ action, title, icon }) => ({ action, title, icon }));
    const extra = typeof options.data === "object" && !Array.isArray(options.data) ? { ...options.data } : {};
    const forClick = { data, ...extra, broadcast, url: webUrl(navigate ?? extra.url), ...(receipt && { receipt }) };
    if (given.length) forClick.actionUrls = Object.fromEntries(given.map((one) => [one.action, webUrl(one.navigate)]));

    const { body, tag, silent } = options;
    const whole = { ...options, actions: buttons, data: forClick };
    await makeRoomFor(tag).catch(report);
    try {
      await registration.showNotification(title, whole);
    } catch (error) {
      // Options that a browser refuses, such as `vibrate` with `silent`, should not cost the text.
      report(error);
      await registration.showNotification(title, { body, tag, silent, data: forClick });
    }
  }

  /** Null for a payload of another shape, which is left to the site. @param {Push} event @returns {Message | null} */
  function messageOf({ notification: proposed, data }) {
    try {
      const message = proposed ? { ...proposed.data, notification: contentOf(proposed) } : data?.json();
      return typeof message.broadcast === "string" ? message : null;
    } catch {
      return null;
    }
  }

  /** A Notification can be neither spread nor posted to a page. @param {Record<string, unknown>} proposed */
  function contentOf(proposed) {
    const members = CONTENT_MEMBERS.map((name) => [name, proposed[name]]);
    return Object.fromEntries(members.filter(([, value]) => (Array.isArray(value) ? value.length : value)));
  }

  /** @param {Push} event */
  async function receive(event) {
    const message = messageOf(event);
    if (!message) return;
    const { broadcast, notification, data, app_badge: badge } = message;
    // The browser shows a declarative message and its badge. WebKit may never answer a call that changes either.
    // One with buttons, which WebKit lacks, is shown here all the same, or their clicks would bypass the worker.
    if (event.notification && !notification?.actions) await makeRoomFor(notification?.tag).catch(report);
    else if (notification) await show(notification, message).catch(report);
    for (const page of await openPages()) page.postMessage({ type: "fanfare:push", broadcast, notification, data });
    // Zero clears it.
    if (!event.notification && typeof badge === "number") await navigator.setAppBadge?.(badge);
  }

  // Safari ends a subscription at the third push that shows nothing. No API tells whether the site's own listeners
  // have shown something or are still at work, so the two calls that they use for that are observed.

  /** @type {WeakMap<PushEvent, unknown[]>} */
  const siteWork = new WeakMap();
  /** Whether each call of showNotification succeeded. A push claims one. @type {Set<Promise<boolean>>} */
  const unclaimed = new Set();
  let pushesUnderWay = 0;

  const { waitUntil } = PushEvent.prototype;
  PushEvent.prototype.waitUntil = function (promise) {
    waitUntil.call(this, promise);
    siteWork.set(this, [...(siteWork.get(this) ?? []), promise]);
  };

  const showNotification = registration.showNotification.bind(registration);
  registration.showNotification = (...values) => {
    const call = showNotification(...values);
    const succeeded = call.then(() => true, () => false);
    unclaimed.add(succeeded);
    // Not at once: a listener that was added before the kit's makes its call before the push is counted.
    setTimeout(() => pushesUnderWay || unclaimed.delete(succeeded));
    return call;
  };

  /** @param {PushEvent} event */
  async function siteIsDone(event) {
    for (let work; (work = siteWork.get(event)); ) {
      siteWork.delete(event);
      await Promise.allSettled(work);
    }
  }

  async function claimNotification() {
    for (const succeeded of unclaimed) {
      unclaimed.delete(succeeded);
      if (await succeeded) return true;
    }
    return false;
  }

  /** @param {Push} event @param {Promise<void>} received The kit's own work on it. */
  async function ensureNotification(event, received) {
    if (event.notification || !(await isSafari())) return;
    const tooLate = new Promise((resolve) => setTimeout(resolve, SITE_PATIENCE_MS));
    await Promise.race([received.then(() => siteIsDone(event)), tooLate]);
    if (await claimNotification()) return;

    await makeRoomFor(PLACEHOLDER_TAG).catch(report);
    const options = { body: "Updated in the background.", tag: PLACEHOLDER_TAG, silent: true };
    await showNotification(location.hostname, { ...options, data: { url: `${location.origin}/` } });
  }

  /** @param {NotificationEvent} event */
  async function follow({ notification, action }) {
    const { broadcast, data, url, actionUrls } = notification.data;
    const pages = await openPages();
    const click = { type: "fanfare:click", broadcast, action: action || null, data };
    if (broadcast) for (const page of pages) page.postMessage(click);
    const target = webUrl(action && actionUrls ? actionUrls[action] : url);
    if (target) await (pages.find((page) => page.url === target)?.focus() ?? clients.openWindow(target));
  }

  /**
   * The records that fanfare.js keeps; a classic worker cannot import this function from there.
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

  /** The service refused a call. `code` is the API's code for the cause, if the answer has one. */
  class ApiError extends Error {
    /** @param {number} status @param {{ code?: string, detail?: string }} problem */
    constructor(status, problem) {
      super(`Fanfare answered ${status}: ${problem.detail ?? "no detail was given"}`);
      this.code = problem.code;
    }
  }

  /** @param {string | URL} url @param {RequestInit} [request] */
  async function call(url, request) {
    const response = await fetch(url, request);
    if (!response.ok) {
      const problem = await response.json().catch(() => ({}));
      throw new ApiError(response.status, problem);
    }
    return response.status === 204 ? null : response.json();
  }

  /** @param {unknown} receipt @param {"received" | "clicked"} event @param {string} [action] */
  async function returnReceipt(receipt, event, action) {
    if (typeof receipt !== "string") return;
    // The console's own worker has no record, and its scope names the app.
    const ofConsole = /^(.*)\/kit\/console\/([^/]+)\/$/.exec(registration.scope);
    const saved = await withSaved((store) => store.get(registration.scope));
    const route = saved?.route ?? (ofConsole && `${ofConsole[1]}/v1/public/${ofConsole[2]}/`);
    if (!route) throw new Error("A receipt cannot be reported until a page has called subscribe() or refresh().");
    // Sent as plain text, it needs no preflight.
    const request = { method: "POST", body: JSON.stringify({ receipt, event, action: action || undefined }) };
    await call(new URL("receipts", route), { ...request, signal: AbortSignal.timeout(RECEIPT_PATIENCE_MS) });
  }

  /**
   * The VAPID key that a subscription was made under, in base64url, or null if it was made under none.
   * @param {PushSubscription} subscription
   */
  function vapidKeyOf(subscription) {
    const key = subscription.options.applicationServerKey;
    if (!key) return null;
    const base64 = btoa(String.fromCharCode(...new Uint8Array(key)));
    return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  }

  /**
   * Registers a subscription in place of the saved one, and then saves it.
   * @param {Saved} saved
   * @param {PushSubscription} successor
   * @param {string} vapidKey The key that `successor` was made under.
   */
  async function registerSuccessor(saved, successor, vapidKey) {
    const subscription = successor.toJSON();
    const { id } = await call(saved.route, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ ...subscription, vapid_key: vapidKey, previous: saved.subscription }),
    });
    await withSaved((store) => store.put({ ...saved, subscription, vapidKey, id }, registration.scope));
  }

  /**
   * Registers a subscription that the browser renewed by itself. It has the VAPID key of the one that it replaces,
   * which may no longer be the current key. Answers false if the service cannot send under that key.
   * @param {Saved} saved
   * @param {PushSubscription} renewed
   * @param {string} currentKey
   */
  async function registerRenewed(saved, renewed, currentKey) {
    const vapidKey = vapidKeyOf(renewed);
    if (!vapidKey) return false;
    try {
      await registerSuccessor(saved, renewed, vapidKey);
      return true;
    } catch (error) {
      const keyIsUnknown = error instanceof ApiError && error.code === "unknown_vapid_key";
      // A node refuses the current key if it has yet to be restarted with it. A new subscription would not help then.
      if (keyIsUnknown && vapidKey !== currentKey) return false;
      throw error;
    }
  }

  /** Sends a sign-out that a page could not send, as fanfare.js would. The caller has the lock. */
  async function sendPendingSignOut() {
    /** @type {SignInState | undefined} */
    const state = await withSaved((store) => store.get(SIGN_IN_KEY));
    if (!state?.signOutPending) return;
    /** @type {Saved | undefined} */
    const saved = await withSaved((store) => store.get(registration.scope));
    if (!saved) return;

    const current = await registration.pushManager.getSubscription();
    const subscriptions = [saved.subscription];
    // If the answer to a move was lost, the service has the user under an address that was never saved.
    if (current && current.endpoint !== saved.subscription.endpoint) subscriptions.push(current.toJSON());
    for (const { endpoint, keys } of subscriptions) {
      await call(saved.route, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ endpoint, keys, user_token: null, only_if_known: true }),
        signal: AbortSignal.timeout(SIGN_OUT_TIMEOUT_MS),
      });
    }

    await withSaved((store) => store.put({ ...saved, resendDetails: true }, registration.scope));
    await withSaved((store) => {
      // Pages write this state without the lock, so it is read again in the transaction that changes it.
      const reading = store.get(SIGN_IN_KEY);
      reading.onsuccess = () => {
        // A sign-in that is still on its way could arrive after this sign-out, which is then sent once more.
        const signOutPending = reading.result.signInUnconfirmed;
        store.put({ ...reading.result, signOutPending, signInUnconfirmed: false }, SIGN_IN_KEY);
      };
      return reading;
    });
  }

  /** A push shows that the browser is online again, perhaps with no page open. */
  async function signOutAfterPush() {
    // A push must not wait long. Whoever has the lock sends a pending sign-out before anything else.
    await navigator.locks.request(LOCK, { ifAvailable: true }, (lock) => lock && sendPendingSignOut());
  }

  // If this fails, the record keeps the old subscription, and the page's next refresh() does the same work.
  async function resubscribe() {
    // The new subscription takes over the old one's user without a token, so a sign-out has to come first.
    await sendPendingSignOut();
    /** @type {Saved | undefined} */
    const saved = await withSaved((store) => store.get(registration.scope));
    if (!saved) return;
    const { pushManager } = registration;
    const { public_key: currentKey } = await call(new URL("webpush-key", saved.route));

    const renewed = await pushManager.getSubscription();
    if (renewed) {
      const registered = await registerRenewed(saved, renewed, currentKey);
      if (registered) return;
      await renewed.unsubscribe();
    }
    const successor = await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: currentKey });
    await registerSuccessor(saved, successor, currentKey);
  }

  worker.addEventListener("push", (event) => {
    pushesUnderWay++;
    const received = receive(event).catch(report);
    const work = Promise.all([received, ensureNotification(event, received).catch(report)]);
    waitUntil.call(event, work.then(() => --pushesUnderWay || unclaimed.clear()));
    waitUntil.call(event, returnReceipt(messageOf(event)?.receipt, "received").catch(report));
    waitUntil.call(event, signOutAfterPush().catch(report));
  });

  worker.addEventListener("notificationclick", (event) => {
    const { notification } = event;
    if (!notification.data?.broadcast && notification.tag !== PLACEHOLDER_TAG) return;
    notification.close();
    event.waitUntil(follow(event));
    event.waitUntil(returnReceipt(notification.data.receipt, "clicked", event.action).catch(report));
  });

  worker.addEventListener("pushsubscriptionchange", (event) => {
    event.waitUntil(navigator.locks.request(LOCK, resubscribe));
  });
})();
