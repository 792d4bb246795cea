// The console's answers to a support desk's questions are true, and tell things apart.

import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import {
  allowFailed, broadcast, button, compose, confirm, dialog, field, gone, hurryUntil, link, mistakeAt, open, openUser,
  page, person, refuseOnce, region, register, row, runSql, sandbox, see, sendAndWait, service, shownBroadcast, shownId,
  signInWith, state, subscribe, unfold, useConsole,
} from "./browser/console.js";
import { until } from "./browser/until.js";

useConsole(() => ({ FANFARE_SEND__TIMEOUT: "2s" }));

const hold = (held) => service.call("PATCH", "/v1/destinations/fcm", { held });
const cancel = ({ id }) => service.call("POST", `/v1/broadcasts/${id}/cancel`);
const sendTo = (user, title, more) => broadcast({ audience: { users: [user] }, notification: { title }, ...more });

// A test that fails while FCM is held must not hold up the others.
afterEach(() => hold(false));

function inSeoul(time) {
  return new Date(time).toLocaleString("en-US", { dateStyle: "medium", timeStyle: "short", timeZone: "Asia/Seoul" });
}

test("a user's page gives a hold and a pause as a wait's cause, to a key with only `subscribers`", async () => {
  await subscribe({ token: "good-waiting", user: "waiting" });
  await hold(true);
  const held = await sendTo("waiting", "Held back");
  await signInWith(["subscribers"]);
  await openUser("waiting");
  await hurryUntil("An operator holds the destination", 10_000);
  await service.call("POST", `/v1/broadcasts/${held.id}/pause`);
  await hold(false);
  await hurryUntil("The broadcast is paused", 10_000);
  await cancel(held);
});

test("a user's deliveries are found behind empty pages of the API", async () => {
  await subscribe({ token: "good-quiet", user: "quiet" });
  await sendAndWait({ users: ["quiet"] }, "Long ago");
  const campaign = { audience: { topics: ["elsewhere"] }, notification: { title: "For others" } };
  for (const length of [1000, 1000, 300]) {
    await service.call("POST", "/v1/broadcasts/bulk", { broadcasts: Array.from({ length }, () => campaign) });
  }
  const first = await service.call("GET", "/v1/users/quiet/deliveries?limit=10");
  assert.deepEqual([first.items, typeof first.next_cursor], [[], "string"]);
  await openUser("quiet");
  await see("The provider accepted it", row(/Long ago/));
});

test("a user with only a history is erased from their page or the list, with a word on what went", async () => {
  allowFailed("404");
  await sendAndWait({ users: ["ghost", "spirit"] }, "Unheard");
  await openUser("ghost");
  await see("Unheard", region("Deliveries"));
  await button("Erase").click();
  await confirm("Erase");
  await see("Erased the history of the user “ghost”");
  await see("No deliveries", region("Deliveries"));

  await open("subscriptions");
  await button("Erase a user").click();
  await field("User id").fill("spirit");
  await confirm("Erase");
  await see("Erased the history of the user “spirit”");
});

test("a day at 09:00 in each reader's zone is scheduled, with its start, and the filter finds it", async () => {
  await subscribe({ token: "good-auckland", topics: ["far"], timezone: "Pacific/Auckland" });
  await subscribe({ token: "good-lima", topics: ["far"], timezone: "America/Lima" });
  const date = new Date(Date.now() + 2 * 86_400_000).toISOString().slice(0, 10);
  await compose("far", "Good morning");
  await unfold("Advanced");
  await field("Local date").fill(date);
  await field("Local time").fill("09:00");
  await button("Schedule broadcast").click();
  await state("scheduled");
  const start = await until(async () => (await shownBroadcast()).first_due_at);
  assert.equal(new Date(start).toLocaleString("sv", { timeZone: "Pacific/Auckland" }), `${date} 09:00:00`);
  await see(`Starts ${inSeoul(start)}`);
  await open("broadcasts");
  await field("State").selectOption("Scheduled");
  await gone(link("For others").first());
  await see(inSeoul(start), row(/^Good morning.*Scheduled/));
});

test("a broadcast links to its retries and its correction and back, and says what the retries made of it", async () => {
  await register("fcm", "family", 5, "family");
  await refuseOnce(["family-0", "family-1", "family-2"]);
  const original = await sendAndWait({ topics: ["family"] }, "Tpyo");
  await refuseOnce(["family-0"]);
  await open(`broadcasts/${original.id}`);
  await hold(true);
  await button("Retry the failed").click();
  await confirm("Retry");
  await state("sending");
  await hold(false);
  await state("finished");
  const retry = shownId();
  await link("an earlier broadcast").click();
  await see("Retries have since reached 2 of the 3 who failed");
  await see("3 recipients · 2 reached · 1 failed again");
  assert.equal(await link("Retry 1").getAttribute("href"), `#/broadcasts/${retry}`);
  await button("Retry the failed").click();
  await see("The 2 whom an earlier retry has reached are left out", dialog());

  // Somebody else corrects it while the dialog is open.
  const correction = await sendAndWait({ topics: ["family"] }, "Typo", { replaces: original.id });
  allowFailed("409");
  await button("Retry", dialog()).click();
  await see("A correction has replaced this broadcast", dialog());
  await button("Back").click();
  await gone(button("Retry the failed"));
  await page.getByRole("link", { name: "a correction", exact: true }).click();
  await see("This corrects");
  assert.equal(shownId(), correction.id);
  await link("an earlier broadcast").click();
  await see("This was replaced by");
  assert.equal(shownId(), original.id);
});

test("a retry leaves out those who may have got it, and asks for a new expiry", async () => {
  await subscribe({ token: "hanging-once", topics: ["once"] });
  await subscribe({ token: "picky-once", topics: ["once"] });
  await refuseOnce(["picky-once"]);
  const expiry = new Date(Date.now() + 4000);
  const { id } = await sendAndWait({ topics: ["once"] }, "Once", { delivery: "at_most_once", expires_at: expiry });
  await until(() => Date.now() > expiry);
  await open(`broadcasts/${id}`);
  await button("Retry the failed").click();
  assert.equal(await dialog().getByLabel(/^Unknown \(1\)/).isChecked(), false);
  allowFailed("409");
  await button("Retry", dialog()).click();
  await see("Give it a new expiry", mistakeAt("Expires at"));
  await field("Expires at").fill(new Date(Date.now() + 2 * 86_400_000).toISOString().slice(0, 16));
  await confirm("Retry");
  await state("finished");
  const { stats } = await shownBroadcast();
  assert.deepEqual([stats.total, stats.success], [1, 1]);
});

test("two phones, messages without a title and a muted category can each be told apart", async () => {
  await service.call("PUT", "/v1/categories/offers", {});
  const phone = await subscribe({ token: "good-phone", user: "two" });
  const tablet = await subscribe({ token: "good-tablet", user: "two", muted: ["offers"] });
  const audience = { users: ["two"] };
  await broadcast({ audience, notification: { body: "Half price today" }, category: "offers" }, "?wait=30");
  const silent = await broadcast({ audience, data: { sync: true } }, "?wait=30");
  await openUser("two");
  const offer = row(/Half price today/, region("Deliveries"));
  await see("The provider accepted it", offer.filter({ hasText: phone.id }));
  await see("The category “offers” is muted", offer.filter({ hasText: tablet.id }));
  await see(silent.id, row(/Data message/).first());
  await see("good-tablet", row(tablet.id, region("Devices")));
});

test("the audit trail has keys' names, and filters by key, action and time", async () => {
  const made = await service.call("POST", "/v1/keys", { name: "Night shift", scopes: ["admin"] });
  await service.call("PUT", "/v1/categories/nightly", {}, { authorization: `Bearer ${made.key}` });
  await service.call("DELETE", `/v1/keys/${made.id}`);
  await open("audit");
  await see("Night shift", row(/^Revoked a key/));
  await field("Key").fill("Night shift");
  await button("Filter").click();
  await see("nightly", row(/^Saved a category.*Night shift/));
  assert.equal(await page.locator("tbody tr").count(), 1);

  await field("Key").fill("");
  await field("Action").selectOption("Made a key");
  await see("Night shift", row(/^Made a key/));
  assert.equal(await row(/^Revoked a key|^Saved a category/).count(), 0);
  await field("Before").fill("2020-01-01T00:00");
  await see("No entries match");
  await field("Before").fill("");
  await see("Night shift", row(/^Made a key/));
  await field("From").fill("2999-01-01T00:00");
  await see("No entries match");
});

test("a rate of 0.0001 is shown as it is", async () => {
  await compose("few", "Slowly");
  await unfold("Advanced");
  await field("Rate").fill("0.0001");
  await see("0.0001 a second", region("Reach"));
  await button("Send broadcast").click();
  await see("0.0001 a second", region("Message"));
  await cancel({ id: shownId() });
  await open("destinations");
  await button("Change rate: apns:sandbox").click();
  await field("Requests a second").fill("0.0001");
  await confirm("Set rate");
  await see("0.0001/s", row(/^apns:sandbox/));
});

test("a damaged user and a damaged subscription are called so, and can be removed", async () => {
  await service.call("PUT", "/v1/categories/tips", {});
  await person("torn", { plan: "pro" });
  const broken = await subscribe({ token: "good-broken", user: "broken" });
  await runSql("UPDATE users SET muted = '{' WHERE name = 'torn'");
  await runSql("UPDATE subscriptions SET address = '{' WHERE user = 'broken'");
  await sendAndWait({ users: ["torn"] }, "A tip", { category: "tips" });
  allowFailed("404");

  await openUser("torn");
  await see("This user's stored record cannot be read");
  await see("Its stored record cannot be read", row(/^A tip/));
  await button("Erase").click();
  await confirm("Erase");
  await see("No device and no attribute");

  await open("subscriptions?status=damaged");
  await see("Damaged", row(broken.id));
  await link(broken.id).click();
  await see("Register the device again");
  await button("Delete").click();
  await confirm("Delete");
  await see("No such subscription");
});

// These two come last, since their destinations take a while to recover.
test("a user's page gives refused credentials as the cause of a wait", async () => {
  await subscribe({ channel: "apns", token: Buffer.from("good-refused").toString("hex"), user: "refused" });
  const body = JSON.stringify({ reason: "InvalidProviderToken" });
  await sandbox.call("PUT", "/faults/apns", { answer: { status: 403, body } });
  const { id } = await sendTo("refused", "Unsigned");
  await openUser("refused");
  await hurryUntil("The provider refuses this app's credentials", 10_000);
  await open(`broadcasts/${id}`);
  await see("The provider refuses this app's credentials", region("Waiting for"));
});

test("a user's page gives an open breaker as the cause of a wait", async () => {
  await subscribe({ token: "good-outage", user: "outage" });
  await sandbox.call("PUT", "/faults/fcm", { answer: { status: 503 } });
  await broadcast({ audience: { topics: ["crowd"] }, notification: { title: "Outage" } });
  await until(async () => (await service.call("GET", "/v1/destinations/fcm")).state === "open");
  await sendTo("outage", "In the outage");
  await signInWith(["subscribers"]);
  await openUser("outage");
  await hurryUntil("The provider is failing", 10_000);
});
