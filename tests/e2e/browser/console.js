// The console in Chromium, against the real service and the sandbox. A test file shares one of each.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { after, afterEach, before, beforeEach } from "node:test";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { reservePort } from "../../../loadtest/lib/port.js";
import { API_KEY, Stack } from "../../../loadtest/lib/stack.js";
import { launchChromium, watchedPage } from "./chromium.js";
import { until } from "./until.js";

export const MARKUP = "<img src=x onerror=console.error(1)>";
export const PHONE = { width: 320, height: 640 };
export let sandbox, service, page;

const DESKTOP = { width: 1280, height: 720 };
const TIME_TO_ANSWER_MS = 300;
const stack = new Stack();
let browser, settings, errors, allowed;

export const open = (path) => page.goto(`${service.url}/console/#/${path}`);
export const button = (name, within = page) => within.getByRole("button", { name, exact: typeof name === "string" });
export const link = (name, within = page) => within.getByRole("link", { name });
export const region = (name) => page.getByRole("region", { name });
export const dialog = () => page.getByRole("dialog");
export const field = (label, within = page) => within.getByLabel(label, { exact: true });
export const see = (text, within = page) => within.getByText(text).filter({ visible: true }).first().waitFor();
export const state = (name) => page.locator(`.summary [data-state=${name}]`).waitFor();
export const figure = async (name) => Number(await page.locator(`[data-outcome=${name}] strong`).textContent());
export const shownId = () => page.url().split("?")[0].split("/").at(-1);
export const shownBroadcast = () => service.call("GET", `/v1/broadcasts/${shownId()}`);
export const broadcast = (body, query = "") => service.call("POST", `/v1/broadcasts${query}`, body);
export const subscribe = (members) => service.call("POST", "/v1/subscriptions", { channel: "fcm", ...members });

export const userPath = (user) => `/v1/users/${encodeURIComponent(user)}`;
export const openUser = (user) => open(`users?${new URLSearchParams({ user })}`);
export const row = (name, within = page) => within.getByRole("row", { name });
export const condition = (index) => page.getByRole("group", { name: "condition" }).nth(index);
export const mistakeAt = (label, within = page) => field(label, within).locator("..").getByRole("alert");
export const unfold = (title, within = page) => within.locator("summary", { hasText: title }).click();
export const gone = (target) => target.waitFor({ state: "hidden" });
export const focused = (target) => target.and(page.locator(":focus")).waitFor();

/** Sends a notification with this title, and waits for the broadcast's end. */
export function sendAndWait(audience, title, more) {
  return broadcast({ audience, notification: { title }, ...more }, "?wait=30");
}

/** Makes a user with these attributes and one device. */
export async function person(user, attributes, device) {
  await service.call("PATCH", userPath(user), { attributes });
  return subscribe({ token: `good-${encodeURIComponent(user)}`, user, ...device });
}

/** Makes FCM refuse the next message to each of these tokens, for a reason that can be retried. */
export function refuseOnce(tokens) {
  const refusal = { status: 400, body: "not today" };
  return sandbox.call("PUT", "/scripts", Object.fromEntries(tokens.map((token) => [token, [refusal]])));
}

export async function titled(title) {
  const { items } = await service.call("GET", "/v1/broadcasts");
  return items.filter(({ notification }) => notification?.title === title);
}

/** Chromium logs every failed request, so a test that provokes one names its status or error. */
export function allowFailed(...causes) {
  allowed.push(...causes);
}

export async function signIn(key = API_KEY) {
  await field("API key").fill(key);
  await button("Sign in").click();
}

export async function signInWith(scopes, more = {}) {
  const { key } = await service.call("POST", "/v1/keys", { name: scopes.join(), scopes, ...more });
  await page.goto(`${service.url}/console/#key=${key}`);
  await page.getByText(`Key: ${scopes.join()}`, { exact: true }).waitFor({ state: "attached" });
}

export async function tabTo(target) {
  await target.waitFor();
  for (let presses = 0; presses < 80; presses++) {
    if (await target.evaluate((element) => element === document.activeElement)) return;
    await page.keyboard.press("Tab");
  }
  assert.fail(`Tab never reaches ${target}`);
}

/** Stops the page's clock until the test's end. It stops far ahead, since a moment that has passed is refused. */
export async function stopClock(context) {
  await page.clock.pauseAt(await page.evaluate(() => Date.now() + 60_000));
  context.after(() => page.clock.resume());
}

/** Runs the page's timers early until it shows `text`. */
export async function hurryUntil(text, stepMs = 2000) {
  await until(async () => {
    if (await page.getByText(text).filter({ visible: true }).count()) return true;
    await page.clock.fastForward(stepMs);
    // A call needs real time to be answered, and the page gives up on it if its clock races on meanwhile.
    await setTimeout(TIME_TO_ANSWER_MS);
  });
}

/** A form tries its draft at times of its own, whenever the typing pauses. */
function triesDraft(request) {
  return request.url().endsWith("/audience/count") || request.postData()?.includes('"dry_run":true');
}

/** A test may stall between two fields, and the draft that is tried then may be only half written. */
function allowRefusedDraft(response) {
  if (response.status() === 422 && triesDraft(response.request())) allowFailed("422");
}

/** Gives the page's first request with this method and a matching URL to `handle`, unless `passes` lets it through. */
async function interceptOnce(method, url, handle, passes = () => false) {
  let isHandled = false;
  await page.route(url, (route) => {
    const request = route.request();
    if (isHandled || request.method() !== method || passes(request)) return route.fallback();
    isHandled = true;
    return handle(route);
  });
}

/** The service carries out the next such request, but its answer does not come back. */
export function loseAnswer(method, url) {
  allowFailed("ERR_FAILED");
  async function lose(route) {
    await route.fetch();
    await route.abort();
  }
  return interceptOnce(method, url, lose, triesDraft);
}

/** Holds the next such request back, and gives the function that lets it go. */
export async function holdRequest(method, url) {
  const { promise: released, resolve: release } = Promise.withResolvers();
  await interceptOnce(method, url, async (route) => {
    await released;
    await route.fallback();
  });
  return release;
}

/** A list that gathers the page's requests that are not reads, from now until the test's end. */
export function recordChanges(context) {
  const changes = [];
  function record(request) {
    if (request.method() !== "GET") changes.push(`${request.method()} ${new URL(request.url()).pathname}`);
  }
  page.on("request", record);
  context.after(() => page.off("request", record));
  return changes;
}

export async function assertFitsPhone() {
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
}

export async function confirm(verb) {
  await button(verb, dialog()).click();
  await dialog().waitFor({ state: "detached" });
}

export async function compose(topics, title) {
  await open("compose");
  await field("Topic names").fill(topics);
  await field("Title").fill(title);
}

export async function assertInView(target) {
  const [{ x, y, width, height }, screen] = [await target.boundingBox(), page.viewportSize()];
  assert.ok(x >= 0 && y >= 0 && x + width <= screen.width && y + height <= screen.height, `${target} is out of view`);
}

/**
 * Stops the service, does `meanwhile`, and starts it again at the same address and on the same store.
 * Wait first for whatever `meanwhile` needs on the page, since nothing loads after the stop.
 */
export async function restartService(meanwhile, changes = {}) {
  // A call that is under way can fail in several ways, by how far it had come.
  allowFailed("net::ERR_");
  await service.stop("SIGKILL");
  try {
    await meanwhile();
  } finally {
    service = await stack.service({ ...settings, ...changes });
  }
}

/** Writes to the service's store behind its back. */
export function runSql(statement) {
  const file = settings.FANFARE_STORE.slice("sqlite://".length);
  return promisify(execFile)("sqlite3", ["-cmd", ".timeout 10000", file, statement]);
}

export async function register(provider, name, count, topic) {
  const lines = await sandbox.call("GET", `/recipients/${provider}/${name}?count=${count}&topic=${topic}`);
  await service.call("POST", "/v1/subscriptions/import", lines, { "content-type": "application/x-ndjson" });
}

async function startService(moreSettings) {
  sandbox = await stack.sandbox();
  const store = `sqlite://${await stack.directory()}/fanfare.db`;
  settings = { ...sandbox.settings, FANFARE_STORE: store, FANFARE_APPS__STAGING__API_KEY: "staging-key" };
  settings.FANFARE_LISTEN = `127.0.0.1:${await reservePort()}`;
  Object.assign(settings, moreSettings(sandbox));
  service = await stack.service(settings);
  await register("fcm", "good", 5, "news");
  await register("fcm", "gone", 2, "news");
  await register("push", "good", 3, "news");
  await register("apns", "good", 1, "news");
  await register("fcm", "good-crowd", 100, "crowd");
  await register("fcm", "good-few", 2, "few");
}

/** The binary embeds the console, so without this an edit could be tried only after a build. */
function serveFromDisk() {
  return page.context().route(/\/console\/.+\.(js|css)$/, (route) => {
    const file = new URL(route.request().url()).pathname.split("/console/")[1];
    return route.fulfill({ path: join(import.meta.dirname, "../../../web/console", file) });
  });
}

async function startBrowser() {
  browser = await launchChromium();
  ({ page, errors } = await watchedPage(browser));
  page.on("response", allowRefusedDraft);
  if (process.env.FANFARE_TEST_CONSOLE_FROM_DISK) await serveFromDisk();
  await page.clock.install();
}

/**
 * Each test of the file starts freshly signed in, may move the page's clock, and must log no error.
 * They share the page, since loading one takes longer than most tests.
 * @param moreSettings Is given the sandbox, and answers further settings for the service.
 */
export function useConsole(moreSettings = () => ({})) {
  before(() => Promise.all([startService(moreSettings), startBrowser()]));

  after(async () => {
    await browser?.close();
    await stack.close();
  });

  beforeEach(async () => {
    allowed = [];
    await page.setViewportSize(DESKTOP);
    await page.goto(`${service.url}/console/#key=${API_KEY}`);
    await page.getByRole("heading", { name: "Broadcasts" }).waitFor();
  });

  afterEach(async () => {
    await page.unrouteAll({ behavior: "ignoreErrors" });
    await open("sign-in");
    await page.evaluate(() => sessionStorage.clear());
    const isAllowed = (error) => error.startsWith("Failed to load") && allowed.some((cause) => error.includes(cause));
    assert.deepEqual(errors.splice(0).filter((error) => !isAllowed(error)), []);
  });
}
