// The console in Chromium, against the real service and the sandbox. A test file shares one of each.

import assert from "node:assert/strict";
import { after, afterEach, before, beforeEach } from "node:test";
import { API_KEY, Stack } from "../../../loadtest/lib/stack.js";
import { launchChromium, watchedPage } from "./chromium.js";

export const MARKUP = "<img src=x onerror=console.error(1)>";
export const PHONE = { width: 360, height: 740 };
export let sandbox, service, page;

const DESKTOP = { width: 1280, height: 720 };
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
export const shownId = () => page.url().split("/").at(-1);
export const shownBroadcast = () => service.call("GET", `/v1/broadcasts/${shownId()}`);
export const broadcast = (body, query = "") => service.call("POST", `/v1/broadcasts${query}`, body);
export const subscribe = (members) => service.call("POST", "/v1/subscriptions", { channel: "fcm", ...members });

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

/** Stops the service, does `meanwhile`, and starts it again at the same address and on the same store. */
export async function restartService(meanwhile, changes = {}) {
  await service.stop("SIGKILL");
  try {
    await meanwhile();
  } finally {
    service = await stack.service({ ...settings, FANFARE_LISTEN: new URL(service.url).host, ...changes });
  }
}

async function register(provider, name, count, topic) {
  const lines = await sandbox.call("GET", `/recipients/${provider}/${name}?count=${count}&topic=${topic}`);
  await service.call("POST", "/v1/subscriptions/import", lines, { "content-type": "application/x-ndjson" });
}

async function startService() {
  sandbox = await stack.sandbox();
  const store = `sqlite://${await stack.directory()}/fanfare.db`;
  settings = { ...sandbox.settings, FANFARE_STORE: store, FANFARE_APPS__STAGING__API_KEY: "staging-key" };
  service = await stack.service(settings);
  await register("fcm", "good", 5, "news");
  await register("fcm", "gone", 2, "news");
  await register("push", "good", 3, "news");
  await register("apns", "good", 1, "news");
  await register("fcm", "good-crowd", 100, "crowd");
  await register("fcm", "good-few", 2, "few");
}

async function startBrowser() {
  browser = await launchChromium();
  ({ page, errors } = await watchedPage(browser));
  await page.clock.install();
}

/**
 * Each test of the file starts freshly signed in, may move the page's clock, and must log no error.
 * They share the page, since loading one takes longer than most tests.
 */
export function useConsole() {
  before(() => Promise.all([startService(), startBrowser()]));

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
    await open("sign-in");
    await page.evaluate(() => sessionStorage.clear());
    const isAllowed = (error) => error.startsWith("Failed to load") && allowed.some((cause) => error.includes(cause));
    assert.deepEqual(errors.splice(0).filter((error) => !isAllowed(error)), []);
  });
}
