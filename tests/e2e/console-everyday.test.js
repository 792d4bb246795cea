// Stored templates, saved segments, follow-ups, Live Activities and the daily figures in the console.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import {
  MARKUP, PHONE, allowFailed, assertFitsPhone, broadcast, button, compose, confirm, dialog, field, figure, link,
  loseAnswer, mistakeAt, open, page, person, region, row, sandbox, see, sendAndWait, service, shownBroadcast, shownId,
  signInWith, state, subscribe, unfold, useConsole,
} from "./browser/console.js";

useConsole();

const put = (path, body) => service.call("PUT", `/v1/${path}`, body);
const get = (path) => service.call("GET", `/v1/${path}`);
const hex = (text) => Buffer.from(text).toString("hex");

async function messagesOf(id) {
  const messages = await sandbox.call("GET", "/messages");
  return messages.filter((message) => message.broadcast === id);
}

async function sendAndFinish() {
  await button("Send broadcast").click();
  await state("finished");
  return shownBroadcast();
}

test("a template and a segment are made on a phone, sent with, and deleted", async () => {
  await person("ana", { first_name: "Ana", plan: "pro" });
  await person("ben", { first_name: "Ben", plan: "pro" });
  await page.setViewportSize(PHONE);
  await open("templates/new");
  await field("Title").fill("Hi {{ first_name");
  await button("Save template").click();
  await see("Give it a name", mistakeAt("Name"));
  await field("Name").fill("greeting");
  allowFailed("412", "422");
  await button("Save template").click();
  await see("The template has a mistake", mistakeAt("Title"));
  await field("Title").fill("Hi {{ first_name }}");
  await field("Example values").fill(JSON.stringify({ first_name: MARKUP }));
  await see(`Hi ${MARKUP}`, region("Try it"));
  await loseAnswer("PUT", "**/v1/templates/greeting");
  await button("Save template").click();
  await see("may have been saved");
  await button("Save template").click();
  await see("The template “greeting” is saved");

  await open("segments/new");
  await field("Name").fill("pros");
  await button("plan").click();
  await field("Value").fill("pro");
  await see("2 recipients", region("Reach"));
  await button("Save segment").click();
  await link("Use: pros").click();
  await field("Stored template").selectOption("greeting");
  await field("Except users").fill("ben");
  await see("Hi Ana", region("Personal previews"));
  await assertFitsPhone();
  await sendAndFinish();
  await see("Segment pros · Where plan is pro · except 1 user");
  const titles = (await messagesOf(shownId())).map(({ payload }) => payload.notification.title);
  assert.deepEqual(titles, ["Hi Ana"]);
  await link("greeting", region("Message")).waitFor();

  await open("templates");
  await button("Delete: greeting").click();
  await confirm("Delete");
  await open("audit");
  await see("greeting", row(/^Deleted a template/));
});

test("an edit of a template keeps what it does not touch, and asks before it replaces another's", async () => {
  const template = {
    notification: { title: "Shipped", sound: false }, locales: { de: { title: "Versandt" } },
    data: { order: "{{ order }}" }, ttl: 0, priority: "normal", delivery: "at_most_once", track: true,
  };
  const before = await put("templates/shipped", template);
  await open("templates/open?name=shipped");
  await field("Body", region("Message")).fill("Mine");
  await page.reload();
  await see("changes of yours that are not saved");
  await put("templates/shipped", { notification: { title: MARKUP } });
  allowFailed("412");
  await button("Save template").click();
  await see(MARKUP, dialog());
  await confirm("Replace theirs");
  await see("The template “shipped” is saved");
  const notification = { ...before.notification, body: "Mine" };
  assert.deepEqual(await get("templates/shipped"), { ...before, notification });
});

test("a test band is followed by the rest, and then by a reminder to those who did not click", async () => {
  await compose("crowd", "Sale");
  await unfold("Test band");
  await field("Seed").fill("spring");
  await field("Count who receives and clicks it").check();
  await button("Send broadcast").click();
  await see("Say where the band ends", mistakeAt("To percent"));
  await field("To percent").fill("20");
  await unfold("Advanced");
  await field("Reference").fill("sale:1");
  await field("Most recipients").fill("1");
  await see("above the limit of 1 recipient", region("Reach"));
  await field("Most recipients").fill("100");
  const band = await sendAndFinish();

  await link("Send to the rest").click();
  const rest = await sendAndFinish();
  assert.deepEqual(rest.audience, { topics: ["crowd"], sample: { seed: "spring", from: 20, to: 100 } });
  assert.equal(band.stats.success + rest.stats.success, 100);
  assert.ok(!rest.reference && !rest.replaces);

  const [{ payload }] = await messagesOf(rest.id);
  await service.call("POST", "/v1/public/default/receipts", { receipt: payload.data.receipt, event: "clicked" });
  await link("Remind those who did not click").click();
  await sendAndFinish();
  assert.equal(await figure("success"), rest.stats.success - 1);

  await open(`broadcasts/${band.id}`);
  await link("sale:1").click();
  await link("Sale").waitFor();
  assert.equal(await page.locator("tbody tr").count(), 1);
});

test("a correction keeps to the original's audience, whatever has become of its segment", async () => {
  await subscribe({ token: "good-cy", user: "cy", topics: ["few", "club"] });
  await put("segments/club", { audience: { topics: ["club"] } });
  const sample = { seed: "all", from: 0, to: 100 };
  const plain = await sendAndWait({ segment: "club", except_users: ["ana"], sample }, "Plain");
  const narrowed = await sendAndWait({ segment: "club", topics: ["few"] }, "Narrowed");
  await put("segments/club", { audience: { all: true } });

  await open(`compose/${plain.id}`);
  await button("Send broadcast").click();
  await see("The original left out 1 user", mistakeAt("Except users"));
  await field("Except users").fill("ana");
  const copy = await sendAndFinish();
  assert.deepEqual(copy.audience, { topics: ["club"], except_user_count: 1, sample });

  await open(`compose/${narrowed.id}`);
  await button("Send broadcast").click();
  await see(/as it was then.*Topic club · Topic few.*may hold other people: Everyone/, dialog());
});

test("a Live Activity is started and ended", async () => {
  const device = { channel: "apns", topics: ["couriers"] };
  const starter = await subscribe({ ...device, token: hex("good-starter"), live_activity: { type: "Delivery" } });
  await subscribe({ ...device, token: hex("good-running"), live_activity: { id: "order-1" } });
  await open(`subscriptions/${starter.id}`);
  await see("Starts Live Activities of the type “Delivery”");
  await compose("couriers", "On its way");
  await unfold("Live Activity");
  await field("Event").selectOption("Start");
  await field("Activity's id").fill("order-1");
  await field("Activity's type").fill("Delivery");
  await field("Activity's state").fill('{"courier": 9007199254740993}');
  await see("1 recipient", region("Reach"));
  await sendAndFinish();
  await link("Update or end the activity").click();
  await field("Event").selectOption("End");
  const end = await sendAndFinish();
  assert.deepEqual([end.live_activity.event, end.stats.success], ["end", 1]);
  await see("9007199254740993", region("Live Activity"));
});

test("a digest shows how many sends it stands for", async () => {
  await compose("few", "Liked");
  await unfold("Advanced");
  await field("Digest").fill("1h");
  await button("Send broadcast").click();
  await see("A digest needs a reference", mistakeAt("Reference"));
  await field("Reference").fill("likes");
  await button("Send broadcast").click();
  await state("scheduled");
  const joining = { reference: "likes", digest: "1h" };
  await broadcast({ audience: { topics: ["few"] }, notification: { title: "Liked" }, ...joining });
  await see("Stands for 2 sends", region("Message"));
});

test("deliveries name their user and are exported, and the overview adds them up", async () => {
  await put("categories/receipts", {});
  await subscribe({ token: "good-marked", user: MARKUP });
  await subscribe({ token: "gone-marked", user: MARKUP });
  const { id } = await sendAndWait({ users: [MARKUP] }, "Paid", { category: "receipts" });
  await open(`broadcasts/${id}?outcome=failed`);
  await link(MARKUP, region("Deliveries")).waitFor();
  await unfold("Export");
  const downloading = page.waitForEvent("download");
  await button("Export deliveries").click();
  const csv = await readFile(await (await downloading).path(), "utf8");
  assert.match(csv.trim(), /^.*\buser\b.*\r?\n.*\bgone\b.*$/);

  await open("overview?category=receipts&period=week");
  await page.getByRole("img", { name: /^Failed by day.* 1 in all\. Highest: 1 on/ }).waitFor();
  assert.deepEqual(await row(/^FCM/).getByRole("cell").allTextContents(), ["FCM", "1", "1", "0", "0"]);
  assert.equal(await page.locator("main img").count(), 0);
});

test("an edit of a category keeps its title, description and parent, and a key gets a ceiling", async () => {
  await put("categories/marketing", {});
  await open("categories");
  await button("New category").click();
  const texts = { Name: "deals", Parent: "marketing", Title: MARKUP, Description: "Two\nlines" };
  for (const [label, text] of Object.entries(texts)) await field(label).fill(text);
  await confirm("Save");
  await button("Edit: deals").click();
  await field("At most").fill("2");
  await confirm("Save");
  const { parent, title, description, cap } = await get("categories/deals");
  assert.deepEqual([parent, title, description, cap.limit], ["marketing", MARKUP, "Two\nlines", 2]);

  await open("keys");
  await button("New key").click();
  await field("Name").fill("careful");
  await dialog().getByLabel(/^send/).check();
  await field("Most recipients").fill("50");
  await confirm("Make key");
  await see("At most 50 recipients", row(/^careful/));
});

// This also fails if a page makes a call that is refused.
test("other keys can look at templates and segments, and are offered only what they may use", async () => {
  await put("segments/listed", { audience: { users: ["ana", "ben"] } });
  await put("segments/filtered", { audience: { where: { plan: "pro" } } });
  await put("templates/plain", { notification: { title: "Plain words" } });
  const controls = page.locator("main").locator("button, .button, input").filter({ visible: true });
  await signInWith(["read"]);
  for (const [path, text] of [["templates/open?name=plain", "Plain words"], ["segments", "2 users"]]) {
    await open(path);
    await see(text);
    assert.equal(await controls.count(), 0);
  }

  await signInWith(["send"], { max_recipients: 1 });
  await open("segments");
  await link("Use: listed").waitFor();
  assert.equal(await link("Use: filtered").count(), 0);
  await link("Use: listed").click();
  await see("above the limit of 1 recipient", region("Reach"));
  assert.ok(!(await field("Saved segment").textContent()).includes("filtered"));
});

test("a key that may only send fills in a template with variables", async () => {
  await person("cleo", {});
  await put("templates/order", { notification: { title: "Order {{ order }}" } });
  await signInWith(["send"]);
  await page.setViewportSize(PHONE);
  await open("compose");
  await field("Users").check();
  await field("User ids").fill("cleo");
  assert.ok(await field("Variables").isHidden());
  allowFailed("403");
  await field("Stored template").selectOption("order");
  await see("The text uses “order”. Give that under Variables", region("Reach"));
  await field("Variables").fill('{"cleo": {"order": 1001}');
  await button("Send broadcast").click();
  await see("This is not valid JSON", mistakeAt("Variables"));
  await field("Variables").fill('{"cleo": {"order": 1001}}');
  await page.reload();
  await see("1 recipient", region("Reach"));
  await assertFitsPhone();
  await button("Send broadcast").click();
  await state("finished");
  const titles = (await messagesOf(shownId())).map(({ payload }) => payload.notification.title);
  assert.deepEqual(titles, ["Order 1001"]);
});
