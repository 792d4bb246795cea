// Tests the packed client for React Native against the service and the sandbox, on pretend phones.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { on, once } from "node:events";
import { copyFile, readFile, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { after, before, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";

import { Stack } from "../../loadtest/lib/stack.js";
import { installSdk } from "./sdk/install.js";
import { Phone } from "./sdk/phone.js";

const ROOT = resolve(import.meta.dirname, "../..");
const PYTHON = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "fanfare-tools/python/bin/python");
const SECRET = "a-secret-of-at-least-thirty-two-bytes";
const SETTINGS = {
  FANFARE_PUBLIC__PHONES: "true",
  FANFARE_PUBLIC__SECRET: SECRET,
  FANFARE_PUBLIC__TOPICS: "news,sport,recipes",
  FANFARE_PUBLIC__ATTRIBUTES: "theme",
};
const PLATFORMS = {
  "Expo on iOS": { library: "expo", os: "ios" },
  "Expo on Android": { library: "expo", os: "android" },
  "Firebase on iOS": { library: "firebase", os: "ios" },
  "Firebase on Android, with installation ids": { library: "firebase", os: "android", usesInstallationIds: true },
};
// An event that never comes fails its group of tests after this long.
const DEADLINE = { timeout: 120_000 };

const run = promisify(execFile);
const stack = new Stack();
let sandbox, service, app, sdk, backend;

before(async () => {
  app = await stack.directory();
  sandbox = await stack.sandbox();
  [service, sdk] = await Promise.all([stack.service({ ...sandbox.settings, ...SETTINGS }), installSdk(app)]);
  await service.call("PUT", "/v1/categories/offers", { title: "Offers" });
  await service.call("PUT", "/v1/categories/tips", { title: "Tips" });
  await writeFile(join(app, "backend.js"), await backendExample("js"));
  backend = await import(pathToFileURL(join(app, "backend.js")));
});

after(() => stack.close());

/** Returns the guide's lines that sign a user token. */
async function backendExample(language) {
  const guide = await readFile(join(ROOT, "docs/phones.md"), "utf8");
  const section = guide.slice(guide.indexOf("\n## Sign users in"));
  return new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``).exec(section)[1];
}

function newPhone(t, platform, url = service.url) {
  const phone = new Phone(sdk, url, platform);
  t.after(() => phone.kill());
  return phone;
}

/** The id is not ASCII, because the client has to read it back from the token. */
function newUser(t, name) {
  const id = `${name}-ü-${randomUUID()}`;
  const now = t.mock.method(Date, "now", () => Date.UTC(2020, 0));
  const expiredToken = backend.userToken(id, SECRET);
  now.mock.restore();
  return { id, token: backend.userToken(id, SECRET), expiredToken };
}

/** Returns a running app, where a user is signed in and follows `news`. */
async function signedInApp(t, platform) {
  const phone = newPhone(t, platform);
  const ana = newUser(t, "ana");
  const push = phone.launch();
  await push.signIn(ana.token);
  await push.addTopics("news");
  const { id } = await push.sync();
  return { phone, push, ana, id };
}

async function preferencesOf(push) {
  const { user, topics, muted } = await push.sync();
  return { user, topics, muted };
}

/** Sends a broadcast, and returns its id, all its `messages`, and the `message` for the phone's present token. */
async function send(phone, broadcast) {
  await sandbox.call("DELETE", "/calls");
  const { id } = await service.call("POST", "/v1/broadcasts?wait=30", { notification: { title: "Hi" }, ...broadcast });
  const messages = await sandbox.call("GET", "/messages");
  return { id, messages, message: messages.find(({ name }) => name === phone.name) };
}

async function reaches(phone, audience, category) {
  const { message } = await send(phone, { audience, category });
  return message !== undefined;
}

/** Resolves once the service has accepted a request that the client has made by itself. */
async function accepted(phone, matches) {
  for await (const [request, status] of on(phone.app, "answer")) {
    if (status < 300 && matches(request.body)) return;
  }
}

const isSignOut = (body) => body.user_token === null;

function problem(status, code, headers) {
  return Response.json({ status, code, detail: "staged by the test" }, { status, headers });
}

describe("a whole life", DEADLINE, () => {
  for (const [name, platform] of Object.entries(PLATFORMS)) {
    test(`nothing reaches the wrong user with ${name}`, async (t) => {
      const phone = newPhone(t, platform);
      const ana = newUser(t, "ana");
      const ben = newUser(t, "ben");
      const reached = async () => ({
        ana: await reaches(phone, { users: [ana.id] }),
        ben: await reaches(phone, { users: [ben.id] }),
        news: await reaches(phone, { topics: ["news"] }),
        sport: await reaches(phone, { topics: ["sport"] }),
        offers: await reaches(phone, { all: true }, "offers"),
        tips: await reaches(phone, { all: true }, "tips"),
      });
      const asNobody = { ana: false, ben: false, news: false, sport: false, offers: true, tips: true };
      const asAna = { ...asNobody, ana: true, news: true, offers: false };
      const asBen = { ...asNobody, ben: true, sport: true, tips: false };

      // The app is installed, and registers by itself.
      let push = phone.launch();
      await accepted(phone, (body) => body.timezone);
      const { id, categories } = await push.sync();
      assert.deepEqual(categories.map(({ title }) => title), ["Offers", "Tips"]);
      assert.deepEqual(await reached(), asNobody);

      // Ana signs in.
      await push.signIn(ana.token);
      await push.setTopics(["news"]);
      await push.setAttributes({ theme: "dark" });
      await push.mute("offers");
      await push.sync();
      assert.deepEqual(await reached(), asAna);

      // The token changes, and the old one gets nothing more.
      phone.refreshToken();
      await accepted(phone, (body) => [body.token, body.fid].includes(phone.token));
      assert.deepEqual(await reached(), asAna);
      const { messages } = await send(phone, { audience: { users: [ana.id] } });
      assert.equal(messages.length, 1);

      // Offline, the phone passes to Ben, gets another token, and is restarted.
      phone.isOnline = false;
      await push.addTopics("recipes");
      await push.signOut();
      await push.signIn(ben.token);
      await push.addTopics("sport");
      await push.mute("tips");
      phone.refreshToken();
      await assert.rejects(push.sync(), { code: "unreachable" });
      phone.kill();

      // The network could fail again after any request, so each state in between must be right too.
      const states = [];
      phone.network = async (request, forward) => {
        const response = await forward();
        states.push(await service.call("GET", `/v1/subscriptions/${id}`));
        return response;
      };
      phone.isOnline = true;
      push = phone.launch();
      await push.sync();
      assert.deepEqual([...new Set(states.map(({ user }) => user))], [ana.id, null, ben.id]);
      for (const { user, token, fid, topics, muted = [], attributes = {} } of states) {
        const has = (...names) => names.some((name) => [...topics, ...muted].includes(name));
        if (user !== ana.id) assert.ok(!has("news", "recipes") && !attributes.theme);
        if (user !== ben.id) assert.ok(!has("sport", "tips"));
        if (user === ben.id) assert.ok(!has("offers"));
        if (user === ana.id) assert.notEqual(token ?? fid, phone.token);
      }
      assert.deepEqual(await reached(), asBen);

      // Ben reinstalls the app, and the phone keeps its token. He is signed in before the first request.
      phone.uninstall();
      phone.isOnline = false;
      push = phone.launch();
      await push.signIn(ben.token);
      phone.isOnline = true;
      await push.sync();
      assert.deepEqual(await reached(), asBen);

      // After another reinstall nobody signs in. Ben's mute stays until Ana takes the phone again.
      phone.uninstall();
      push = phone.launch();
      await push.sync();
      assert.deepEqual(await reached(), { ...asNobody, tips: false });
      await push.signIn(ana.token);
      const last = await push.sync();
      assert.equal(last.id, id);
      assert.deepEqual(await reached(), { ...asNobody, ana: true });
      assert.deepEqual(phone.problems.filter((code) => code !== "unreachable"), []);
    });
  }
});

describe("messages", DEADLINE, () => {
  const SHIPPED = {
    track: true,
    notification: { title: "Shipped", url: "https://shop.example/orders/1001", image: "https://shop.example/box.png" },
    data: { order: 1001, zip: "01234", gift: true, note: null, parcel: { sizes: [1.5, "ü"] }, body: "plain" },
  };
  const DATA = { order: "1001", zip: "01234", gift: "true", note: "null", parcel: '{"sizes":[1.5,"ü"]}', body: "plain" };

  const sendShipped = (phone, id) => send(phone, { ...SHIPPED, audience: { subscriptions: [id] } });
  const essentialsOf = ({ broadcast, url, data }) => ({ broadcast, url, data });

  async function engagementOf(broadcast) {
    const { engagement } = await service.call("GET", `/v1/broadcasts/${broadcast}`);
    return engagement;
  }

  for (const [name, platform] of Object.entries(PLATFORMS)) {
    test(`a message and its click are handled and reported with ${name}`, async (t) => {
      const { phone, push, id } = await signedInApp(t, platform);
      const sent = await sendShipped(phone, id);
      const expected = { broadcast: sent.id, url: SHIPPED.notification.url, data: DATA };

      const arrival = once(phone.app, "message");
      const shown = phone.receive(sent.message, { inForeground: true });
      const [message] = await arrival;
      assert.deepEqual(essentialsOf(message), expected);
      await accepted(phone, (body) => body.event === "received");
      assert.deepEqual(await engagementOf(sent.id), { received: 1, clicked: 0 });

      phone.tap(shown);
      const [click] = await once(phone.app, "click");
      assert.deepEqual(essentialsOf(click), expected);
      assert.equal(click.action, undefined);
      await push.sync();
      assert.deepEqual(await engagementOf(sent.id), { received: 1, clicked: 1 });
    });

    test(`a click that starts the app offline is handled once, and reported later with ${name}`, async (t) => {
      const { phone, id } = await signedInApp(t, platform);
      phone.kill();
      const sent = await sendShipped(phone, id);
      const shown = phone.receive(sent.message, { inForeground: false });
      phone.isOnline = false;
      phone.tap(shown);
      const push = phone.launch();
      const [click] = await once(phone.app, "click");
      assert.deepEqual(essentialsOf(click), { broadcast: sent.id, url: SHIPPED.notification.url, data: DATA });

      // The library announces the same tap, and gives it again after a restart.
      phone.tap(shown);
      await assert.rejects(push.sync(), { code: "unreachable" });
      phone.isOnline = true;
      await phone.launch().sync();
      assert.equal(phone.clicks.length, 1);
      assert.deepEqual(await engagementOf(sent.id), { received: 1, clicked: 1 });
    });
  }

  test("a button's id is reported, and a dismissal or a local notification is no click", async (t) => {
    const { phone, push, id } = await signedInApp(t, { os: "ios" });
    const sent = await sendShipped(phone, id);
    const shown = phone.receive(sent.message, { inForeground: false });
    phone.tap(shown, "com.apple.UNNotificationDismissActionIdentifier");
    phone.tap(phone.receive({ service: "local", payload: { broadcast: "mine" } }, { inForeground: true }));
    phone.tap(shown, "track");
    await once(phone.app, "click");
    await push.sync();
    assert.deepEqual(phone.clicks.map(({ action }) => action), ["track"]);
    const { items } = await service.call("GET", `/v1/broadcasts/${sent.id}/deliveries`);
    assert.equal(items[0].clicked_action, "track");
  });

  test("a background handler reports a receipt, and a refused one does not block it", async (t) => {
    const { phone, id } = await signedInApp(t, { library: "firebase" });
    const sent = await sendShipped(phone, id);
    const push = phone.launchInBackground();
    await push.reportReceived(undefined);
    await push.reportReceived({ receipt: "forged" });
    await push.reportReceived(sent.message.payload.data);
    assert.deepEqual(phone.problems, ["invalid_receipt"]);
    assert.deepEqual(await engagementOf(sent.id), { received: 1, clicked: 0 });
  });

  test("Live Activity tokens are listed, and a running activity's goes with its user", async (t) => {
    const { phone, push, ana } = await signedInApp(t, { os: "ios" });
    const ben = newUser(t, "ben");
    const hex = (name) => Buffer.from(name).toString("hex");
    const recipientsOf = async (broadcast) => {
      const { messages } = await send(phone, broadcast);
      return messages.map(({ name }) => name);
    };
    const update = { live_activity: { event: "update", id: "order-1", state: { minutes: 5 } } };
    const startFor = (user) => ({
      audience: { users: [user.id] },
      live_activity: { event: "start", id: "order-2", type: "Delivery", attributes: {}, state: { minutes: 9 } },
    });

    await push.setLiveActivities([
      { token: hex("good-starter"), type: "Delivery" },
      { token: hex("good-activity"), id: "order-1" },
    ]);
    await push.sync();
    assert.deepEqual(await recipientsOf(startFor(ana)), ["good-starter"]);
    assert.deepEqual(await recipientsOf(update), ["good-activity"]);

    await push.signIn(ben.token);
    await push.sync();
    assert.deepEqual(await recipientsOf(startFor(ana)), []);
    assert.deepEqual(await recipientsOf(startFor(ben)), ["good-starter"]);
    assert.deepEqual(await recipientsOf(update), []);
    assert.deepEqual(phone.problems, []);
  });
});

describe("signing in and out", DEADLINE, () => {
  test("a refused sign-in signs the earlier user out, and its changes wait for a new token", async (t) => {
    const { phone, push } = await signedInApp(t);
    const ben = newUser(t, "ben");
    await push.signIn(ben.expiredToken);
    await push.addTopics("sport");
    await push.mute("tips");
    assert.deepEqual(await preferencesOf(push), { user: null, topics: [], muted: [] });
    assert.deepEqual(phone.problems, ["invalid_user_token"]);

    const restarted = phone.launch();
    await restarted.signIn(ben.token);
    assert.deepEqual(await preferencesOf(restarted), { user: ben.id, topics: ["sport"], muted: ["tips"] });
  });

  test("changes that wait for a refused sign-in never reach the next user", async (t) => {
    const { push, ana } = await signedInApp(t);
    await push.signIn(newUser(t, "ben").expiredToken);
    await push.addTopics("sport");
    await push.mute("tips");
    await push.sync();
    await push.signIn(ana.token);
    assert.deepEqual(await preferencesOf(push), { user: ana.id, topics: [], muted: [] });
  });

  test("an expired token of the user who is signed in costs them nothing", async (t) => {
    const { push, ana } = await signedInApp(t);
    await push.signIn(ana.expiredToken);
    await push.addTopics("sport");
    assert.deepEqual(await preferencesOf(push), { user: ana.id, topics: ["news", "sport"], muted: [] });
  });

  test("a sign-in without a token signs the earlier user out", async (t) => {
    const { phone, push } = await signedInApp(t);
    await push.signIn(undefined);
    await push.addTopics("sport");
    assert.deepEqual(await preferencesOf(push), { user: null, topics: [], muted: [] });
    assert.deepEqual(phone.problems, ["invalid_user_token"]);
  });

  test("a user who came and went while the phone was offline is never signed in", async (t) => {
    const { phone, push } = await signedInApp(t);
    const ben = newUser(t, "ben");
    phone.isOnline = false;
    await push.signIn(ben.token);
    await push.mute("tips");
    await push.signOut();
    await push.addTopics("recipes");
    phone.isOnline = true;
    assert.deepEqual(await preferencesOf(push), { user: null, topics: ["recipes"], muted: [] });
    assert.ok(phone.requests.every(({ body }) => body.user_token !== ben.token));
  });

  test("a sign-in that arrives after its sign-out is undone at the next start", async (t) => {
    const { phone, push, ana } = await signedInApp(t);
    let arriveLate;
    phone.network = (request, forward) => {
      if (arriveLate || !request.body.user_token) return forward();
      arriveLate = forward;
      throw new Error("timed out");
    };
    await push.signIn(ana.token);
    await once(phone.app, "problem");
    await push.signOut();
    await push.sync();
    await arriveLate();
    phone.launch();
    await accepted(phone, isSignOut);
    assert.equal(await reaches(phone, { users: [ana.id] }), false);
  });

  test("a sign-out is sent even if the phone gives no token, or one that is refused", async (t) => {
    const breakages = {
      no_token: (phone) => (phone.hasTokenService = false),
      invalid_address: (phone) => (phone.name = "ExponentPushToken[abc]"),
    };
    for (const [code, breakPhone] of Object.entries(breakages)) {
      const { phone } = await signedInApp(t);
      breakPhone(phone);
      const push = phone.launch();
      await push.signOut();
      assert.deepEqual(await preferencesOf(push), { user: null, topics: [], muted: [] });
      assert.deepEqual(new Set(phone.problems), new Set([code]));
    }
  });

  test("a sign-out outlasts every answer that is not Fanfare's acceptance", async (t) => {
    const { phone, push } = await signedInApp(t);
    const answers = [
      () => new Response("<h1>Hotel Wi-Fi</h1>"),
      () => Response.json({ welcome: true }),
      () => new Response("Forbidden", { status: 403 }),
      () => problem(404, "public_routes_off"),
      () => problem(422, "invalid_value"),
      () => problem(503, "store_unavailable"),
    ];
    phone.isOnline = false;
    await push.signOut();
    await assert.rejects(push.sync());
    for (const answer of answers) {
      phone.network = (request, forward) => (isSignOut(request.body) ? answer() : forward());
      phone.isOnline = true;
      await assert.rejects(push.sync(), sdk.FanfareError);
    }
    phone.network = (request, forward) => forward();
    assert.deepEqual(await preferencesOf(push), { user: null, topics: [], muted: [] });
  });

  test("signing out at every start keeps the topics of a phone without a user", async (t) => {
    const { phone, push } = await signedInApp(t);
    await push.signOut();
    await push.addTopics("recipes");
    await push.sync();
    const restarted = phone.launch();
    await restarted.signOut();
    assert.deepEqual(await preferencesOf(restarted), { user: null, topics: ["recipes"], muted: [] });
  });

  test("a phone whose subscription was deleted registers again, without its user's changes", async (t) => {
    const { push, id } = await signedInApp(t);
    const ben = newUser(t, "ben");
    await service.call("DELETE", `/v1/subscriptions/${id}`);
    await push.addTopics("sport");
    assert.deepEqual(await preferencesOf(push), { user: null, topics: [], muted: [] });
    await push.signIn(ben.token);
    assert.deepEqual(await preferencesOf(push), { user: ben.id, topics: [], muted: [] });
  });
});

describe("the queue", DEADLINE, () => {
  test("changes keep their order without being awaited, and refused ones block nothing", async (t) => {
    const { phone, push, ana } = await signedInApp(t);
    await Promise.all([
      push.addTopics("staff"),
      push.setTopics(["sport", "recipes"]),
      push.mute("nonsense"),
      push.mute("offers", "tips"),
      push.setAttributes({ plan: "gold" }),
      push.removeTopics("recipes"),
      push.unmute("offers"),
    ]);
    assert.deepEqual(await preferencesOf(push), { user: ana.id, topics: ["sport"], muted: ["tips"] });
    assert.deepEqual(phone.problems, ["topic_not_allowed", "unknown_category", "attribute_not_allowed"]);
  });

  test("the result is the same after a crash at any request", async (t) => {
    let hasCrashed = true;
    for (let crashAt = 1; hasCrashed; crashAt += 1) {
      const { phone, push } = await signedInApp(t);
      const ben = newUser(t, "ben");
      phone.isOnline = false;
      await push.mute("offers");
      await push.signIn(ben.expiredToken);
      await push.addTopics("sport");
      await push.signIn(ben.token);
      await push.mute("tips");
      phone.kill();

      // The service has acted on the request, and the app dies before it can note that.
      let answered = 0;
      phone.network = async (request, forward) => {
        const response = await forward();
        answered += 1;
        if (answered === crashAt) phone.kill();
        return response;
      };
      phone.isOnline = true;
      await Promise.allSettled([phone.launch().sync()]);
      hasCrashed = answered >= crashAt;
      phone.network = (request, forward) => forward();
      const expected = { user: ben.id, topics: ["sport"], muted: ["tips"] };
      assert.deepEqual(await preferencesOf(phone.launch()), expected, `after a crash at request ${crashAt}`);
    }
  });

  test("after a 503, nothing is sent until Retry-After has passed, and then all is", async (t) => {
    const { phone, push, ana } = await signedInApp(t);
    t.mock.timers.enable({ apis: ["setTimeout"] });
    phone.network = () => problem(503, "store_unavailable", { "retry-after": "120" });
    await push.addTopics("sport");
    await once(phone.app, "problem");
    const requestCount = phone.requests.length;
    phone.network = (request, forward) => forward();

    t.mock.timers.tick(119_000);
    await push.signOut();
    await assert.rejects(push.sync(), { code: "store_unavailable", retryAfterMs: 120_000 });
    assert.equal(phone.requests.length, requestCount);

    t.mock.timers.tick(31_000);
    t.mock.timers.reset();
    await accepted(phone, isSignOut);
    assert.equal(await reaches(phone, { users: [ana.id] }), false);
  });

  test("the service's own 429 is obeyed", async (t) => {
    const strict = await stack.service({ ...sandbox.settings, ...SETTINGS, FANFARE_PUBLIC__PHONE_RATE: "1" });
    const phone = newPhone(t, {}, strict.url);
    const push = phone.launch();
    const refusal = once(phone.app, "problem");
    await Promise.all(["news", "sport", "recipes"].map((topic) => push.addTopics(topic)));
    const [error] = await refusal;
    assert.equal(error.code, "rate_limited");
    assert.ok(error.retryAfterMs > 0);
    const requestCount = phone.requests.length;
    await assert.rejects(push.sync(), { code: "rate_limited" });
    assert.equal(phone.requests.length, requestCount);
  });

  test("a missing token and a request without an answer are tried again unasked", async (t) => {
    const phone = newPhone(t);
    t.mock.timers.enable({ apis: ["setTimeout"] });
    phone.hasTokenService = false;
    phone.launch();
    await once(phone.app, "problem");

    const hanging = Promise.withResolvers();
    phone.hasTokenService = true;
    phone.network = () => new Promise(() => hanging.resolve());
    t.mock.timers.tick(2000);
    await hanging.promise;
    t.mock.timers.tick(20_000);
    await once(phone.app, "problem");
    assert.deepEqual(phone.problems, ["no_token", "unreachable"]);

    phone.network = (request, forward) => forward();
    t.mock.timers.tick(2000);
    t.mock.timers.reset();
    await accepted(phone, (body) => body.token === phone.token);
  });

  test("a sign-out that cannot be stored says so, and is still sent", async (t) => {
    const { phone, push } = await signedInApp(t);
    t.mock.method(phone.storage, "set", () => assert.fail("the disk is full"));
    await assert.rejects(push.signOut(), { code: "storage_failed" });
    await accepted(phone, isSignOut);
  });

  test("a damaged storage leaves nobody signed in", async (t) => {
    const { phone } = await signedInApp(t);
    phone.kill();
    phone.storage.set("fanfare.default", '{"secr');
    assert.deepEqual(await preferencesOf(phone.launch()), { user: null, topics: [], muted: [] });
  });
});

describe("registering", DEADLINE, () => {
  test("a start costs one request, under a secret that is kept and does not come from Math.random", async (t) => {
    t.mock.method(Math, "random", () => 0);
    const secrets = new Set();
    for (const platform of Object.values(PLATFORMS)) {
      const phone = newPhone(t, platform);
      await phone.launch().sync();
      const firstRun = phone.requests.splice(0);
      const push = phone.launch();
      await accepted(phone, (body) => body.timezone);
      await push.sync();
      // The GET is that of `sync`.
      assert.deepEqual(phone.requests.map(({ method }) => method), ["PUT", "GET"]);
      assert.equal(phone.requests[0].headers.authorization, firstRun[0].headers.authorization);
      secrets.add(firstRun[0].headers.authorization);
    }
    assert.equal(secrets.size, Object.keys(PLATFORMS).length);
  });

  test("without a cryptographic source, nothing is registered", async (t) => {
    const phone = newPhone(t, { library: "firebase" });
    t.mock.getter(globalThis, "crypto", () => undefined);
    await assert.rejects(phone.launch().sync(), { code: "no_random_source" });
    assert.deepEqual(phone.requests, []);
  });

  test("a development build registers in Apple's development environment", async (t) => {
    const environments = [["development", "sandbox"], ["production", "production"], [null, "production"]];
    for (const [apsEnvironment, expected] of environments) {
      const { id } = await newPhone(t, { os: "ios", apsEnvironment }).launch().sync();
      const { environment } = await service.call("GET", `/v1/subscriptions/${id}`);
      assert.equal(environment, expected);
    }
  });

  // Every other test signs its tokens with the guide's lines for Node.
  test("the guide's lines for Python sign a user in", async (t) => {
    const program = `${await backendExample("python")}\nprint(user_token(42, "${SECRET}"))`;
    const { stdout } = await run(PYTHON, ["-c", program]);
    const push = newPhone(t).launch();
    await push.signIn(stdout.trim());
    assert.deepEqual(await preferencesOf(push), { user: "42", topics: [], muted: [] });
  });

  test("an app passes the type check against the installed declarations", async () => {
    await copyFile(join(import.meta.dirname, "sdk/app.ts"), join(app, "app.ts"));
    const flags = "--noEmit --strict --module preserve --target es2022 --lib es2022,dom".split(" ");
    const checking = run(join(ROOT, "node_modules/.bin/tsc"), [...flags, "app.ts"], { cwd: app });
    await checking.catch(({ message, stdout }) => assert.fail(message + stdout));
  });
});
