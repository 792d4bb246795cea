// Engagement and variants in the console.

import assert from "node:assert/strict";
import { test } from "node:test";
import { compare, interval } from "../../web/console/lib/confidence.js";
import {
  MARKUP, PHONE, allowFailed, assertFitsPhone, assertInView, button, compose, field, link, page, region, sandbox, see,
  service, shownBroadcast, shownId, state, useConsole,
} from "./browser/console.js";

useConsole();

const counts = (...pairs) => pairs.map(([hits, trials]) => ({ hits, trials }));

test("the intervals are Wilson's, and more variants need a wider lead", () => {
  const rounded = (hits, trials) => interval({ hits, trials }).map((share) => share.toFixed(4));
  // The examples in Newcombe's "Two-sided confidence intervals for the single proportion" (1998).
  assert.deepEqual([rounded(81, 263), rounded(0, 20)], [["0.2553", "0.3662"], ["0.0000", "0.1611"]]);
  assert.deepEqual(compare(counts([100, 1000], [130, 1000])), { best: 1, close: [] });
  assert.deepEqual(compare(counts([100, 1000], [130, 1000], [10, 1000])), { best: 1, close: [0] });
  assert.deepEqual(compare(counts([1, 1], [0, 0])), { best: 0, close: [1] });
});

test("variants are composed through mistakes and a reload, compared as clicks come in, and copied", async () => {
  await page.setViewportSize(PHONE);
  await compose("crowd", "");
  await button("Add a variant").click();
  const [first, second] = [0, 1].map((at) => page.getByRole("group", { name: "variant" }).nth(at));
  await field("Title", first).fill(MARKUP);
  await field("Weight", second).fill("0");
  await button("Send broadcast").click();
  await assertInView(second.getByRole("alert").first());
  await see("Write a title or a body", second);
  await field("Weight", second).fill("1");
  await field("Title", second).fill("Last chance");
  await field("URL to open", second).fill("javascript:void(0)");
  allowFailed("422");
  await button("Send broadcast").click();
  await see("not the address of a page", second);
  await field("URL to open", second).fill("");
  await field("Count who receives and clicks it").check();
  await page.reload();
  await assertFitsPhone();
  await button("Send broadcast").click();
  await state("finished");
  await see("Nobody has clicked yet");

  const messages = (await sandbox.call("GET", "/messages")).filter(({ broadcast }) => broadcast === shownId());
  const receipts = messages.filter(({ payload }) => payload.notification.title === "Last chance")
    .map(({ payload }) => payload.data.receipt);
  async function click(some) {
    for (const receipt of some) await service.call("POST", "/v1/public/default/receipts", { receipt, event: "clicked" });
    await page.clock.runFor(4000);
  }
  await click(receipts.slice(0, 1));
  await see("The difference between “b” and “a” could be chance.");
  await click(receipts.slice(0, 20));
  await see("“b” has the highest click rate");
  assert.deepEqual(await region("Engagement").locator("strong").allTextContents(), ["100", "20", "20"]);
  await field("Reported").selectOption("Clicked");
  await see(/^Clicked .*\d/, region("Deliveries"));
  await assertFitsPhone();

  const { id, variants } = await shownBroadcast();
  await link("Send a correction").click();
  await button("Send broadcast").click();
  await state("finished");
  const copy = await shownBroadcast();
  assert.deepEqual([copy.replaces, copy.variants, copy.track], [id, variants, true]);
  assert.equal(await page.locator("main img").count(), 0);
});
