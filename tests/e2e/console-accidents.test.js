// No slip in the console does lasting harm.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  allowFailed, button, condition, confirm, dialog, field, focused, gone, holdRequest, link, loseAnswer, open, openUser,
  page, person, recordChanges, refuseOnce, region, register, row, see, sendAndWait, service, shownBroadcast, state,
  subscribe, titled, useConsole, userPath,
} from "./browser/console.js";

useConsole();

const exists = (user) => service.call("GET", userPath(user)).then(() => true, () => false);

async function keysNamed(name) {
  const { items } = await service.call("GET", "/v1/keys");
  return items.filter((key) => key.name === name);
}

async function fillInKey(name) {
  await button("New key").click();
  await field("Name").fill(name);
  await dialog().getByLabel(/^send/).check();
}

async function pressEnterTwiceOn(target) {
  await target.press("Enter");
  await dialog().waitFor();
  await page.keyboard.press("Enter");
}

test("a second Enter never confirms what cannot be undone", async (context) => {
  const { id } = await person("kept", { plan: "pro" });
  await refuseOnce(["good-kept"]);
  const failed = await sendAndWait({ users: ["kept"] }, "Failed");
  await service.call("PUT", "/v1/categories/kept", {});
  await service.call("POST", "/v1/keys", { name: "kept", scopes: ["read"] });
  const changes = recordChanges(context);
  for (const [path, label] of [
    ["users?user=kept", "Erase"],
    ["users?user=kept", "Remove: plan"],
    [`subscriptions/${id}`, "Delete"],
    [`broadcasts/${failed.id}`, "Retry the failed"],
    ["categories", "Delete: kept"],
    ["keys", "Revoke: kept"],
  ]) {
    await open(path);
    await pressEnterTwiceOn(button(label));
    await gone(dialog());
  }

  await open("subscriptions?user=kept");
  await pressEnterTwiceOn(button("Erase a user"));
  await focused(field("User id"));
  await button("Back").click();
  await gone(dialog());
  assert.deepEqual(changes, []);
});

test("a slow erase cannot be left as if it were cancelled, and its result is shown", async () => {
  allowFailed("404");
  await subscribe({ token: "good-slow", user: "slow" });
  await openUser("slow");
  const release = await holdRequest("DELETE", "**/v1/users/slow");
  await button("Erase").click();
  await button("Erase", dialog()).click();
  await see("This cannot be stopped now", dialog());
  await button("Back").click({ force: true });
  for (let presses = 0; presses < 3; presses++) await page.keyboard.press("Escape");
  await page.goBack();
  await page.locator("h1", { hasText: "Broadcasts" }).waitFor();
  assert.ok(await dialog().isVisible());
  release();
  await see("Erased 1 subscription of the user “slow”");
  await gone(dialog());
  assert.equal(await exists("slow"), false);
});

test("an erase whose answer was lost is not then reported as nothing erased", async () => {
  allowFailed("404");
  await subscribe({ token: "good-lost", user: "lost" });
  await openUser("lost");
  await loseAnswer("DELETE", "**/v1/users/lost");
  await button("Erase").click();
  await button("Erase", dialog()).click();
  await see("It may have been done all the same", dialog());
  await confirm("Erase");
  await see("Nothing is left of the user “lost”");
});

test("a new key's secret stays until it is dismissed", async () => {
  await service.call("POST", "/v1/keys", { name: "old", scopes: ["read"] });
  await open("keys");
  await fillInKey("first");
  await confirm("Make key");
  await focused(region("The key “first”"));
  const secret = await region("The key “first”").locator("code").textContent();
  await button("Revoke: old").click();
  await confirm("Revoke");
  await gone(button("Revoke: old"));
  await fillInKey("second");
  await confirm("Make key");
  await link("Audit").click();
  await link("Keys").click();
  await page.reload();
  await see(secret, region("The key “first”"));

  await button("Dismiss: first").click();
  await gone(region("The key “first”"));
  await see(/^fanfare_sk_/, region("The key “second”"));
  assert.ok(!(await page.evaluate(() => JSON.stringify(sessionStorage))).includes(secret));
});

test("pressing again after a lost answer makes one key, whose secret works", async () => {
  await open("keys");
  await fillInKey("once");
  await loseAnswer("POST", "**/v1/keys");
  await button("Make key").click();
  await see("does not answer", dialog());
  await confirm("Make key");
  const secret = await region("The key “once”").locator("code").textContent();
  assert.equal((await keysNamed("once")).length, 1);
  const app = await service.call("GET", "/v1/app", undefined, { authorization: `Bearer ${secret}` });
  assert.equal(app.key.name, "once");

  await fillInKey("tpyo");
  await loseAnswer("POST", "**/v1/keys");
  await button("Make key").click();
  await see("does not answer", dialog());
  await field("Name").fill("typo");
  allowFailed("422");
  await button("Make key").click();
  await see("did make a key, with other details", dialog());
  assert.deepEqual(await keysNamed("typo"), []);
});

test("the later of two edits of a category meets a conflict, which keeps what was typed", async () => {
  const stored = () => service.call("GET", "/v1/categories/shared");
  await service.call("PUT", "/v1/categories/shared", { cap: { limit: 1, per: "24h" } });
  await open("categories");
  await button("Edit: shared").click();
  await field("At most").fill("5");
  await service.call("PUT", "/v1/categories/shared", { cap: { limit: 3, per: "7d" } });
  allowFailed("412");
  await page.keyboard.press("Enter");
  await see(/somebody else has changed.*At most 3 in 7d/, dialog());
  await focused(dialog().getByRole("alert"));
  await page.keyboard.press("Enter");
  assert.equal(await field("At most").inputValue(), "5");
  assert.equal((await stored()).cap.limit, 3);
  await confirm("Save");
  await see("At most 5 in 24h", row(/^shared/));

  await button("New category").click();
  await field("Name").fill("shared");
  await button("Save").click();
  await see("This name is taken", dialog());
  assert.equal((await stored()).cap.limit, 5);
});

test("a category's save whose answer was lost is no conflict with itself", async () => {
  allowFailed("412");
  await open("categories");
  for (const [opener, limit] of [["New category", "2"], ["Edit: lost", "4"]]) {
    await button(opener).click();
    if (opener === "New category") await field("Name").fill("lost");
    await field("At most").fill(limit);
    await loseAnswer("PUT", "**/v1/categories/lost");
    await button("Save").click();
    await see("does not answer", dialog());
    await confirm("Save");
    await see(`At most ${limit} in 24h`, row(/^lost/));
  }
});

test("a correction of a retry says that it reaches the original's whole audience, and does", async () => {
  await register("fcm", "wide", 5, "wide");
  await refuseOnce(["wide-0", "wide-1"]);
  const original = await sendAndWait({ topics: ["wide"] }, "Tpyo");
  const retry = await service.call("POST", `/v1/broadcasts/${original.id}/retry?wait=30`, {});
  await open(`broadcasts/${retry.id}`);
  await link("Send a correction").click();
  await see(/a retry, which went to 2 recipients.*whole audience: Topic wide/, region("Audience"));
  await see("5 recipients", region("Reach"));
  await field("Title").fill("Typo");
  await button("Send broadcast").click();
  await see("This goes to 5 recipients", dialog());
  await button("Send anyway").click();
  await state("finished");
  const correction = await shownBroadcast();
  assert.equal(correction.stats.success, 5);
  assert.equal((await service.call("GET", `/v1/broadcasts/${original.id}`)).replaced_by, correction.id);
});

test("a condition that excludes nobody is named in a question before the send", async () => {
  await person("ana", { plan: "pro", age: 30 });
  await person("ben", { plan: "free", age: 40 });
  await open("compose");
  await field("Segment").check();
  await field("Title").fill("Upgrade");
  await button("age").click();
  await field("Value", condition(0)).fill("40");
  await button("plan").click();
  await field("Test", condition(1)).selectOption("is not");
  await field("Value", condition(1)).fill("Pro");
  const warning = "The condition “plan is not Pro” excludes nobody";
  await see(warning, region("Reach"));
  await button("Remove this condition", condition(0)).click();
  await button("Send broadcast").click();
  await see(warning, dialog());
  await page.keyboard.press("Enter");
  await gone(dialog());
  assert.deepEqual(await titled("Upgrade"), []);

  await field("Value", condition(0)).fill("pro");
  await button("Send broadcast").click();
  await see("Where plan is not pro");
});

test("saving mutes, topics or an attribute without a change changes nothing", async (context) => {
  const mixed = [1, "1", true, "a, b"];
  const { id } = await person("mixed", { list: mixed });
  const changes = recordChanges(context);
  allowFailed("404");
  for (const [path, label] of [
    ["users?user=unknown", "Edit mutes"],
    [`subscriptions/${id}`, "Edit topics"],
    ["users?user=mixed", "Edit: list"],
  ]) {
    await open(path);
    await button(label).click();
    await confirm("Save");
  }
  assert.deepEqual(changes, []);

  await button("Edit: list").click();
  await field("Value").fill(`${await field("Value").inputValue()}, new`);
  await confirm("Save");
  assert.deepEqual((await service.call("GET", userPath("mixed"))).attributes.list, [...mixed, "new"]);
});
