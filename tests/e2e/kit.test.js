// The browser kit in a real Firefox, on a site that is made of the examples in docs/browsers.md.

import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { after, before, beforeEach, describe, test } from "node:test";
import { reservePort } from "../../loadtest/lib/port.js";
import { API_KEY, Stack } from "../../loadtest/lib/stack.js";
import { launchFirefox } from "./browser/firefox.js";
import { PushService } from "./browser/push-service.js";
import { until } from "./browser/until.js";

const SECRET = "a secret for signing users";
const read = (path) => readFile(new URL(`../../${path}`, import.meta.url), "utf8");
const examples = [...(await read("docs/browsers.md")).matchAll(/```\w+\n(.*?)```/gs)].map(([, code]) => code);
const example = (word) => examples.find((code) => code.includes(word));
const { makeUserToken } = await import(`data:text/javascript,${encodeURIComponent(example("createHmac"))}`);
const signedIn = (user) => ({ userToken: makeUserToken(user, SECRET) });
const expired = (user) => ({ userToken: makeUserToken(user, SECRET, -60) });

/** A site's own worker. Firefox has no badge, so this one notes it, and it can pose as Safari. */
function ownWorker() {
  navigator.setAppBadge = async (count) => new BroadcastChannel("badge").postMessage(count);
  self.addEventListener("push", (event) => {
    const { asSafari, ownTitle } = event.data.json().data ?? {};
    const { pushManager } = self.registration;
    if (asSafari) pushManager.getSubscription = async () => ({ endpoint: "https://web.push.apple.com/unused" });
    if (ownTitle) event.waitUntil(fetch("/").then(() => self.registration.showNotification(ownTitle)));
  });
  // Firefox cannot be made to renew a subscription, so this does it on request, as the Push API specifies.
  self.addEventListener("message", (event) => {
    async function renew() {
      const { pushManager } = self.registration;
      const old = await pushManager.getSubscription();
      const { applicationServerKey } = old.options;
      await old.unsubscribe();
      await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey });
      const change = new Event("pushsubscriptionchange");
      change.waitUntil = (work) => event.waitUntil(work);
      self.dispatchEvent(change);
    }
    if (event.data === "renew") event.waitUntil(renew());
  });
}

const newVapidKey = () => generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ format: "jwk" }).d;

describe("in Firefox", { timeout: 300_000 }, () => {
  const stack = new Stack();
  let pushService, site, siteUrl, settings, service, firefox;

  async function restartService(changes) {
    await service.stop();
    service = await stack.service({ ...settings, ...changes });
  }

  /** Calls a method of the kit in the page. A failure answers its code. */
  const kit = (method, details, options) =>
    firefox.run(async (url, method, details, options) => {
      const { Fanfare } = await import(`${url}/kit/fanfare.js`);
      return new Fanfare(options)[method](details).catch((error) => ({ code: error.code ?? `${error}` }));
    }, service.url, method, details ?? {}, options ?? {});

  async function subscribe(details, options) {
    const id = await kit("subscribe", details, options);
    assert.equal(typeof id, "string", id.code);
    return id;
  }

  async function subscribeOwnWorker(t) {
    const options = { worker: "/own/sw.js" };
    t.after(async () => {
      await kit("unsubscribe", {}, options);
      // A worker that has posed as Safari would go on doing so in the next test.
      await firefox.run(async () => (await navigator.serviceWorker.getRegistration("/own/")).unregister());
    });
    await subscribe({}, options);
  }

  const subscriptions = async () => (await service.call("GET", "/v1/subscriptions")).items;

  const users = async () => (await subscriptions()).map(({ user }) => user);

  /** Until the next page load, the page's calls fail as they do offline. The worker's calls still work. */
  const goOffline = () =>
    firefox.run(() => {
      self.onlineFetch = fetch;
      self.fetch = () => Promise.reject(new TypeError("offline"));
    });

  async function replacementOf(old) {
    await until(async () => (await subscriptions()).every(({ endpoint }) => endpoint !== old.endpoint));
    assert.deepEqual((await subscriptions()).map(({ id }) => id), [old.id]);
  }

  const shown = (scope = "/") =>
    firefox.run(async (scope) => {
      const notifications = await (await navigator.serviceWorker.getRegistration(scope)).getNotifications();
      return notifications.map(({ title, body, tag, data, actions, silent, lang }) => (
        { title, body, tag, data, actions, silent, lang }
      ));
    }, scope);

  /** Answers the notification that Firefox shows for a broadcast. */
  async function deliver(audience, message, scope) {
    const acknowledged = once(pushService, "ack");
    const { id, stats } = await service.call("POST", "/v1/broadcasts?wait=20", { audience, ...message });
    assert.deepEqual([stats.total, stats.success], [1, 1]);
    const [{ updates }] = await acknowledged;
    assert.equal(updates[0].code, 100, "101 means that Firefox could not decrypt it");
    return until(async () => (await shown(scope)).find(({ tag }) => tag === id));
  }

  before(async () => {
    const sandbox = await stack.sandbox();
    pushService = await PushService.start(sandbox.settings.FANFARE_CA_FILE);
    site = createServer((request, response) => {
      const isWorker = ["/fanfare-sw.js", "/own/sw.js"].includes(request.url);
      response.setHeader("content-type", isWorker ? "text/javascript" : "text/html");
      if (request.url === "/own/sw.js") response.write(`(${ownWorker})();\n`);
      response.end(example(isWorker ? "importScripts" : "<button").replace("https://push.example", service.url));
    });
    await once(site.listen(0, "127.0.0.1"), "listening");
    siteUrl = `http://127.0.0.1:${site.address().port}`;
    settings = {
      FANFARE_LISTEN: `127.0.0.1:${await reservePort()}`,
      FANFARE_STORE: `sqlite://${await stack.directory()}/fanfare.db`,
      FANFARE_CA_FILE: sandbox.settings.FANFARE_CA_FILE,
      FANFARE_WEBPUSH__EXTRA_HOSTS: pushService.host,
      FANFARE_WEBPUSH__PRIVATE_KEY: newVapidKey(),
      FANFARE_WEBPUSH__ALLOW_KEY_CHANGE: "true",
      FANFARE_PUBLIC__ORIGINS: siteUrl,
      FANFARE_PUBLIC__TOPICS: "news,offers",
      FANFARE_PUBLIC__ATTRIBUTES: "theme",
      FANFARE_PUBLIC__SECRET: SECRET,
      FANFARE_PUBLIC__RATE: "6000",
    };
    service = await stack.service(settings);
    firefox = await launchFirefox(stack, pushService);
  }, { timeout: 120_000 });

  after(async () => {
    await firefox?.close();
    await stack.close();
    pushService?.close();
    site?.close().closeAllConnections();
  });

  beforeEach(async () => {
    await firefox.open(siteUrl);
    await kit("unsubscribe");
    for (const { id } of await subscriptions()) await service.call("DELETE", `/v1/subscriptions/${id}`);
  });

  test("the manual's page subscribes, and a broadcast is decrypted and shown", async () => {
    await until(() => firefox.run(() => Boolean(document.querySelector("#subscribe").onclick)));
    assert.equal(await kit("state"), "unsubscribed");
    await firefox.run(() => document.querySelector("#subscribe").click());
    await until(async () => (await kit("state")) === "subscribed");
    const [{ topics, locale, timezone, user }] = await subscriptions();
    assert.deepEqual([topics, locale, timezone, user], [["news"], "en-US", "Asia/Seoul", null]);

    const notification = { title: "안녕 🎺", body: "It works.", url: "https://shop.example/sale" };
    const { title, body, data } = await deliver({ topics: ["news"] }, { notification, data: { order: 42 } });
    assert.deepEqual([title, body, data.url, data.data], [...Object.values(notification), { order: 42 }]);
  });

  test("a tracked push is counted as received, with no code on the site but the kit's", async () => {
    await subscribe();
    const { tag: id } = await deliver({ all: true }, { track: true, notification: { title: "Hi", url: siteUrl } });
    await until(async () => (await service.call("GET", `/v1/broadcasts/${id}`)).engagement.received === 1);
  });

  test("one message hands Firefox its buttons, its silence, the badge and the sender's own options", async (t) => {
    await subscribeOwnWorker(t);
    await firefox.run(() => {
      self.badges = new BroadcastChannel("badge");
      self.badges.onmessage = ({ data }) => (self.badge = data);
    });
    const buttons = [{ id: "buy", title: "Buy", url: `${siteUrl}/cart` }, { id: "later", title: "Later" }];
    const notification = { title: "Sale", url: `${siteUrl}/sale`, sound: false, badge: 3, actions: buttons };
    const message = { notification, webpush: { notification: { lang: "ko" } } };
    const { actions, silent, lang, data } = await deliver({ all: true }, message, "/own/");
    assert.deepEqual(actions.map(({ action, title }) => [action, title]), [["buy", "Buy"], ["later", "Later"]]);
    assert.deepEqual([silent, lang], [true, "ko"]);
    assert.deepEqual(data.actionUrls, { buy: `${siteUrl}/cart`, later: null });
    assert.equal(await until(() => firefox.run(() => self.badge)), 3);
  });

  test("posing as Safari, the worker adds a placeholder only where the site's listener shows nothing", async (t) => {
    await subscribeOwnWorker(t);
    const titles = async () => (await shown("/own/")).map(({ title }) => title);
    const send = (data) => service.call("POST", "/v1/broadcasts", { audience: { all: true }, data });
    await send({ asSafari: true, ownTitle: "Ours" });
    await until(async () => (await titles()).includes("Ours"));
    assert.ok(!(await titles()).includes("127.0.0.1"));
    await send({ asSafari: true });
    await until(async () => (await titles()).includes("127.0.0.1"));
  });

  test("a message without a notification reaches the open page", async () => {
    await subscribe();
    await firefox.run(() => void navigator.serviceWorker.addEventListener("message", ({ data }) => (self.got = data)));
    const { id } = await service.call("POST", "/v1/broadcasts", { audience: { all: true }, data: { score: 2 } });
    const message = await until(() => firefox.run(() => self.got));
    assert.deepEqual(message, { type: "fanfare:push", broadcast: id, data: { score: 2 } });
  });

  test("a user signed as in the manual is taken, and a forged one or an unlisted topic is not", async () => {
    const forged = { userToken: makeUserToken(42, "another secret") };
    for (const details of [forged, expired(42), { userToken: "nonsense" }, { user: "42", signature: "00" }]) {
      assert.deepEqual(await kit("subscribe", details), { code: "invalid_user_token" });
    }
    assert.deepEqual(await kit("subscribe", { topics: ["staff"] }), { code: "topic_not_allowed" });
    assert.deepEqual([await subscriptions(), await kit("state")], [[], "unsubscribed"]);
    assert.equal(await kit("refresh"), null, "a refused subscription must not be registered behind the page's back");

    const id = await subscribe();
    assert.equal(await kit("refresh", signedIn(42)), id);
    await deliver({ users: ["42"] }, { notification: { title: "For you" } });
  });

  test("unsubscribing ends it at Fanfare and at the push service, and a refresh does not undo that", async () => {
    await subscribe({ topics: ["news"] });
    await kit("unsubscribe");
    assert.equal(await kit("refresh"), null);
    assert.deepEqual([await subscriptions(), await kit("state")], [[], "unsubscribed"]);
    await until(() => pushService.channels.size === 0);
  });

  test("a refresh links a user who signs in again after the backend logged the browser out", async () => {
    const details = { topics: ["news"], ...signedIn(42) };
    const id = await subscribe(details);
    const [{ endpoint }] = await subscriptions();
    const logout = await service.call("POST", "/v1/subscriptions/logout", { endpoint, user: "42" });
    assert.equal(logout.logged_out, true);

    assert.equal(await kit("refresh", details), id);
    await deliver({ users: ["42"], topics: ["news"] }, { notification: { title: "Welcome back" } });
  });

  test("a refresh that names no user and changes nothing does not register again", async () => {
    const id = await subscribe({ topics: ["news"] });
    await service.call("DELETE", `/v1/subscriptions/${id}`);
    await kit("refresh", { topics: ["news"] });
    assert.deepEqual(await subscriptions(), []);
  });

  test("a refresh does not bring back an erased user or their topics, but subscribing does", async () => {
    const details = { topics: ["news"], ...signedIn(7) };
    await subscribe(details);
    await service.call("DELETE", "/v1/users/7");
    await kit("refresh", details);
    await kit("refresh", { ...details, ...signedIn(7) });
    assert.deepEqual(await subscriptions(), []);

    await subscribe(details);
    await deliver({ users: ["7"] }, { notification: { title: "Hello again" } });
  });

  test("an expired token changes nothing, and does not keep the browser from following a new address", async () => {
    const id = await subscribe({ topics: ["news"], ...signedIn(42) });
    const [old] = await subscriptions();
    await firefox.run(async () => {
      const { pushManager } = await navigator.serviceWorker.ready;
      await (await pushManager.getSubscription()).unsubscribe();
    });
    assert.deepEqual(await kit("refresh", { topics: [], ...expired(42) }), { code: "invalid_user_token" });
    await replacementOf(old);
    assert.equal(await kit("refresh"), id);
    await deliver({ users: ["42"], topics: ["news"] }, { notification: { title: "Still signed in" } });
  });

  test("after a sign-out the browser stays subscribed, and only a new token signs it in", async () => {
    const ofOtherTab = signedIn(42);
    const id = await subscribe(ofOtherTab);
    await kit("refresh", { topics: ["news"] });
    assert.equal(await kit("signOut"), true);
    assert.deepEqual(await kit("refresh", ofOtherTab), { code: "signed_out" });
    assert.deepEqual(await kit("subscribe", ofOtherTab), { code: "signed_out" });
    assert.equal(await kit("refresh", { topics: ["news"] }), id);
    assert.deepEqual((await subscriptions()).map(({ user, topics }) => [user, topics]), [[null, ["news"]]]);

    await kit("refresh", signedIn(42));
    assert.deepEqual(await users(), ["42"]);
    await kit("refresh", { userToken: null });
    assert.deepEqual(await users(), [null]);
  });

  test("a sign-out overrules a subscribe whose permission prompt is still open", async () => {
    await subscribe();
    const code = await firefox.run(async (url, details) => {
      const { Fanfare } = await import(`${url}/kit/fanfare.js`);
      const prompt = Promise.withResolvers();
      Notification.requestPermission = () => prompt.promise;
      const subscribing = new Fanfare().subscribe(details);
      await new Fanfare().signOut();
      prompt.resolve("granted");
      return subscribing.catch((error) => error.code);
    }, service.url, signedIn(42));
    assert.deepEqual([code, await users()], ["signed_out", [null]]);
  });

  test("a sign-in that reaches the service after the sign-out is undone by the next refresh", async () => {
    await subscribe();
    await firefox.run(() => {
      const send = fetch.bind(self);
      self.fetch = (url, request) => {
        if (!request.body?.includes('"user_token":"')) return send(url, request);
        self.arrive = () => send(url, request);
        return Promise.reject(new TypeError("timed out"));
      };
    });
    assert.deepEqual(await kit("refresh", signedIn(42)), { code: "unreachable" });
    await kit("signOut");
    await firefox.run(() => self.arrive());
    assert.deepEqual(await users(), ["42"]);
    await kit("refresh");
    assert.deepEqual(await users(), [null]);
  });

  const occasions = {
    "the page is reloaded": () => firefox.open(`${siteUrl}/another-page`),
    "the page is back online": () =>
      firefox.run(() => {
        self.fetch = self.onlineFetch;
        dispatchEvent(new Event("online"));
      }),
    "a push arrives": () => service.call("POST", "/v1/broadcasts", { audience: { all: true }, data: {} }),
    "the browser replaces its subscription": async () => {
      const [old] = await subscriptions();
      pushService.forgetBrowser();
      await replacementOf(old);
    },
  };
  for (const [occasion, bringAbout] of Object.entries(occasions)) {
    test(`a sign-out that was made offline is sent when ${occasion}`, async () => {
      await subscribe(signedIn(42));
      await goOffline();
      assert.deepEqual([await kit("signOut"), await users()], [false, ["42"]]);
      await bringAbout();
      await until(async () => (await users())[0] === null);
    });
  }

  test("a sign-out that was made offline does not undo the next sign-in", async () => {
    await subscribe(signedIn(42));
    await goOffline();
    await kit("signOut");
    await firefox.run(() => void (self.fetch = self.onlineFetch));
    await kit("refresh", signedIn(43));
    await kit("refresh");
    assert.deepEqual(await users(), ["43"]);
  });

  test("a refresh adopts a subscription from before the kit, and only warns of an unknown time zone", async () => {
    const { public_key: key } = await service.call("GET", "/v1/public/default/webpush-key");
    const endpoint = await firefox.run(async (applicationServerKey) => {
      console.warn = (text) => (self.warning = text);
      Intl.DateTimeFormat.prototype.resolvedOptions = () => ({ timeZone: "Etc/Unknown" });
      await navigator.serviceWorker.register("/fanfare-sw.js");
      const { pushManager } = await navigator.serviceWorker.ready;
      return (await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey })).endpoint;
    }, key);
    await kit("refresh");
    assert.deepEqual((await subscriptions()).map((found) => [found.endpoint, found.timezone]), [[endpoint, null]]);
    assert.match(await firefox.run(() => self.warning), /^Fanfare: timezone: /);
  });

  test("a page mutes a category for its own browser, through a later subscribe, and unmutes it", async () => {
    await service.call("PUT", "/v1/categories/offers", {});
    assert.deepEqual(await kit("mute", "offers"), { code: "not_subscribed" });
    await subscribe();
    assert.deepEqual(await kit("mute", "ofers"), { code: "unknown_category" });
    await kit("mute", "offers");
    await subscribe({ topics: ["offers"] });
    const offer = { audience: { all: true }, category: "offers", notification: { title: "Sale" } };
    assert.deepEqual((await service.call("POST", "/v1/broadcasts?wait=30", offer)).stats.cancellations, { muted: 1 });
    await kit("unmute", "offers");
    await deliver(offer.audience, offer);
  });

  test("a worker that is missing is named as the cause", async () => {
    assert.deepEqual(await kit("subscribe", {}, { worker: "/missing/sw.js" }), { code: "worker_failed" });
  });

  test("the worker follows a subscription that the browser replaces, with no page open", async () => {
    await subscribe({ topics: ["offers"], attributes: { theme: "dark" }, ...signedIn(42) });
    const [old] = await subscriptions();
    await firefox.open("about:blank");
    pushService.forgetBrowser();
    await replacementOf(old);
    await firefox.open(siteUrl);
    const audience = { users: ["42"], topics: ["offers"], where: { theme: "dark" } };
    await deliver(audience, { notification: { title: "Still here" } });
  });

  test("the next page load follows a changed VAPID key, and keeps the user and the topics", async () => {
    await subscribe({ topics: ["offers"], ...signedIn(42) });
    const [old] = await subscriptions();
    const { FANFARE_WEBPUSH__PRIVATE_KEY: oldKey } = settings;
    await restartService({ FANFARE_WEBPUSH__PRIVATE_KEY: newVapidKey(), FANFARE_WEBPUSH__OLD_KEYS: oldKey });
    await deliver({ users: ["42"] }, { notification: { title: "Still under the old key" } });
    await firefox.open(`${siteUrl}/another-page`);
    await replacementOf(old);
    await deliver({ users: ["42"], topics: ["offers"] }, { notification: { title: "Under the new key" } });
  });

  for (const [situation, oldKeyIsListed] of [["is still listed", true], ["is no longer listed", false]]) {
    test(`a subscription that the browser renews under an old key that ${situation} is reached`, async (t) => {
      await restartService({});
      await subscribeOwnWorker(t);
      const [old] = await subscriptions();
      await restartService({
        FANFARE_WEBPUSH__PRIVATE_KEY: newVapidKey(),
        FANFARE_WEBPUSH__OLD_KEYS: oldKeyIsListed ? settings.FANFARE_WEBPUSH__PRIVATE_KEY : undefined,
      });
      await firefox.run(async () => {
        const registration = await navigator.serviceWorker.getRegistration("/own/");
        registration.active.postMessage("renew");
      });
      await replacementOf(old);
      await deliver({ all: true }, { notification: { title: "Renewed" } }, "/own/");
    });
  }

  test("under a key that the app has dropped, a mute is refused but a sign-out is not", async () => {
    await restartService({});
    await service.call("PUT", "/v1/categories/offers", {});
    await subscribe(signedIn(42));
    await restartService({ FANFARE_WEBPUSH__PRIVATE_KEY: newVapidKey() });
    assert.deepEqual(await kit("mute", "offers"), { code: "unknown_vapid_key" });
    assert.deepEqual([await kit("signOut"), await users()], [true, [null]]);
  });

  test("without public.origins the kit says so, and the console's one click still shows a notification", async () => {
    await restartService({ FANFARE_PUBLIC__ORIGINS: undefined });
    assert.deepEqual(await kit("subscribe"), { code: "unreachable" });

    await firefox.open(`${service.url}/console/#key=${API_KEY}`);
    await until(() => firefox.run(() => Boolean(document.querySelector(".try-it button"))));
    await firefox.run(() => document.querySelector(".try-it button").click());
    await until(() => firefox.run(() => document.querySelector(".try-it").textContent.includes("It arrived")));
    assert.deepEqual((await shown("/kit/console/default/")).map(({ title }) => title), ["Hello from Fanfare"]);
    assert.equal((await subscriptions()).length, 1);
  });
});
