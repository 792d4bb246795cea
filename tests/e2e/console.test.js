// The console in Chromium, against the real service and the sandbox.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { after, afterEach, before, beforeEach, test } from "node:test";
import { API_KEY, Stack } from "../../loadtest/lib/stack.js";
import { launchChromium, watchedPage } from "./browser/chromium.js";
import { until } from "./browser/until.js";

const MARKUP = "<img src=x onerror=console.error(1)>";
const stack = new Stack();
let sandbox, service, browser, page, errors;

const open = (path) => page.goto(`${service.url}/console/#/${path}`);
const button = (name, within = page) => within.getByRole("button", { name, exact: typeof name === "string" });
const field = (label, within = page) => within.getByLabel(label, { exact: true });
const region = (name) => page.getByRole("region", { name });
const dialog = () => page.getByRole("dialog");
const see = (text, within = page) => within.getByText(text).first().waitFor();
const state = (name) => page.locator(`.summary [data-state=${name}]`).waitFor();
const figure = async (name) => Number(await page.locator(`[data-outcome=${name}] strong`).textContent());
const shownBroadcast = () => service.call("GET", `/v1/broadcasts/${page.url().split("/").at(-1)}`);
const titled = async (title) =>
  (await service.call("GET", "/v1/broadcasts")).items.filter(({ notification }) => notification?.title === title);

/** Chromium logs every failed request, so a test that provokes one names it. */
function allowFailed(status) {
  errors.splice(0, Infinity, ...errors.filter((error) => !/^Failed to load/.test(error) || !error.includes(status)));
}

async function signIn(key = API_KEY) {
  await field("API key").fill(key);
  await button("Sign in").click();
}

async function tabTo(target) {
  await target.waitFor();
  for (let presses = 0; presses < 60; presses++) {
    if (await target.evaluate((element) => element === document.activeElement)) return;
    await page.keyboard.press("Tab");
  }
  assert.fail(`Tab never reaches ${target}`);
}

async function register(provider, name, count, topic) {
  const lines = await sandbox.call("GET", `/recipients/${provider}/${name}?count=${count}&topic=${topic}`);
  await service.call("POST", "/v1/subscriptions/import", lines, { "content-type": "application/x-ndjson" });
}

before(async () => {
  sandbox = await stack.sandbox();
  service = await stack.service({ ...sandbox.settings, FANFARE_APPS__STAGING__API_KEY: "staging-key" });
  await register("fcm", "good", 5, "news");
  await register("fcm", "gone", 2, "news");
  await register("push", "good", 3, "news");
  await register("apns", "good", 1, "news");
  await register("fcm", "good-crowd", 500, "crowd");
  await register("fcm", "good-few", 2, "few");
  browser = await launchChromium();
});

after(async () => {
  await browser?.close();
  await stack.close();
});

beforeEach(async () => {
  ({ page, errors } = await watchedPage(browser));
  await page.goto(`${service.url}/console/#key=${API_KEY}`);
  await page.getByRole("heading", { name: "Broadcasts" }).waitFor();
});

afterEach(async () => {
  await page.close();
  assert.deepEqual(errors, []);
});

test("from sign-in to a finished broadcast, whose title stays text", async () => {
  await button("Sign out").click();
  await signIn("wrong");
  await see(/key/, page.getByRole("alert"));
  allowFailed("401");
  await signIn();
  await page.getByRole("link", { name: "New broadcast" }).click();
  await button("news 11").click();
  await field("Title").fill(MARKUP);
  await field("Data").fill('{"order": 12345678901234567890}');
  await see(MARKUP, region("Preview"));
  await see(/11 recipients\s*FCM\s*7\s*Web Push\s*3\s*APNs\s*1/, region("Reach"));
  await page.getByText("Provider messages").click();
  await see('"order": "12345678901234567890"');
  assert.equal(await page.locator("main img").count(), 0);

  await button("Send broadcast").dblclick();
  await state("finished");
  assert.equal((await titled(MARKUP)).length, 1);
  assert.equal(await page.locator("h1").textContent(), MARKUP);
  assert.deepEqual([await figure("success"), await figure("failed")], [9, 2]);
  await button(/^Gone/).click();
  await until(async () => (await region("Deliveries").locator("tbody tr").count()) === 2);
  await see(/404.*UNREGISTERED/, region("Deliveries"));
  assert.equal(await page.locator("main img").count(), 0);

  await open("broadcasts");
  await page.getByRole("link", { name: MARKUP }).waitFor();
  assert.equal(await page.locator("main img").count(), 0);
});

test("a link's key leaves the address bar; apps are kept apart, and signed out of one by one", async () => {
  assert.equal(page.url(), `${service.url}/console/#/broadcasts`);
  await page.getByRole("link", { name: "Add an app" }).click();
  await signIn("staging-key");
  await see("No broadcasts yet");
  assert.equal(await field("App").inputValue(), "staging");
  await open("subscriptions");
  await see("No subscriptions here");
  await field("App").selectOption("default");
  await see("good-0");
  await button("Sign out").click();
  await see("No broadcasts yet");
  await button("Sign out").click();
  await field("API key").waitFor();
  assert.doesNotMatch(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage])), /-key/);
});

test("by keyboard alone; sending to everyone asks first, and a stray Enter sends nothing", async () => {
  const { keyboard } = page;
  await tabTo(page.getByRole("link", { name: "New broadcast" }));
  await keyboard.press("Enter");
  await tabTo(page.getByRole("radio", { name: "Topics" }));
  for (let presses = 0; presses < 3; presses++) await keyboard.press("ArrowRight");
  await tabTo(field("Title"));
  await keyboard.type("To all\n");
  await tabTo(button("Send broadcast"));
  await keyboard.press("Enter");
  await see(/goes to 5\d\d recipients of the app “default”/, dialog());
  await keyboard.press("Enter");
  await page.locator("dialog, [aria-disabled]").first().waitFor({ state: "detached" });
  assert.deepEqual(await titled("To all"), []);

  await keyboard.press("Enter");
  await tabTo(button("Send to everyone"));
  await keyboard.press("Enter");
  await state("finished");
  assert.deepEqual((await shownBroadcast()).audience, { all: true });
});

test("sending again after a lost answer sends once", async () => {
  await open("compose?audience.topics=few&notification.title=Once");
  await page.route("**/v1/broadcasts", async (route) => {
    if (!route.request().headers()["idempotency-key"]) return route.continue();
    await route.fetch();
    await route.abort();
  });
  await button("Send broadcast").click();
  await see("cannot be reached");
  allowFailed("ERR_FAILED");
  await page.unrouteAll({ behavior: "wait" });
  await button("Send broadcast").click();
  await state("finished");
  assert.equal((await titled("Once")).length, 1);
});

test("a refusal is shown at its field, and the advanced members and a correction reach the API", async () => {
  await open("compose?audience.topics=few&notification.title=Later");
  await page.getByText("Advanced").click();
  const start = new Date(Date.now() + 2 * 86_400_000).toISOString().slice(0, 10);
  await field("Send at").fill(`${start}T18:30`);
  await field("Local time").fill("09:00");
  await field("Default time zone").fill("Mars/Olympus");
  await field("Delivery").selectOption("At most once");
  await field("Locales").fill("{ko}");
  await button("Schedule broadcast").click();
  await see("locales is not JSON");
  await field("Locales").fill('{"ko": {"title": "나중에"}}');
  await button("Schedule broadcast").click();
  await page.locator("[name=default_timezone][aria-invalid]:focus").waitFor();
  await see("not a known time zone");
  await field("Default time zone").fill("Europe/Paris");
  await button("Schedule broadcast").click();
  await state("scheduled");
  allowFailed("422");
  const { id, send_at: sendAt, local_time: time, delivery } = await shownBroadcast();
  assert.deepEqual([Date.parse(sendAt), time, delivery], [Date.parse(`${start}T09:30Z`), "09:00", "at_most_once"]);

  await page.getByRole("link", { name: "Send a correction" }).click();
  await button("Send broadcast").click();
  await state("finished");
  const { replaces, audience } = await shownBroadcast();
  assert.deepEqual([replaces, audience], [id, { topics: ["few"] }]);
});

test("a broadcast shows its progress, and is paused, resumed, slowed and cancelled", async () => {
  const body = { audience: { topics: ["crowd"] }, notification: { title: "Paced" }, rate: 5 };
  await open(`broadcasts/${(await service.call("POST", "/v1/broadcasts", body)).id}`);
  await button("Pause").focus();
  const first = await figure("success");
  await until(async () => (await figure("success")) > first);
  // The focus has outlived the redrawing, and outlives the button's change of name.
  await page.keyboard.press("Enter");
  await state("paused");
  assert.equal((await shownBroadcast()).state, "paused");
  await page.keyboard.press("Enter");
  await state("sending");

  await button("Change rate").click();
  await field("Messages a second").fill("0");
  await button("Set rate").click();
  await see("rate", dialog().getByRole("alert"));
  allowFailed("422");
  await field("Messages a second").fill("2");
  await button("Set rate").click();
  await see("2 a second");

  await button("Cancel").click();
  await button("Cancel broadcast").click();
  await state("cancelled");
  assert.ok((await figure("cancelled")) > 0);
  assert.equal((await figure("cancelled")) + (await figure("success")), 500);
});

test("a destination is held, released and given a rate", async () => {
  const fcm = () => service.call("GET", "/v1/destinations/fcm");
  const row = page.getByRole("row", { name: /^fcm/ });
  await open("destinations");
  for (const [verb, label, held] of [["Hold", "Held", true], ["Release", "Ready", false]]) {
    await button(verb, row).click();
    await button(verb, dialog()).click();
    await see(label, row);
    assert.equal((await fcm()).held, held);
  }
  for (const [typed, label, rate] of [["250", "250/s", 250], ["", "10,000/s", 10_000]]) {
    await button("Change rate", row).click();
    await field("Requests a second").fill(typed);
    await button("Set rate").click();
    await see(label, row);
    assert.equal((await fcm()).rate, rate);
  }
});

test("subscriptions are paged, filtered, edited, deleted and erased", async () => {
  const user = `a/b ${MARKUP}`;
  const add = (token) => service.call("POST", "/v1/subscriptions", { channel: "fcm", token, user, topics: ["x, y"] });
  const [first, second] = [await add("good-a"), await add("good-b"), await add("good-c")];
  await open("subscriptions");
  await button("crowd 500").click();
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
  await see(`Deleted 2 subscriptions of the user “${user}”`);
  await see("No subscriptions match");
});

test("the browser test says what to do when notifications are blocked", async () => {
  await button("Send this browser a test").click();
  await see("allow them in this site's settings");
});

test("no page is wider than a phone, even with long names", async () => {
  const long = "W".repeat(200);
  await service.call("POST", "/v1/subscriptions", { channel: "fcm", token: long, user: long, topics: [long] });
  const body = { audience: { topics: [long] }, notification: { title: long, body: long }, data: { long } };
  const { id } = await service.call("POST", "/v1/broadcasts?wait=20", body);
  await page.setViewportSize({ width: 360, height: 740 });
  const pages = {
    broadcasts: "tbody",
    [`broadcasts/${id}`]: "td .prose",
    [`compose?replaces=${id}&notification.title=${long}`]: ".columns:has(.chips button):has(details pre)",
    [`subscriptions?user=${long}`]: ".card:has(.chips button):has(.clipped)",
    destinations: "td > strong",
    "sign-in": "#key",
  };
  for (const [path, loaded] of Object.entries(pages)) {
    await open(path);
    await page.locator(loaded).first().waitFor();
    const widths = await page.locator("html, .list").evaluateAll((all) => all.map((box) => box.scrollWidth));
    assert.ok(Math.max(...widths) <= 360, `${path} is ${widths} wide`);
  }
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
});
