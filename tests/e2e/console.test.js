// Watching and steering in the console: broadcasts, subscriptions, destinations, keys, and a service that is away.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { test } from "node:test";
import {
  MARKUP, PHONE, allowFailed, assertInView, broadcast, button, compose, dialog, field, figure, gone, hurryUntil, link,
  open, page, region, restartService, sandbox, see, service, shownBroadcast, signIn, state, stopClock, subscribe,
  useConsole,
} from "./browser/console.js";
import { until } from "./browser/until.js";

useConsole();

const cell = (column, within = page) => within.locator(`td[data-label="${column}"]`).first();

async function addStaging() {
  await link("Add an app").click();
  await signIn("staging-key");
  await see("No campaigns yet");
}

test("a broadcast shows its progress, and is paused, resumed, slowed and cancelled", async () => {
  const body = { audience: { topics: ["crowd"] }, notification: { title: "Paced" }, rate: 3 };
  await open(`broadcasts/${(await broadcast(body)).id}`);
  await button("Pause").focus();
  const first = await figure("success");
  await until(async () => (await figure("success")) > first);
  // The focus has outlived the redrawing, and outlives the button's change of name.
  await page.keyboard.press("Enter");
  await state("paused");
  assert.equal((await shownBroadcast()).state, "paused");
  await page.locator("button:focus:not([aria-disabled])").waitFor();
  await page.keyboard.press("Enter");
  await state("sending");

  await button("Change rate").click();
  await field("Messages a second").fill("0");
  await button("Set rate").click();
  await see("above zero", dialog().getByRole("alert"));
  await field("Messages a second").fill("2");
  await button("Set rate").click();
  await see("2 a second");

  await button("Cancel").click();
  await button("Cancel broadcast").click();
  await state("cancelled");
  assert.ok((await figure("cancelled")) > 0);
  assert.equal((await figure("cancelled")) + (await figure("success")), 100);
});

test("a double click or a double press on Pause pauses once", async (context) => {
  const { id } = await broadcast({ audience: { topics: ["crowd"] }, notification: { title: "Slow" }, rate: 0.1 });
  await open(`broadcasts/${id}`);
  const asked = [];
  page.on("request", (request) => request.method() === "POST" && asked.push(request.url().split("/").at(-1)));
  await button("Pause").click();
  // However slow, the second click of a double click is marked as one.
  await button("Resume").and(page.locator(":not([aria-disabled])")).waitFor();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  assert.equal((await shownBroadcast()).state, "paused");
  assert.deepEqual(asked, ["pause"]);

  await stopClock(context);
  await page.keyboard.press("Enter");
  await button("Pause").waitFor();
  await page.keyboard.press("Enter");
  await service.call("POST", `/v1/broadcasts/${id}/cancel`);
  assert.deepEqual(asked, ["pause", "resume"]);
});

test("a broadcast's deliveries are live and lead to their user, and its figures and state are truthful", async () => {
  await subscribe({ token: "gone-ann", user: MARKUP, topics: ["live"] });
  await service.call("PATCH", "/v1/destinations/fcm", { held: true });
  await service.call("PATCH", "/v1/destinations/apns:production", { held: true });
  await subscribe({ channel: "apns", token: Buffer.from("good-bob").toString("hex"), topics: ["live"] });
  const { id } = await broadcast({ audience: { topics: ["live"] }, notification: { title: "Live" } });
  await open(`broadcasts/${id}`);
  const row = region("Deliveries").getByRole("row", { name: /fcm/ });
  await see("Pending", row);
  await service.call("PATCH", "/v1/destinations/fcm", { held: false });
  await see("Gone", row);
  await service.call("POST", `/v1/broadcasts/${id}/cancel`);
  await service.call("PATCH", "/v1/destinations/apns:production", { held: false });
  await see("1", cell("Cancelled", region("Outcomes").getByRole("row", { name: /^APNs/ })));
  await link(/^sub_/, row).click();
  await link(MARKUP).click();
  await see("Gone", region("Devices"));

  const send = (audience, title) => broadcast({ audience, notification: { title } }, "?wait=20");
  await send({ topics: ["nobody"] }, "Empty");
  const failed = await send({ recipients: [{ channel: "fcm", token: "gone-bob" }] }, "Failed");
  await open("broadcasts");
  await see("1", cell("Cancelled", page.getByRole("row", { name: /^Live/ })));
  await see("No recipients", page.getByRole("row", { name: /^Empty/ }));
  await open(`broadcasts/${failed.id}`);
  await state("nobody_reached");
  await see("Nobody was reached");
});

test("a destination is held, released and given a rate", async () => {
  const fcm = () => service.call("GET", "/v1/destinations/fcm");
  const row = page.getByRole("row", { name: /^fcm/ });
  await open("destinations");
  for (const [verb, label, held] of [["Hold", "Held", true], ["Release", "Ready", false]]) {
    await button(`${verb}: fcm`).click();
    await button(verb, dialog()).click();
    await see(label, row);
    assert.equal((await fcm()).held, held);
  }
  for (const [typed, label, rate] of [["250", "250/s", 250], ["", "10,000/s", 10_000]]) {
    await button("Change rate: fcm").click();
    await field("Requests a second").fill(typed);
    await button("Set rate").click();
    await see(label, row);
    assert.equal((await fcm()).rate, rate);
  }
});

test("subscriptions are paged, filtered, edited, deleted and erased", async () => {
  const user = `a/b ${MARKUP}`;
  const add = (token) => subscribe({ token, user, topics: ["x, y"] });
  const [first, second] = [await add("good-a"), await add("good-b"), await add("good-c")];
  await open("subscriptions");
  await button("crowd 100").click();
  await see("good-crowd-19");
  await button("Next").click();
  await see("good-crowd-39");
  await button("Previous").click();
  await see("good-crowd-19");

  await field("Topic").fill("");
  await field("User").fill(user);
  await page.keyboard.press("Enter");
  await button(`Delete: ${first.id}`).click();
  await button("Delete", dialog()).click();
  await page.getByText(first.id).first().waitFor({ state: "detached" });
  await button(`Topics: ${second.id}`).click();
  await field("Topic names").fill(`${await field("Topic names").inputValue()}, z`);
  await button("Save").click();
  await dialog().waitFor({ state: "detached" });
  assert.deepEqual((await service.call("GET", `/v1/subscriptions/${second.id}`)).topics, ["x, y", "z"]);

  await button("Erase a user").click();
  await button("Erase").click();
  await see(`Erased 2 subscriptions and the history of the user “${user}”`);
  await see("No subscriptions match");
});

test("an erased user's id is trimmed, and an unknown one is nobody", async () => {
  await subscribe({ token: "good-42", user: "42" });
  const spaced = await subscribe({ token: "good-spaced", user: " 42 " });
  await open("subscriptions");
  await button("Erase a user").click();
  await field("User id").fill("41");
  await button("Erase").click();
  await see("Nobody has the id “41”", dialog());
  await field("User id").fill(" 42 ");
  await button("Erase").click();
  await see("Erased 1 subscription of the user “42”");
  await field("User").fill('" 42 "');
  await button("Filter").click();
  await link(spaced.id).click();
  allowFailed("404");
  await button("Delete").click();
  await button("Delete", dialog()).click();
  await see("No such subscription");
});

test("the topics' chips follow an edit", async () => {
  const { id } = await subscribe({ token: "good-chips", topics: ["before"] });
  await open("subscriptions");
  await button("before 1").click();
  await button(`Topics: ${id}`).click();
  await field("Topic names").fill("after");
  await button("Save").click();
  await button("after 1").waitFor();
  assert.equal(await button(/^before/).count(), 0);
});

test("a link's key leaves the address bar; apps are kept apart, and signing out takes all keys", async () => {
  assert.equal(page.url(), `${service.url}/console/#/broadcasts`);
  await compose("few", "A private draft");
  await addStaging();
  assert.equal(await field("App").inputValue(), "staging");
  await open("compose");
  assert.equal(await field("Title").inputValue(), "");
  await open("subscriptions");
  await see("No subscriptions here");
  await field("App").selectOption("default");
  await see("good-0");
  await button("Sign out").click();
  await field("API key").waitFor();
  assert.deepEqual(await page.evaluate(() => [sessionStorage.length, localStorage.length]), [0, 0]);
});

test("a revoked key is given as the reason for signing in again, and the draft waits", async () => {
  allowFailed("401");
  await addStaging();
  await compose("few", "Interrupted");
  await restartService(() => {}, { FANFARE_APPS__STAGING__API_KEY: "rotated-key" });
  await page.reload();
  await see("no longer accepts the key of “staging”");
  await open("compose");
  await signIn("rotated-key");
  await see("Interrupted", region("Preview"));
});

test("a dialog whose key is refused makes its change in no other app", async () => {
  allowFailed("401");
  await link("Add an app").click();
  await restartService(() => {}, { FANFARE_APPS__STAGING__API_KEY: "staging-key" });
  await signIn("staging-key");
  await see("No campaigns yet");
  await open("keys");
  await see("No keys yet");
  await button("New key").click();
  await field("Name").fill("astray");
  await dialog().getByLabel(/^send/).check();
  await restartService(() => {}, { FANFARE_APPS__STAGING__API_KEY: "rotated-key" });
  await button("Make key").click();
  await see("does not know this key", dialog());
  await button("Make key").click();
  await see("This key no longer works", dialog());
  const { items } = await service.call("GET", "/v1/keys");
  assert.deepEqual(items.filter(({ name }) => name === "astray"), []);
});

test("a stopped service is said to be away, shows no old rows under a new filter, and is found again", async () => {
  await open("subscriptions");
  await see("good-0");
  await restartService(async () => {
    await field("Topic").fill("few");
    await button("Filter").click();
    await see("The service does not answer");
    assert.equal(await page.getByText("good-0").filter({ visible: true }).count(), 0);
    await open("destinations");
    await see("The service does not answer");
    await page.setViewportSize(PHONE);
    await open("subscriptions?topic=few");
    await assertInView(page.getByRole("alert"));
  });
  await hurryUntil("good-few-1");
  await button("few 2").waitFor();
  await gone(page.getByRole("alert"));
});

test("a frozen service is said to be away, and is found again", async () => {
  const { id } = await broadcast({ audience: { topics: ["crowd"] }, notification: { title: "Frozen" }, rate: 0.1 });
  await open(`broadcasts/${id}`);
  await state("sending");
  service.child.kill("SIGSTOP");
  try {
    await button("Cancel").click();
    await button("Cancel broadcast").click();
    await hurryUntil("It may have been done all the same", 4000);
    await hurryUntil("may be out of date", 4000);
  } finally {
    service.child.kill("SIGCONT");
  }
  await button("Cancel broadcast").click();
  await state("cancelled");
  await page.clock.fastForward(2000);
  await until(async () => (await page.getByRole("alert").count()) === 0);
});

test("the browser test says what to do when notifications are blocked", async () => {
  await button("Send this browser a test").click();
  await see("allow them in this site's settings");
});

test("from 1,024 px down to 320, no page scrolls sideways and no dialog does, even with long names", async () => {
  const long = "W".repeat(120);
  await service.call("PUT", `/v1/categories/${long}`, {});
  await service.call("POST", "/v1/keys", { name: long, scopes: ["send"], categories: [long] });
  await service.call("PATCH", `/v1/users/${long}`, { attributes: { [long]: long }, muted: [long] });
  const subscription = await subscribe({ token: long, user: long, topics: [long] });
  const notification = { title: long, body: long, thread: long };
  const audience = { topics: [long], where: { [long]: long } };
  const body = { audience, notification, locales: { ko: { title: long } }, data: { long }, name: long, category: long };
  const { id } = await broadcast({ ...body, reference: long }, "?wait=20");
  await service.call("PUT", `/v1/templates/${long}`, { notification, category: long });
  await service.call("PUT", `/v1/segments/${long}`, { audience });
  const pages = [
    { path: "broadcasts", loaded: "tbody" },
    { path: `broadcasts/${id}`, loaded: "td .prose" },
    { path: `compose/${id}`, loaded: ".columns:has(.chips button):has(details pre)" },
    { path: "overview", loaded: ".charts" },
    { path: "templates", loaded: "tbody" },
    { path: `templates/open?name=${long}`, loaded: "main form" },
    { path: "segments", loaded: "tbody" },
    { path: `segments/open?name=${long}`, loaded: ".total" },
    { path: `search?q=${long}`, loaded: "main:has(p.value):has(.buttons):has(.title)" },
    { path: "users", loaded: "main form" },
    { path: `users?user=${long}`, loaded: "main:has(.title):has(.buttons)", opener: "Erase" },
    { path: `subscriptions?user=${long}`, loaded: ".card:has(.chips button):has(.clipped)" },
    { path: `subscriptions/${subscription.id}`, loaded: "dl", opener: "Edit mutes" },
    { path: "attributes", loaded: "tbody", opener: /^Declare type/ },
    { path: "import", loaded: "main form" },
    { path: "export", loaded: "main form" },
    { path: "categories", loaded: "tbody", opener: /^Edit: / },
    { path: "destinations", loaded: "td > strong" },
    { path: "webhooks", loaded: ".empty" },
    { path: "keys", loaded: "tbody", opener: "New key" },
    { path: "audit", loaded: "tbody" },
    { path: "sign-in", loaded: "#key" },
  ];
  const tooWide = [];
  for (const { path, loaded, opener } of pages) {
    await open(path);
    await page.locator(loaded).first().waitFor();
    if (opener) {
      await button(opener).first().click();
      await dialog().waitFor();
    }
    for (const width of [1024, 900, 768, PHONE.width]) {
      await page.setViewportSize({ ...PHONE, width });
      const boxes = await page.locator("html, aside, .card, .list, dialog").evaluateAll((all) =>
        all.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.className || box.localName));
      tooWide.push(...boxes.map((box) => `${box} at ${width} px on ${path.slice(0, 20)}`));
    }
  }
  assert.deepEqual(tooWide, []);
});

test("it works behind a proxy that adds a path prefix", async (context) => {
  const proxy = createServer((request, response) => {
    if (!request.url.startsWith("/push/")) return response.writeHead(404).end();
    const { method, headers } = request;
    const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    request.pipe(forward(service.url + request.url.slice("/push".length), { method, headers }, relay));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  context.after(() => proxy.close().closeAllConnections());
  await page.goto(`http://127.0.0.1:${proxy.address().port}/push/#/subscriptions`);
  await signIn();
  await see("good-0");
  await open("sign-in");
});

// Last, since FCM stays paused.
test("a throttled destination is not called ready", async () => {
  const details = [{ "@type": "type.googleapis.com/google.rpc.ErrorInfo", reason: "RATE_LIMIT_EXCEEDED" }];
  const body = JSON.stringify({ error: { code: 429, status: "RESOURCE_EXHAUSTED", details } });
  await sandbox.call("PUT", "/faults/fcm", { answer: { status: 429, headers: { "retry-after": "600" }, body } });
  await broadcast({ audience: { topics: ["few"] }, notification: { title: "Throttled" } });
  await until(async () => (await service.call("GET", "/v1/destinations/fcm")).paused_until);
  await open("destinations");
  assert.equal(await page.getByRole("row", { name: /^fcm/ }).locator(".badge").textContent(), "Throttled");
});
