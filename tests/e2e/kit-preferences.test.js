// The kit's preferences screen in Chromium at a phone's width, on the page from docs/browsers.md.
// Chromium can subscribe only at Google's push service, so the page is given one of the sandbox's subscriptions.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { after, afterEach, before, beforeEach, describe, test } from "node:test";
import { Stack } from "../../loadtest/lib/stack.js";
import { launchChromium, watchedPage } from "./browser/chromium.js";

const MANUAL = await readFile(new URL("../../docs/browsers.md", import.meta.url), "utf8");
const EXAMPLE = /```html\n(<link.*?)```/s.exec(MANUAL)[1];
const MARKUP = "<img src=x onerror=console.error(1)>";
const SAVE_FAILED = "This change could not be saved. Please try again.";

/** Runs in the page. The subscription's key is kept in localStorage, so that it survives a reload. */
function fakePushService(json) {
  Object.defineProperty(Notification, "permission", { value: "granted" });
  Notification.requestPermission = async () => "granted";
  PushManager.prototype.getSubscription = async () => {
    if (!localStorage.vapidKey) return null;
    return {
      endpoint: json.endpoint,
      options: { applicationServerKey: Uint8Array.from(localStorage.vapidKey.split(",")).buffer },
      toJSON: () => json,
      unsubscribe: async () => localStorage.clear(),
    };
  };
  PushManager.prototype.subscribe = function ({ applicationServerKey }) {
    localStorage.vapidKey = applicationServerKey;
    return this.getSubscription();
  };
}

describe("the preferences screen", { timeout: 120_000 }, () => {
  const stack = new Stack();
  let site, siteUrl, service, browser, page, errors;

  const checkbox = (name) => page.getByRole("checkbox", { name, exact: true });
  const status = (text) => page.getByRole("status").getByText(text).waitFor();
  const muted = async () => (await service.call("GET", "/v1/subscriptions")).items[0].muted;

  const kit = (method) =>
    page.evaluate(async ({ url, method }) => {
      const { Fanfare } = await import(`${url}/kit/fanfare.js`);
      await new Fanfare()[method]();
    }, { url: service.url, method });

  const show = (options) =>
    page.evaluate(async ({ url, options }) => {
      const { Fanfare } = await import(`${url}/kit/fanfare.js`);
      const { showPreferences } = await import(`${url}/kit/fanfare-preferences.js`);
      await showPreferences(document.querySelector("#preferences"), new Fanfare(), options);
    }, { url: service.url, options });

  async function startService() {
    const sandbox = await stack.sandbox();
    service = await stack.service({ ...sandbox.settings, FANFARE_PUBLIC__ORIGINS: siteUrl });
    await service.call("PUT", "/v1/categories/offers", { title: "Offers", description: "Twice a week" });
    await service.call("PUT", "/v1/categories/odd", { title: MARKUP, description: MARKUP + "w".repeat(200) });
    await service.call("PUT", "/v1/categories/untitled", {});
    const { endpoint, keys } = JSON.parse(await sandbox.call("GET", "/recipients/push/good-browser"));
    return { endpoint, keys };
  }

  async function startBrowser() {
    browser = await launchChromium();
    ({ page, errors } = await watchedPage(browser, { viewport: { width: 320, height: 640 } }));
  }

  before(async () => {
    site = createServer((request, response) => {
      const isWorker = request.url === "/fanfare-sw.js";
      response.setHeader("content-type", isWorker ? "text/javascript" : "text/html");
      response.end(isWorker ? "" : `<!doctype html>${EXAMPLE.replaceAll("https://push.example", service.url)}`);
    });
    await once(site.listen(0, "127.0.0.1"), "listening");
    siteUrl = `http://127.0.0.1:${site.address().port}`;
    const [subscription] = await Promise.all([startService(), startBrowser()]);
    await page.addInitScript(fakePushService, subscription);
    await page.goto(siteUrl);
  });

  after(async () => {
    await browser?.close();
    await stack.close();
    site?.close().closeAllConnections();
  });

  beforeEach(async () => {
    await kit("subscribe");
    await show();
  });

  afterEach(async () => {
    await page.context().setOffline(false);
    await kit("unsubscribe");
    assert.deepEqual(errors.splice(0).filter((error) => !error.includes("ERR_INTERNET_DISCONNECTED")), []);
  });

  test("lists the categories that have a title, as text, with their descriptions", async () => {
    assert.equal(await page.getByRole("checkbox").count(), 2);
    assert.ok(await checkbox(MARKUP).isChecked());
    const description = await checkbox("Offers").evaluate((input) => input.ariaDescribedByElements[0].textContent);
    assert.equal(description, "Twice a week");
    assert.equal(await page.locator("img").count(), 0);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  });

  test("saves the last of several quick key presses, and shows it after a reload", async () => {
    for (let presses = 0; presses < 3; presses++) await checkbox("Offers").press("Space");
    await status("Saved.");
    assert.deepEqual(await muted(), ["offers"]);
    await page.reload();
    assert.equal(await checkbox("Offers").isChecked(), false);
  });

  test("shows and undoes a save that fails, whatever is saved next", async () => {
    await page.context().setOffline(true);
    await checkbox("Offers").click();
    await page.getByRole("alert").getByText(SAVE_FAILED).waitFor();
    assert.ok(await checkbox("Offers").isChecked());

    await page.context().setOffline(false);
    await checkbox(MARKUP).click();
    await status("Saved.");
    assert.deepEqual(await muted(), ["odd"]);
    assert.ok(await page.getByText(SAVE_FAILED).isVisible());
  });

  test("offers to load again, in the site's own words", async () => {
    await page.context().setOffline(true);
    await show({ words: { retry: "Noch einmal" }, categories: { offers: { title: "Angebote" } } });
    await status("Your choices could not be loaded.");
    await page.context().setOffline(false);
    await page.getByRole("button", { name: "Noch einmal" }).press("Enter");
    await checkbox("Angebote").waitFor();
    await page.keyboard.press("Tab");
    assert.equal(await page.locator("input:focus").count(), 1);
  });

  test("says so when another tab has unsubscribed", async () => {
    await kit("unsubscribe");
    await checkbox("Offers").click();
    await status("Notifications are off in this browser.");
    assert.equal(await page.getByRole("checkbox").count(), 0);
  });
});
