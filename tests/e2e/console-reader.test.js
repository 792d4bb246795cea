// Categories, retries and a user's deliveries in the console.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  MARKUP, PHONE, allowFailed, assertFitsPhone, assertInView, broadcast, button, compose, confirm, dialog, field, figure,
  link, mistakeAt, open, page, refuseOnce, region, restartService, see, sendAndWait, service, shownBroadcast, state,
  subscribe, useConsole,
} from "./browser/console.js";

useConsole();

const clock = (hoursAhead) => new Date(Date.now() + hoursAhead * 3_600_000).toISOString().slice(11, 16);

test("a category is made through mistakes, holds a broadcast back, and lets it go when it is edited", async () => {
  await page.setViewportSize(PHONE);
  await open("categories");
  await button("New category").click();
  await field("Name").fill(MARKUP);
  await field("At most").fill("200");
  await field("Quiet from").fill(clock(-1));
  allowFailed("409", "422");
  await button("Save").click();
  await assertInView(mistakeAt("At most"));
  await field("At most").fill("2");
  await button("Save").click();
  await assertInView(mistakeAt("Quiet until"));
  await field("Quiet until").fill(clock(2));
  await confirm("Save");
  await see("At most 2 in 24h");
  await assertFitsPhone();

  await compose("few", "Good night");
  await button(MARKUP).click();
  await field("Broadcast's name").fill("Night owl");
  await button("Send broadcast").click();
  await see(/quiet hours, until/, region("Waiting for"));
  const waiting = page.url();
  await link("Categories").click();
  await button(`Delete: ${MARKUP}`).click();
  await button("Delete", dialog()).click();
  await see("Unfinished broadcasts use this category", dialog());
  await button("Back").click();
  await button(`Edit: ${MARKUP}`).click();
  for (const label of ["Quiet from", "Quiet until"]) await field(label).fill("");
  await confirm("Save");
  await page.goto(waiting);
  await state("finished");
  assert.deepEqual([await figure("success"), await page.locator("main img").count()], [2, 0]);
});

test("the failed are retried, and a user's page says why each message did or did not arrive", async () => {
  await service.call("PUT", "/v1/categories/offers", {});
  const send = (title, more) => sendAndWait({ users: ["ana"] }, title, more);
  await send("Too early");
  await subscribe({ token: "ana-phone", user: "ana" });
  await refuseOnce(["ana-phone"]);
  const { id } = await send("Shipped");
  await open(`broadcasts/${id}`);
  await button("Retry the failed").click();
  await confirm("Retry");
  await state("finished");
  assert.equal((await shownBroadcast()).retry_of, id);

  await page.setViewportSize(PHONE);
  await open("users?user=ana");
  await button("Edit mutes").click();
  await button("offers", dialog()).click();
  await confirm("Save");
  await see("offers", region("Mutes"));
  await send("Sale", { category: "offers" });
  await restartService(async () => {
    await link("Users").click();
    await open("users?user=ana");
    await see("does not answer");
  });
  const reasons = /Sale.*“offers” is muted.*Shipped.*accepted it.*Shipped.*refused.*Too early.*no active device/s;
  await region("Deliveries").filter({ hasText: reasons }).waitFor();
  await assertFitsPhone();
});

test("the history opens on campaigns, and its filters outlast a reload", async () => {
  await broadcast({ audience: { topics: ["few"] }, name: "Spring", notification: { title: "For many" } }, "?wait=30");
  await broadcast({ audience: { users: ["nobody"] }, notification: { title: "For one" } }, "?wait=30");
  await page.reload();
  await link("For many").waitFor();
  assert.equal(await link("For one").count(), 0);
  await field("Kind").selectOption("All");
  await link("For one").waitFor();
  await field("Name or title").fill("Spring");
  await button("Filter").click();
  await page.reload();
  await link("For many").waitFor();
  assert.equal(await page.locator("tbody tr").count(), 1);
  await field("To").fill("2020-01-01");
  await see("No broadcasts match");
});
