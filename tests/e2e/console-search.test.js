// The search box, which every page of the console has.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  MARKUP, allowFailed, broadcast, button, field, link, open, page, person, region, see, sendAndWait, signInWith,
  subscribe, tabTo, useConsole,
} from "./browser/console.js";

useConsole();

async function search(text) {
  allowFailed("404");
  await field("Search").fill(text);
  await field("Search").press("Enter");
  await see(`Results for “${text.trim()}”`);
}

test("every page has the box, and a user is found from it by keyboard", async () => {
  const user = `a/b ${MARKUP}`;
  await person(user, { plan: "pro" });
  for (const name of await page.getByRole("navigation").getByRole("link").allTextContents()) {
    await page.getByRole("navigation").getByRole("link", { name }).click();
    await page.locator("nav [aria-current]", { hasText: name }).waitFor();
    assert.ok(await field("Search").isVisible(), name);
  }
  await search(` ${user} `);
  await see("has 1 device and 1 attribute", region("User"));
  assert.equal(await page.locator("main img").count(), 0);
  await tabTo(link(user, region("User")));
  await page.keyboard.press("Enter");
  await see("pro", region("Attributes"));
  await page.goBack();
  assert.equal(await field("Search").inputValue(), user);

  await sendAndWait({ users: ["ghost"] }, "Unheard");
  await search("ghost");
  await see("has only a history", region("User"));
  await search("..");
  await see("No user has this id", region("User"));
  await see("No subscription has this id", region("Subscription"));
  await see("No broadcast has this", region("Broadcasts"));
});

test("a subscription is found by its id and by its token, which stays out of the address", async () => {
  const token = `good:${"APA91b".repeat(50)}`;
  const { id } = await subscribe({ token, user: "ana" });
  await search(id);
  await link("ana", region("Subscription")).waitFor();
  await search(token);
  await page.reload();
  await link(id, region("Subscription")).waitFor();
  assert.doesNotMatch(page.url(), /APA91b/);
  assert.equal(await page.getByRole("alert").count(), 0);
});

test("a broadcast is found by its id, and by part of its name or title in any letter case", async () => {
  const { id } = await sendAndWait({ topics: ["few"] }, "Große ÜBERRASCHUNG", { name: "Spring sale" });
  await sendAndWait({ topics: ["few"] }, "Something else");
  for (const text of ["RING SA", "überrasch", id]) {
    await search(text);
    await link("Große ÜBERRASCHUNG", region("Broadcasts")).waitFor();
    assert.equal(await link("Something else").count(), 0);
  }
});

test("a long search does bounded work for each page, and goes on when it is asked to", async () => {
  const { id } = await broadcast({ audience: { topics: ["few"] }, notification: { title: "Needle" } });
  // This stands for a history so long that the API's first 15 pages have no match.
  let requests = 0;
  await page.route(/\/v1\/broadcasts\?q=needle/, (route) => {
    requests += 1;
    if (requests <= 15) return route.fulfill({ json: { items: [], next_cursor: `step${requests}` } });
    return route.fallback({ url: route.request().url().replace(/&cursor=\w+/, "") });
  });
  await search("needle");
  await see("Not all has been searched", region("Broadcasts"));
  assert.equal(requests, 10);
  await button("Next").click();
  assert.equal(await link("Needle").getAttribute("href"), `#/broadcasts/${id}`);
});

// This also fails if the page makes a call that is refused.
test("a key searches only what it may read", async () => {
  const searched = () => page.getByRole("region").getByRole("heading").allTextContents();
  await signInWith(["subscribers"]);
  await search("good-few-1");
  await link(/^sub_/, region("Subscription")).waitFor();
  assert.deepEqual(await searched(), ["User", "Subscription"]);
  await signInWith(["read"]);
  await open("search?q=nothing");
  await see("No broadcast has this");
  assert.deepEqual(await searched(), ["Broadcasts"]);
});
