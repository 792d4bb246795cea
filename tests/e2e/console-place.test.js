// The console keeps the reader's place: in the address, on the page, and with the focus.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  allowFailed, button, compose, confirm, dialog, field, focused, gone, hurryUntil, link, mistakeAt, open, openUser,
  page, person, region, register, restartService, row, see, sendAndWait, service, signIn, stopClock, subscribe, unfold,
  useConsole,
} from "./browser/console.js";

useConsole();

const seeExactly = (text) => page.getByText(text, { exact: true }).waitFor();

test("Back, a reload and a shared link keep a list's filters and its page", async () => {
  async function assertOnSecondPage() {
    await seeExactly("good-crowd-20");
    await see("Page 2");
    assert.equal(await field("Topic").inputValue(), "crowd");
  }
  await open("subscriptions");
  await button("crowd 100").click();
  await seeExactly("good-crowd-19");
  await button("Next").click();
  await assertOnSecondPage();
  await link(/^sub_/).first().click();
  await button("Edit topics").waitFor();
  await page.goBack();
  await assertOnSecondPage();
  await page.reload();
  await assertOnSecondPage();
  const shared = page.url();
  await page.goBack();
  await seeExactly("good-crowd-0");

  await button("Sign out").click();
  await page.goto(shared);
  await signIn();
  await assertOnSecondPage();
  await button("Previous").click();
  await seeExactly("good-crowd-0");

  allowFailed("422");
  await open("subscriptions?topic=few&page=broken&status=unheard-of");
  await seeExactly("good-few-0");
});

test("a broadcast's deliveries and the audit trail keep their filters too", async () => {
  const { id } = await sendAndWait({ topics: ["news"] }, "Filtered");
  await open(`broadcasts/${id}`);
  await button(/^Gone/).click();
  await page.reload();
  await see("UNREGISTERED", region("Deliveries"));
  assert.equal(await field("Reason").inputValue(), "gone");
  assert.equal(await region("Deliveries").locator("tbody tr").count(), 2);

  await open("audit");
  await field("Action").selectOption("Imported subscriptions");
  await page.reload();
  await row(/^Imported subscriptions/).first().waitFor();
  assert.equal(await row(/^Sent a broadcast/).count(), 0);
});

test("a token outlasts a reload as a filter, but stays out of the address", async () => {
  await open("subscriptions");
  await field("Token or endpoint").fill("good-few-1");
  await button("Filter").click();
  await page.reload();
  await seeExactly("good-few-1");
  assert.equal(await page.locator("tbody tr").count(), 1);
  assert.doesNotMatch(page.url(), /good-few/);
  await page.goBack();
  await seeExactly("good-0");
});

test("deleting the last row of the second page leads to the first", async () => {
  await register("fcm", "good-paged", 21, "paged");
  await open("subscriptions?topic=paged");
  await button("Next").click();
  await seeExactly("good-paged-20");
  await button(/^Delete: /).click();
  await confirm("Delete");
  await seeExactly("good-paged-0");
  await button("paged 20").waitFor();
  assert.doesNotMatch(page.url(), /page=/);
  await focused(page.locator(".list"));
});

test("a whole page refreshes after a change, and the focus stays where the work was", async (context) => {
  await service.call("PUT", "/v1/categories/offers", {});
  const device = await person("ana", { plan: "free", old: true });
  await openUser("ana");
  await see("No deliveries");
  // Neither of these is on the page yet, and the clock that would refresh the deliveries stands still.
  await stopClock(context);
  await service.call("PATCH", `/v1/subscriptions/${device.id}`, { topics: ["added"] });
  await sendAndWait({ users: ["ana"] }, "Meanwhile");
  await button("Edit mutes").press("Enter");
  await field("Muted categories").fill("offers");
  await page.keyboard.press("Enter");
  await see("offers", region("Mutes"));
  await see("added", region("Devices"));
  await see("Meanwhile", region("Deliveries"));
  await focused(button("Edit mutes"));

  await button("Edit: plan").press("Enter");
  await field("Value").fill("pro");
  await page.keyboard.press("Enter");
  await see("pro", row(/^plan/));
  await focused(button("Edit: plan"));
  await button("Remove: old").press("Enter");
  await confirm("Remove");
  await focused(region("Attributes"));

  allowFailed("404");
  await open(`subscriptions/${device.id}`);
  await button("Delete").press("Enter");
  await confirm("Delete");
  await see("No such subscription");
  await focused(page.getByRole("heading", { level: 1 }));
});

test("an error clears when its cause is mended, also in another field", async () => {
  await open("compose");
  await field("Segment").check();
  await button("Send broadcast").click();
  await see("Add a condition below");
  await button("Add a condition").click();
  await gone(page.getByText("Add a condition below"));
  await mistakeAt("Title").waitFor();
  await field("Body").fill("A body is enough");
  await gone(mistakeAt("Title"));

  allowFailed("422");
  await open("categories");
  await button("New category").click();
  await field("Name").fill("quiet");
  await field("Quiet from").fill("22:00");
  await button("Save").click();
  await mistakeAt("Quiet until").waitFor();
  await field("Quiet from").fill("");
  await gone(mistakeAt("Quiet until"));
  await confirm("Save");
  await button("Edit: quiet").waitFor();

  await restartService(async () => {
    await button("Edit: quiet").click();
    await see("Try again in a moment");
    await see("Trying again…");
  });
  await page.clock.fastForward(2000);
  await gone(page.getByText("does not answer").first());
});

test("a page that was left while the service was away does not write into the next one's address", async () => {
  await subscribe({ token: "good-typed" });
  await open("subscriptions");
  await field("Topic").fill("half typed");
  await restartService(() => open("keys"));
  await hurryUntil("No keys yet");
  assert.equal(new URL(page.url()).hash, "#/keys");
});

test("a refused key gives its true reason, in the words on the screen", async () => {
  allowFailed("422");
  await open("keys");
  await button("New key").click();
  await dialog().getByLabel(/^admin/).check();
  for (const [label, text, reason, mended] of [
    ["Name", "settings", "stands for the keys in the settings", "fine"],
    ["Name", "long".repeat(64), "too long", "fine"],
    ["Only in categories", "offers", "An admin key cannot be limited", ""],
    ["Expires", "2020-01-01T09:00", "“Expires” has passed", ""],
  ]) {
    await field(label).fill(text);
    await button("Make key").click();
    await see(reason, mistakeAt(label));
    assert.doesNotMatch(await mistakeAt(label).textContent(), /\w_\w/);
    await field(label).fill(mended);
  }
});

test("no error quotes a parser or a member's name", async () => {
  allowFailed("422");
  await compose("few", "Hi {{ name");
  await field("Personalise the texts").check();
  await see("“Title”: The template has a mistake near character", region("Reach"));
  await field("Title").fill("Hi");
  await unfold("Advanced");
  await field("Expires at").fill("2020-01-01T09:00");
  await see("“Expires at”: It would expire before it starts", region("Reach"));

  await person("ben", {});
  await openUser("ben");
  await button("Add an attribute").click();
  await field("Name").fill("home.city");
  await button("Save").click();
  await see("cannot have a dot", mistakeAt("Name"));
  await field("Name").fill("size");
  await field("Type").selectOption("Number");
  await field("Value").fill("1e999");
  await button("Save").click();
  await see("too large", mistakeAt("Value"));

  await page.goto(`${service.url}/console/#key=cut%`);
  await see("The link's key is not whole");
});
