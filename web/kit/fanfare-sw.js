// Fanfare's service worker: shows notifications, opens their URLs and follows a changed subscription.
// A classic script that declares no global, so that a site's own worker can load it with importScripts.

(() => {
  const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
  const { registration, clients } = worker;

  /** @param {unknown} text */
  function webUrl(text) {
    try {
      const url = new URL(/** @type {string} */ (text), registration.scope);
      return text && ["https:", "http:"].includes(url.protocol) ? url.href : null;
    } catch {
      return null;
    }
  }

  /** Null for a payload of another shape, which is left to the site's own listener. @param {PushEvent} event */
  function payloadOf(event) {
    try {
      const payload = event.data?.json();
      return typeof payload.broadcast === "string" ? payload : null;
    } catch {
      return null;
    }
  }

  /** @param {{ broadcast: string, notification?: Record<string, string>, data?: unknown }} payload */
  async function receive({ broadcast, notification, data }) {
    if (notification) {
      const { title = "", navigate, ...options } = notification;
      await registration.showNotification(title, { ...options, data: { broadcast, url: webUrl(navigate), data } });
    }
    for (const page of await clients.matchAll({ type: "window", includeUncontrolled: true })) {
      page.postMessage({ type: "fanfare:push", broadcast, notification, data });
    }
  }

  /** @param {string} url */
  async function open(url) {
    const pages = await clients.matchAll({ type: "window", includeUncontrolled: true });
    await (pages.find((page) => page.url === url)?.focus() ?? clients.openWindow(url));
  }

  /**
   * The record that fanfare.js keeps; a classic worker cannot import this function from there.
   * @param {(store: IDBObjectStore) => IDBRequest} act
   * @returns {Promise<{ route: string, subscription: PushSubscriptionJSON } | undefined>}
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

  /** @param {string | URL} url @param {RequestInit} [request] */
  async function call(url, request) {
    const response = await fetch(url, request);
    if (!response.ok) throw new Error(`Fanfare answered ${response.status}: ${await response.text()}`);
    return response.json();
  }

  // If this fails, the record keeps the old subscription, and the page's next refresh() does the same work.
  async function resubscribe() {
    const saved = await withSaved((store) => store.get(registration.scope));
    if (!saved) return;
    const { pushManager } = registration;
    const { public_key: applicationServerKey } = await call(new URL("webpush-key", saved.route));
    const current = await pushManager.getSubscription();
    const renewed = current ?? (await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey }));
    const subscription = renewed.toJSON();
    const { id } = await call(saved.route, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ ...subscription, previous: saved.subscription }),
    });
    await withSaved((store) => store.put({ ...saved, subscription, id }, registration.scope));
  }

  worker.addEventListener("push", (event) => {
    const payload = payloadOf(event);
    if (payload) event.waitUntil(receive(payload));
  });

  worker.addEventListener("notificationclick", (event) => {
    if (!event.notification.data?.broadcast) return;
    event.notification.close();
    const url = webUrl(event.notification.data.url);
    if (url) event.waitUntil(open(url));
  });

  worker.addEventListener("pushsubscriptionchange", (event) => {
    event.waitUntil(navigator.locks.request(`fanfare ${registration.scope}`, resubscribe));
  });
})();
