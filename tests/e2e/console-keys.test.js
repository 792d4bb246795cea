// Keys and the audit trail in the console, and what it offers to a key that is limited.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  MARKUP, PHONE, allowFailed, assertFitsPhone, broadcast, button, confirm, dialog, field, link, open, page,
  region, restartService, see, service, signInWith, state, subscribe, useConsole,
} from "./browser/console.js";

useConsole();

const pages = () => page.getByRole("navigation").getByRole("link").allTextContents();

test("a key is made through mistakes, shown, revoked, and found in the trail", async () => {
  await page.setViewportSize(PHONE);
  await open("keys");
  await button("New key").click();
  await field("Name").fill(MARKUP);
  await button("Make key").click();
  await see("Choose at least one scope", dialog());
  await dialog().getByLabel(/^send/).check();
  await field("Only in categories").fill("unknown");
  allowFailed("422");
  await button("Make key").click();
  await field("Only in categories").and(page.locator("[aria-invalid]")).waitFor();
  await field("Only in categories").fill("");
  await restartService(async () => {
    await button("Make key").click();
    await see("does not answer", dialog());
  });
  await confirm("Make key");
  await see(/^fanfare_sk_\w{48}$/);
  await assertFitsPhone();
  await button(/^Revoke:/).click();
  await confirm("Revoke");
  await see("No keys yet");
  assert.equal(await page.getByText("fanfare_sk_").count(), 0);
  await open("audit");
  await see("Revoked a key", page.getByRole("table"));
  await assertFitsPhone();
  assert.equal(await page.locator("main img").count(), 0);
});

// Each of these also fails if a page makes a call that is refused.
test("a sender composes in its own category, and steers only what it sent", async () => {
  for (const name of ["offers", "orders"]) await service.call("PUT", `/v1/categories/${name}`, {});
  const { id } = await broadcast({ audience: { topics: ["few"] }, notification: { title: "Another's" }, rate: 0.01 });
  await signInWith(["send"], { categories: ["offers"] });
  assert.deepEqual(await pages(), ["Broadcasts", "Compose", "Templates", "Segments", "Categories"]);
  await see("No campaigns yet");
  await open("keys");
  await see("Not for this key");
  // The category comes first, since this key is refused a dry run without one.
  await open("compose");
  await button("offers").click();
  await field("Topic names").fill("few");
  await field("Title").fill("Mine");
  assert.equal(await button("orders").count(), 0);
  await button("Send broadcast").click();
  await state("finished");
  await link("Send a correction").waitFor();
  await see("sub_", region("Deliveries"));
  assert.equal(await region("Deliveries").getByRole("link").count(), 0);

  await signInWith(["send", "read"]);
  await open(`broadcasts/${id}`);
  await see("A key in the settings");
  assert.equal(await button("Cancel").count(), 0);
});

test("other keys get their own pages, without the buttons that would be refused", async () => {
  await signInWith(["read"]);
  assert.deepEqual(await pages(), ["Overview", "Broadcasts", "Templates", "Segments", "Destinations"]);
  await open("destinations");
  await see("apns:production");
  assert.equal(await page.locator("main").getByRole("button").count(), 0);

  const { id } = await subscribe({ token: "good-ana", user: "ana", attributes: { plan: "pro" }, muted: ["offers"] });
  await signInWith(["subscribers"]);
  await see("User id");
  assert.deepEqual(await pages(), ["Users", "Subscriptions", "Import", "Export"]);
  for (const [path, allowed] of [["users?user=ana", "Erase"], [`subscriptions/${id}`, "Delete"]]) {
    await open(path);
    await see("offers", region("Mutes").or(region("Devices")));
    assert.deepEqual(await page.locator("main").getByRole("button").allTextContents(), [allowed]);
  }

  await signInWith(["register"]);
  await see("Not for this key");
});
