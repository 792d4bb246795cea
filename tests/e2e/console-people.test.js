// Users, segments and templates in the console.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  MARKUP, PHONE, allowFailed, assertFitsPhone, assertInView, broadcast, button, condition, dialog, field, figure, link,
  open, page, person, region, restartService, sandbox, see, service, shownBroadcast, state, useConsole, userPath,
} from "./browser/console.js";

useConsole();

async function save() {
  await button("Save").click();
  await dialog().waitFor({ state: "detached" });
}

test("a user is found, edited without JSON and erased, and all that they hold stays text", async () => {
  const user = `a/b?${MARKUP}`;
  const { id } = await person(user, { note: MARKUP, old: true });
  await page.setViewportSize(PHONE);
  await open(`subscriptions/${id}`);
  await link(user).click();
  await see(MARKUP, region("Attributes"));
  await link(id, region("Devices")).waitFor();
  assert.equal(await page.locator("main img").count(), 0);
  await assertFitsPhone();

  await button("Add an attribute").click();
  await field("Name").fill("sizes");
  await field("Type").selectOption("number");
  await field("Value").fill("38, big");
  await page.getByLabel("A list").check();
  await button("Save").click();
  await assertInView(field("Value").locator("..").getByRole("alert"));
  await field("Value").fill("38, 40.5");
  await save();
  await button("Edit: note").click();
  await field("Value").fill("007");
  await save();
  await button("Remove: old").click();
  await button("Remove", dialog()).click();
  await button("Remove: old").waitFor({ state: "detached" });
  assert.deepEqual((await service.call("GET", userPath(user))).attributes, { note: "007", sizes: [38, 40.5] });

  await link("Users").click();
  await field("User id").fill(` ${user} `);
  await button("Find").click();
  await page.reload();
  allowFailed("404");
  await button("Erase").click();
  await button("Erase", dialog()).click();
  await see("Erased 1 subscription, the attributes and the mutes");
  await see("No device and no attribute has this user's id");
});

test("a user's page says that the service is away, and recovers", async () => {
  await person("patient", { waits: true });
  await restartService(async () => {
    await open("users?user=patient");
    await see("does not answer");
  });
  await button("Edit: waits").waitFor();
});

test("a segment is built from the attributes in use, counted, previewed, sent and copied", async () => {
  await person("ana", { first_name: "Ana", plan: "pro", age: 30, bought: "2020-01-01" });
  await person("ben", { plan: "pro", age: 40, bought: "2020-01-01" });
  await person("cy", { first_name: "Cy", plan: "free", age: 50, bought: new Date().toISOString() });
  await page.setViewportSize(PHONE);
  await open("compose");
  await field("Segment").check();
  await field("Title").fill("Hi {{ first_name }}");
  await button("Send broadcast").click();
  await see("Add a condition below");

  await button("age").click();
  await field("Test", condition(0)).selectOption("is at least");
  await field("Value", condition(0)).fill("35");
  await see("2 recipients", region("Reach"));
  await field("Attribute", condition(0)).fill("agee");
  await see("names an attribute that nobody has", region("Reach"));
  await field("Attribute", condition(0)).fill("age");
  await button("bought").click();
  await button("Send broadcast").click();
  await see("Write a value", condition(1));
  await field("Days", condition(1)).fill("30");
  await see("1 recipient", region("Reach"));
  await field("Who matches").selectOption("any");
  await page.reload();
  await see("3 recipients", region("Reach"));

  await field("Personalise the texts").check();
  await see("Hi Ana", region("Personal previews"));
  await see("Gets nothing", region("Personal previews"));
  await assertFitsPhone();
  await button("Send broadcast").click();
  await see("1 of the first 3 recipients would get nothing", dialog());
  await button("Back").click();
  await field("Title").fill("Hi {{ first_name | default('there') }}");
  await field("Preview for user").fill("ben");
  await see("Hi there", region("Personal previews"));
  await button("Send broadcast").click();
  await state("finished");
  assert.equal(await figure("success"), 3);
  await see("Where age is at least 35 or bought is over 30 days ago");
  const titles = (await sandbox.call("GET", "/messages")).flatMap(({ payload }) => payload?.notification?.title ?? []);
  assert.deepEqual(titles.sort(), ["Hi Ana", "Hi Cy", "Hi there"]);

  const { audience, notification } = await shownBroadcast();
  await link("Send a correction").click();
  await condition(1).waitFor();
  await button("Send broadcast").click();
  await state("finished");
  const copy = await shownBroadcast();
  assert.deepEqual([copy.audience, copy.notification, copy.template], [audience, notification, true]);
});

test("a correction keeps a filter that the rows cannot show", async () => {
  await person("dee", { level: 7 });
  const where = { $nor: [{ level: { $ne: 7 } }] };
  const { id } = await broadcast({ audience: { all: true, where }, notification: { title: "Nested" } }, "?wait=30");
  await open(`compose/${id}`);
  await see("1 recipient", region("Reach"));
  await button("Send broadcast").click();
  await state("finished");
  assert.deepEqual((await shownBroadcast()).audience, { where });
});
