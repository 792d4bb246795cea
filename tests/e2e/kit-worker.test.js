// The kit's service worker in a stand-in for its globals, for what no browser here can do: be Safari, and be clicked.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { describe, test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { createContext, runInContext } from "node:vm";
import { until } from "./browser/until.js";

const KIT = await readFile(new URL("../../web/kit/fanfare-sw.js", import.meta.url), "utf8");
const SITE = "https://shop.example";
const SALE = `${SITE}/sale`;
const PLACEHOLDER = "shop.example";
const SAFARI = { endpoint: "https://web.push.apple.com/a", agent: "AppleWebKit/605.1.15 Version/26.0 Safari/605.1.15" };
const CHROME = { endpoint: "https://fcm.googleapis.com/a", agent: "AppleWebKit/537.36 Chrome/140.0 Safari/537.36" };

const DATA_ONLY = { broadcast: "b", data: { score: 2 } };
const FOREIGN = ['{"notification": {"title": "Theirs"}}', "plain text", "null", "[]", "", undefined];
const message = (notification, more) => ({ broadcast: "b", notification: { title: "Hi", ...notification }, ...more });
const asJson = (value) => JSON.parse(JSON.stringify(value));

/** `before` and `after` are the site's own script, around its importScripts. Each is given the worker's `self`. */
function startWorker({ endpoint, agent }, { pages = [SITE], before, after } = {}) {
  const isWebKit = agent === SAFARI.agent;
  const listeners = [];
  let isHandlingDeclarative = false;
  const seen = { tray: [], posted: [], opened: [], badges: [], errors: [] };

  class ExtendableEvent {
    promises = [];
    waitUntil(promise) {
      this.promises.push(promise);
    }
  }
  class PushEvent extends ExtendableEvent {}

  function display(title, options) {
    const notification = { ...asJson(options), title, close: () => (seen.tray = seen.tray.filter(isOther)) };
    const isOther = (other) => other !== notification;
    if (!isWebKit && options.tag) seen.tray = seen.tray.filter(({ tag }) => tag !== options.tag);
    seen.tray.push(notification);
  }

  const self = {
    PushEvent,
    URL,
    setTimeout: (act, milliseconds) => setTimeout(act, milliseconds).unref(),
    console: { error: (_, error) => void seen.errors.push(error.message) },
    location: new URL(`${SITE}/fanfare-sw.js`),
    navigator: { userAgent: agent, setAppBadge: async (count) => void seen.badges.push(count) },
    addEventListener: (type, listener) => listeners.push({ type, listener }),
    registration: {
      scope: `${SITE}/`,
      pushManager: { getSubscription: async () => endpoint && { endpoint } },
      getNotifications: async ({ tag }) => seen.tray.filter((shown) => !tag || shown.tag === tag),
      async showNotification(title, options = {}) {
        await nextTurn();
        if (title === "Refused" || (options.silent && options.vibrate)) throw new TypeError("refused");
        if (isWebKit && isHandlingDeclarative && !options.navigate) throw new TypeError("navigate is required");
        display(title, options);
      },
    },
    clients: {
      matchAll: async () =>
        pages.map((url) => ({
          url,
          focus: async () => seen.opened.push(`focus ${url}`),
          postMessage: (posted) => seen.posted.push(asJson(structuredClone(posted))),
        })),
      openWindow: async (url) => seen.opened.push(`open ${url}`),
    },
  };
  self.navigator.locks = { request: (...values) => values.at(-1)({}) };
  giveRecord(self, {});
  before?.(self);
  runInContext(KIT, createContext(Object.assign(self, { self })));
  after?.(self);

  /** Fails if a promise given to `waitUntil` does, as the event would. */
  async function dispatch(type, event, members) {
    Object.assign(event, members);
    for (const { listener } of listeners.filter((added) => added.type === type)) listener(event);
    for (const promise of event.promises) await promise;
  }

  return Object.assign(seen, {
    self,
    titles: () => seen.tray.map(({ title }) => title),

    push(payload) {
      const text = typeof payload === "object" ? JSON.stringify(payload) : payload;
      return dispatch("push", new PushEvent(), { data: text === undefined ? null : { json: () => JSON.parse(text) } });
    },

    /** The worker gets a Notification, whose members are inherited, and the browser shows it if nobody else did. */
    async pushDeclarative(content) {
      const notification = Object.create({ body: "", icon: "", silent: null, data: null, ...content });
      const earlier = new Set(seen.tray);
      isHandlingDeclarative = true;
      await dispatch("push", new PushEvent(), { data: null, notification });
      isHandlingDeclarative = false;
      if (seen.tray.every((shown) => earlier.has(shown))) display(content.title, content);
    },

    async click(action = "", notification = seen.tray.at(-1)) {
      // The browser follows `navigate` by itself, and does not wake the worker.
      if (notification.navigate && !action) seen.opened.push(`navigate ${notification.navigate}`);
      else await dispatch("notificationclick", new ExtendableEvent(), { notification, action });
    },

    changeSubscription: () => dispatch("pushsubscriptionchange", new ExtendableEvent(), {}),
  });
}

const SUBSCRIPTIONS = "https://push.example/v1/public/shop/subscriptions";

/** Gives the worker the record that a page has saved. What the worker saves is written into `record`. */
function giveRecord(self, record) {
  const soon = (holder, event) => (queueMicrotask(() => holder[event]()), holder);
  const store = {
    get: (key) => ({ result: key === self.registration.scope ? { ...record } : undefined }),
    put: (saved) => ({ result: Object.assign(record, asJson(saved)) }),
  };
  const database = { close() {}, transaction: () => soon({ objectStore: () => store }, "oncomplete") };
  self.indexedDB = { open: () => soon({ result: database }, "onsuccess") };
}

/** Gives the worker a saved record, and a `fetch` that notes each call and then does `answer`. */
const withService = (calls, answer) => (self) => {
  giveRecord(self, { route: SUBSCRIPTIONS });
  self.AbortSignal = AbortSignal;
  self.fetch = (url, { body }) => (calls.push([url.href, JSON.parse(body)]), answer());
};

describe("a subscription that the browser changes", () => {
  // These bytes give the characters in which base64url differs from base64.
  const OLD_KEY = Buffer.alloc(65, 0xfb).toString("base64url");
  const CURRENT_KEY = Buffer.alloc(65, 0xff).toString("base64url");
  const previous = { endpoint: "https://push.example/previous" };

  /**
   * `renewedUnder` is the key of the subscription that the browser made by itself: null for one without a key, and
   * undefined if it made none. The service takes `listedKeys`, unless it is down.
   */
  function startBrowser({ renewedUnder, listedKeys = [CURRENT_KEY], serviceIsDown = false }) {
    const browser = { record: { route: SUBSCRIPTIONS, subscription: previous }, registered: [], subscription: null };

    function subscribe(endpoint, key) {
      browser.subscription = {
        endpoint,
        options: { applicationServerKey: key && Uint8Array.from(Buffer.from(key, "base64url")).buffer },
        toJSON: () => ({ endpoint }),
        unsubscribe: async () => (browser.subscription = null),
      };
      return browser.subscription;
    }
    if (renewedUnder !== undefined) subscribe("renewed", renewedUnder);

    async function fetch(url, request) {
      if (`${url}`.endsWith("/webpush-key")) return Response.json({ public_key: CURRENT_KEY });
      if (serviceIsDown) return new Response("Bad Gateway", { status: 502 });
      const body = JSON.parse(request.body);
      if (!listedKeys.includes(body.vapid_key ?? CURRENT_KEY)) {
        return Response.json({ code: "unknown_vapid_key" }, { status: 422 });
      }
      browser.registered.push(body);
      return Response.json({ id: "sub_1" }, { status: 201 });
    }

    function before(self) {
      giveRecord(self, browser.record);
      Object.assign(self, { btoa, fetch });
      self.registration.pushManager = {
        getSubscription: async () => browser.subscription,
        async subscribe({ applicationServerKey }) {
          assert.equal(browser.subscription, null, "a browser refuses a second key while it has a subscription");
          return subscribe("made by the worker", applicationServerKey);
        },
      };
    }
    browser.worker = startWorker(CHROME, { before });
    return browser;
  }

  test("is registered and saved under the key that it was renewed with, even if that is an old one", async () => {
    for (const key of [OLD_KEY, CURRENT_KEY]) {
      const browser = startBrowser({ renewedUnder: key, listedKeys: [CURRENT_KEY, OLD_KEY] });
      await browser.worker.changeSubscription();
      assert.deepEqual(browser.registered, [{ endpoint: "renewed", vapid_key: key, previous }]);
      const subscription = { endpoint: "renewed" };
      assert.deepEqual(browser.record, { route: SUBSCRIPTIONS, subscription, vapidKey: key, id: "sub_1" });
    }
  });

  for (const [situation, renewedUnder] of [
    ["the browser made no new one", undefined],
    ["the service no longer lists its key", OLD_KEY],
    ["it has no key", null],
  ]) {
    test(`is replaced by one under the current key if ${situation}`, async () => {
      const browser = startBrowser({ renewedUnder });
      await browser.worker.changeSubscription();
      assert.deepEqual(browser.registered, [{ endpoint: "made by the worker", vapid_key: CURRENT_KEY, previous }]);
    });
  }

  for (const [situation, setup] of [
    ["the service is down", { renewedUnder: OLD_KEY, serviceIsDown: true }],
    ["a node does not know the current key yet", { renewedUnder: CURRENT_KEY, listedKeys: [OLD_KEY] }],
  ]) {
    test(`is kept for the next page load to register if ${situation}`, async () => {
      const browser = startBrowser(setup);
      await assert.rejects(browser.worker.changeSubscription(), /Fanfare answered (502|422)/);
      assert.equal(browser.subscription.endpoint, "renewed");
      assert.deepEqual(browser.record.subscription, previous);
    });
  }
});

describe("a tracked message", () => {
  const route = "https://push.example/v1/public/shop/receipts";

  test("on Safari is shown once with its badge and data, and its click is reported", async () => {
    const plain = message({ navigate: SALE, tag: "b" }, { ...DATA_ONLY, receipt: "r", app_badge: 3 });
    // This has all the members of a declarative message but `web_push`, so Safari hands it to the worker as it is.
    const carried = { ...DATA_ONLY, receipt: "r", url: SALE };
    const notification = { ...plain.notification, mutable: true, app_badge: 3, data: carried };
    const unmarked = { ...plain, mutable: true, notification };

    for (const payload of [plain, unmarked]) {
      const calls = [];
      const worker = startWorker(SAFARI, { before: withService(calls, async () => ({ ok: true, status: 204 })) });
      await worker.push(payload);
      assert.deepEqual(worker.titles(), ["Hi"]);
      assert.deepEqual(worker.badges, [3]);

      await worker.click();
      assert.deepEqual(worker.opened, [`open ${SALE}`]);
      assert.deepEqual(worker.posted.at(-1), { type: "fanfare:click", action: null, ...DATA_ONLY });
      assert.deepEqual(calls.map(([, { event }]) => event), ["received", "clicked"]);
      assert.deepEqual(worker.errors, []);
    }
  });

  test("that an older service marked as declarative is left to Safari, and only its arrival is reported", async () => {
    const calls = [];
    const worker = startWorker(SAFARI, { before: withService(calls, async () => ({ ok: true, status: 204 })) });
    await worker.pushDeclarative({ title: "Hi", navigate: SALE, data: { broadcast: "b", receipt: "r", url: SALE } });
    await worker.click();
    assert.deepEqual(worker.opened, [`navigate ${SALE}`]);
    assert.deepEqual(calls, [[route, { receipt: "r", event: "received" }]]);
    assert.deepEqual(worker.errors, []);
  });

  test("is reported when it arrives and when it or its button is clicked", async () => {
    const calls = [];
    const worker = startWorker(SAFARI, { before: withService(calls, async () => ({ ok: true, status: 204 })) });
    await worker.push(message({ tag: "untracked" }));
    await worker.click();
    await worker.push(message({ navigate: SALE }, { receipt: "r" }));
    await worker.click();
    await worker.push(message({ actions: [{ action: "buy", title: "Buy" }] }, { receipt: "s" }));
    await worker.click("buy");
    assert.deepEqual([worker.opened, worker.errors], [[`open ${SALE}`], []]);
    assert.deepEqual(calls, [
      [route, { receipt: "r", event: "received" }],
      [route, { receipt: "r", event: "clicked" }],
      [route, { receipt: "s", event: "received" }],
      [route, { receipt: "s", event: "clicked", action: "buy" }],
    ]);
  });

  test("is shown and opened while its report hangs, and a report that fails fails no event", async () => {
    const { promise, reject } = Promise.withResolvers();
    const worker = startWorker(SAFARI, { before: withService([], () => promise) });
    const pushed = worker.push(message({ navigate: SALE }, { receipt: "r" }));
    await until(() => worker.titles().includes("Hi"));
    const clicked = worker.click();
    await until(() => worker.opened.length === 1);
    reject(new Error("offline"));
    await Promise.all([pushed, clicked]);
    assert.deepEqual(worker.errors, ["offline", "offline"]);
  });
});

/** A site's script that has a `push` listener. */
const onPush = (listener) => (self) => self.addEventListener("push", (event) => listener(event, self.registration));

describe("on Safari", () => {
  test("a push that would show nothing gets a silent placeholder, which opens the site", async () => {
    for (const payload of [DATA_ONLY, ...FOREIGN]) {
      const worker = startWorker(SAFARI, { pages: [] });
      await worker.push(payload);
      assert.deepEqual(worker.tray.map(({ title, silent }) => [title, silent]), [[PLACEHOLDER, true]], `${payload}`);
      await worker.click();
      assert.deepEqual([worker.tray, worker.opened], [[], [`open ${SITE}/`]]);
    }
  });

  test("each such push shows a placeholder anew, in place of the last, and pages still get the data", async () => {
    const worker = startWorker(SAFARI);
    await worker.push(message());
    await worker.push(DATA_ONLY);
    const first = worker.tray.at(-1);
    await worker.push(DATA_ONLY);
    assert.deepEqual(worker.titles(), ["Hi", PLACEHOLDER]);
    assert.notEqual(worker.tray.at(-1), first);
    assert.deepEqual(worker.posted.at(-1), { type: "fanfare:push", ...DATA_ONLY });
  });

  test("a notification that cannot be shown gets a placeholder, and the push does not fail", async () => {
    const worker = startWorker(SAFARI);
    await worker.push(message({ title: "Refused" }));
    assert.deepEqual([worker.titles(), worker.errors], [[PLACEHOLDER], ["refused", "refused"]]);
  });

  test("no other call that fails costs the notification", async () => {
    const fail = () => Promise.reject(new Error("broken"));
    const before = ({ registration, clients, navigator }) => {
      registration.getNotifications = registration.pushManager.getSubscription = fail;
      clients.matchAll = navigator.setAppBadge = fail;
    };
    const worker = startWorker(SAFARI, { before });
    await worker.push(message({ tag: "t" }, { app_badge: 1 }));
    await worker.push(DATA_ONLY);
    assert.deepEqual(worker.titles(), ["Hi", PLACEHOLDER]);
  });

  const sites = {
    "at once": (event, registration) => event.waitUntil(registration.showNotification("Ours")),
    "without waitUntil": (_, registration) => void registration.showNotification("Ours"),
    "after other work": (event, registration) =>
      event.waitUntil(nextTurn().then(nextTurn).then(() => registration.showNotification("Ours"))),
    "in a later waitUntil": (event, registration) => {
      const show = () => nextTurn().then(nextTurn).then(() => registration.showNotification("Ours"));
      event.waitUntil(nextTurn().then(() => event.waitUntil(show())));
    },
  };
  for (const [how, listener] of Object.entries(sites)) {
    test(`nothing is added to what the site shows ${how}, whichever listener is first`, async () => {
      for (const place of ["before", "after"]) {
        for (const payload of [DATA_ONLY, "plain text"]) {
          const worker = startWorker(SAFARI, { [place]: onPush(listener) });
          await worker.push(payload);
          assert.deepEqual(worker.titles(), ["Ours"], place);
        }
      }
    });
  }

  test("a site's listener that shows nothing, or fails to, is covered for", async () => {
    const idle = (event) => event.waitUntil(nextTurn());
    const failing = (event, registration) => event.waitUntil(registration.showNotification("Refused").catch(() => {}));
    for (const listener of [idle, failing]) {
      const worker = startWorker(SAFARI, { after: onPush(listener) });
      await worker.push(DATA_ONLY);
      assert.deepEqual(worker.titles(), [PLACEHOLDER]);
    }
  });

  test("a site's listener that hangs is waited for, but not until WebKit stops the worker", async () => {
    const hanging = Promise.withResolvers();
    const timer = Promise.withResolvers();
    const before = (self) => (self.setTimeout = (fire, milliseconds) => timer.resolve({ fire, milliseconds }));
    const worker = startWorker(SAFARI, { before, after: onPush((event) => event.waitUntil(hanging.promise)) });
    const pushed = worker.push(DATA_ONLY);
    const { fire, milliseconds } = await timer.promise;
    await nextTurn().then(nextTurn);
    assert.deepEqual([worker.titles(), milliseconds < 10_000], [[], true]);
    fire();
    await nextTurn().then(nextTurn);
    assert.deepEqual(worker.titles(), [PLACEHOLDER]);
    hanging.resolve();
    await pushed;
  });

  test("a notification counts for one push only, and for none if it was shown between pushes", async () => {
    const worker = startWorker(SAFARI);
    await Promise.all([worker.push(message()), worker.push(DATA_ONLY)]);
    assert.deepEqual(worker.titles().sort(), ["Hi", PLACEHOLDER]);

    await worker.self.registration.showNotification("Reminder");
    await new Promise((resolve) => setTimeout(resolve));
    await worker.push(DATA_ONLY);
    assert.deepEqual(worker.titles(), ["Hi", "Reminder", PLACEHOLDER]);
  });

  test("a notification replaces the one with its tag, and no other", async () => {
    const worker = startWorker(SAFARI);
    for (const [title, tag] of [["1:0", "match"], ["News", "news"], ["Untagged"], ["2:0", "match"]]) {
      await worker.push(message({ title, tag }));
    }
    assert.deepEqual(worker.titles(), ["News", "Untagged", "2:0"]);
  });

  test("a declarative message is left to the browser, replaces its tag, and reaches pages with its data", async () => {
    const worker = startWorker(SAFARI);
    await worker.push(message({ title: "1:0", tag: "match" }));
    const notification = { title: "2:0", tag: "match", navigate: SALE, data: { ...DATA_ONLY, url: SALE } };
    await worker.pushDeclarative(notification);
    assert.deepEqual([asJson(worker.tray), worker.badges], [[notification], []]);
    assert.deepEqual(worker.posted.at(-1), { type: "fanfare:push", notification, ...DATA_ONLY });
  });

  test("a declarative message of another shape gets no placeholder", async () => {
    const worker = startWorker(SAFARI);
    await worker.pushDeclarative({ title: "Theirs", navigate: SALE });
    assert.deepEqual([worker.titles(), worker.posted], [["Theirs"], []]);
  });

  test("Safari is told by its push service, and by its name only without a subscription", async () => {
    for (const [browser, expected] of [
      [{ ...CHROME, endpoint: SAFARI.endpoint }, [PLACEHOLDER]],
      [{ ...SAFARI, endpoint: "https://push.example/web.push.apple.com" }, []],
      [{ ...SAFARI, endpoint: null }, [PLACEHOLDER]],
      [{ ...CHROME, endpoint: null }, []],
    ]) {
      const worker = startWorker(browser);
      await worker.push(DATA_ONLY);
      assert.deepEqual(worker.titles(), expected, JSON.stringify(browser));
    }
  });

  test("the script loads in a tab on iOS, which has no push", () => {
    const before = (self) => delete self.PushEvent && delete self.registration.showNotification;
    assert.doesNotThrow(() => startWorker(SAFARI, { before }));
  });
});

describe("elsewhere", () => {
  test("a payload of another shape is left alone, and a message without a notification shows none", async () => {
    const worker = startWorker(CHROME);
    for (const payload of [...FOREIGN, DATA_ONLY]) await worker.push(payload);
    assert.deepEqual([worker.tray, worker.posted], [[], [{ type: "fanfare:push", ...DATA_ONLY }]]);
  });

  test("the sender's options and data are passed on, but no `navigate`, which would bypass the worker", async () => {
    const worker = startWorker(CHROME);
    const options = { silent: true, requireInteraction: true, badge: "/small.png" };
    const actions = [{ action: "buy", title: "Buy", icon: "/buy.png" }];
    const links = { navigate: SALE, actions: [{ ...actions[0], navigate: "/cart" }] };
    await worker.push(message({ ...options, ...links, data: { own: 1, url: `${SITE}/overridden` } }, DATA_ONLY));
    const data = { ...DATA_ONLY, own: 1, url: SALE, actionUrls: { buy: `${SITE}/cart` } };
    assert.deepEqual(asJson(worker.tray), [{ title: "Hi", ...options, actions, data }]);
  });

  test("options that the browser refuses do not cost the text or the link", async () => {
    const worker = startWorker(CHROME);
    await worker.push(message({ body: "There", navigate: SALE, silent: true, vibrate: [100] }));
    const data = { broadcast: "b", url: SALE };
    assert.deepEqual(asJson(worker.tray), [{ title: "Hi", body: "There", silent: true, data }]);
  });

  test("the app's badge is set, cleared or left, and a browser without one shows the rest", async () => {
    const worker = startWorker(CHROME);
    for (const app_badge of [3, undefined, 0]) await worker.push(message({}, { app_badge }));
    await worker.push({ broadcast: "b", app_badge: 7 });
    assert.deepEqual(worker.badges, [3, 0, 7]);

    const without = startWorker(CHROME, { before: (self) => delete self.navigator.setAppBadge });
    await without.push(message({}, { app_badge: 3 }));
    assert.deepEqual([without.titles(), without.errors], [["Hi"], []]);
  });
});

describe("a click", () => {
  const actions = [{ action: "buy", title: "Buy", navigate: `${SITE}/cart` }, { action: "later", title: "Later" }];

  async function clicked(notification, action, pages) {
    const worker = startWorker(CHROME, { pages });
    await worker.push(message(notification, DATA_ONLY));
    await worker.click(action);
    assert.deepEqual(worker.tray, []);
    return worker;
  }

  test("opens a web URL, or focuses the tab that is on it", async () => {
    assert.deepEqual((await clicked({ navigate: SALE })).opened, [`open ${SALE}`]);
    assert.deepEqual((await clicked({ navigate: SALE }, "", [SALE])).opened, [`focus ${SALE}`]);
  });

  test("opens nothing else, from the notification or from a button", async () => {
    for (const url of ["javascript:alert(1)", " JavaScript:1", "data:text/html,x", "myapp://x", "http://", "", null]) {
      const notification = { navigate: url, data: { url }, actions: [{ ...actions[0], navigate: url }] };
      for (const action of ["", "buy"]) assert.deepEqual((await clicked(notification, action)).opened, [], `${url}`);
    }
  });

  test("tells open pages which button it was on, and opens that button's URL if it has one", async () => {
    for (const [action, opened] of [["buy", [`open ${SITE}/cart`]], ["later", []], [null, [`open ${SALE}`]]]) {
      const worker = await clicked({ navigate: SALE, actions }, action ?? "");
      assert.deepEqual(worker.posted.at(-1), { type: "fanfare:click", action, ...DATA_ONLY });
      assert.deepEqual(worker.opened, opened);
    }
  });

  test("on a declarative message's button reaches the worker too", async () => {
    const worker = startWorker(CHROME);
    await worker.pushDeclarative({ title: "Hi", navigate: SALE, actions: [actions[0]], data: DATA_ONLY });
    assert.deepEqual(asJson(worker.tray[0].actions), [{ action: "buy", title: "Buy" }]);
    await worker.click("buy");
    assert.deepEqual(worker.posted.at(-1), { type: "fanfare:click", action: "buy", ...DATA_ONLY });
    assert.deepEqual(worker.opened, [`open ${SITE}/cart`]);
  });

  test("on the site's own notification is left to the site", async () => {
    const worker = startWorker(CHROME);
    await worker.self.registration.showNotification("Ours", { data: { url: SALE } });
    await worker.click();
    assert.deepEqual([worker.titles(), worker.opened, worker.posted], [["Ours"], [], []]);
  });
});
