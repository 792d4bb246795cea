// Composing, correcting and sending in the console.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  MARKUP, PHONE, allowFailed, assertInView, broadcast, button, compose, dialog, field, figure, link, loseAnswer, open,
  page, region, see, shownBroadcast, signIn, state, subscribe, tabTo, titled, unfold, useConsole,
} from "./browser/console.js";
import { until } from "./browser/until.js";

useConsole();

const inDays = (days) => new Date(Date.now() + days * 86_400_000).toISOString();
const language = (at) => page.getByRole("group", { name: "language" }).nth(at);

/** Sends, and expects `words` under `control`, in view and with the focus. */
async function assertRefusedAt(control, words) {
  await button(/^(Send|Schedule) broadcast/).click();
  const note = control.locator("..").getByRole("alert").filter({ hasText: words });
  await control.and(page.locator("[aria-invalid]:focus")).waitFor();
  await assertInView(note);
  assert.doesNotMatch(await note.textContent(), /\w_\w|`/);
}

/** The service takes the next send, but its answer does not come back. */
async function sendAndLoseAnswer() {
  await loseAnswer("POST", "**/v1/broadcasts");
  await button("Send broadcast").click();
  await see("may have been sent");
}

test("from sign-in to a finished broadcast, whose title stays text", async () => {
  await button("Sign out").click();
  await signIn("wrong");
  await see("does not know this key", page.getByRole("alert"));
  allowFailed("401");
  await signIn();
  await link("New broadcast").click();
  await button("news 11").click();
  await field("Title").fill(MARKUP);
  await field("Data").fill('{"order": 12345678901234567890}');
  await see(MARKUP, region("Preview"));
  await see(/11 recipients\s*FCM\s*7\s*Web Push\s*3\s*APNs\s*1/, region("Reach"));
  await page.getByText("Provider messages").click();
  await see('"order": "12345678901234567890"');
  assert.equal(await page.locator("main img").count(), 0);

  await button("Send broadcast").dblclick();
  await state("finished");
  assert.equal((await titled(MARKUP)).length, 1);
  assert.equal(await page.locator("h1").textContent(), MARKUP);
  assert.deepEqual([await figure("success"), await figure("failed")], [9, 2]);
  await button(/^Gone/).click();
  await until(async () => (await region("Deliveries").locator("tbody tr").count()) === 2);
  await see(/404.*UNREGISTERED/, region("Deliveries"));
  assert.equal(await page.locator("main img").count(), 0);

  await open("broadcasts");
  await link(MARKUP).waitFor();
  assert.equal(await page.locator("main img").count(), 0);
});

test("by keyboard alone; sending to everyone asks first, and a stray Enter sends nothing", async () => {
  const { keyboard } = page;
  await tabTo(link("New broadcast"));
  await keyboard.press("Enter");
  await tabTo(page.getByRole("radio", { name: "Topics" }));
  for (let presses = 0; presses < 4; presses++) await keyboard.press("ArrowRight");
  await tabTo(field("Title"));
  await keyboard.type("To all\n");
  await tabTo(button("Send broadcast"));
  await keyboard.press("Enter");
  await see(/goes to 1\d\d recipients of the app “default”/, dialog());
  await keyboard.press("Enter");
  await page.locator("dialog, [aria-disabled]").first().waitFor({ state: "detached" });
  assert.deepEqual(await titled("To all"), []);

  await keyboard.press("Enter");
  await tabTo(button("Send to everyone"));
  await keyboard.press("Enter");
  await state("finished");
  assert.deepEqual((await shownBroadcast()).audience, { all: true });
});

test("a correction starts as an exact copy of a scheduled, paced and translated broadcast", async () => {
  const actions = [{ id: "buy", title: "Buy", url: "https://shop.example/buy" }, { id: "no", title: "Later" }];
  const given = {
    audience: {
      topics: ["few", "a, b"], except_topics: ["muted"], channels: ["fcm", "apns"],
      except_destinations: ["apns:sandbox"],
    },
    notification: {
      title: " Two\nlines ", body: "Sail", url: "https://shop.example/", sound: "bell", badge: 0, thread: "sale",
      ios_category: "OFFER", android_channel: "offers", actions,
    },
    locales: { pt_BR: { title: "Oferta", body: "", sound: false, actions: [] }, ko: { actions: actions.slice(1) } },
    data: { order: "BIG" }, fcm: { data: { n: "1" } }, apns: { id: "BIG" }, webpush: { notification: { dir: "ltr" } },
    send_at: inDays(2), expires_at: inDays(5), local_time: "09:00", default_timezone: "Europe/Paris", rate: 0.5,
    ttl: 0, priority: "normal", delivery: "at_most_once", collapse_key: "sale",
  };
  await subscribe({ token: "good-known", topics: ["a, b", "muted"] });
  const original = await broadcast(JSON.stringify(given).replaceAll('"BIG"', "9007199254740993"));
  await open(`broadcasts/${original.id}`);
  await see('"order": 9007199254740993');
  await link("Send a correction").click();
  await see(/Starts .* 09:00 .* 0.5 a second/, region("Reach"));
  await field("Body", region("Message")).fill("Sale");
  await page.reload();
  const sending = page.waitForRequest((request) => request.headers()["idempotency-key"]);
  await button("Schedule broadcast").click();
  await state("scheduled");

  assert.equal((await sending).postData().match(/:9007199254740993\}/g).length, 2);
  const copy = await shownBroadcast();
  const notification = { ...given.notification, body: "Sale" };
  const expected = { ...original, notification, replaces: original.id };
  for (const member of [...Object.keys(given), "replaces"]) assert.deepEqual(copy[member], expected[member], member);
});

test("a correction asks for users again, and never widens its audience", async () => {
  await subscribe({ token: "good-ann", user: "ann", topics: ["few"] });
  const audience = { users: ["ann", "bob"], topics: ["few"] };
  const { id } = await broadcast({ audience, notification: { title: "Personal" } });
  await open(`compose/${id}`);
  await see("went to 2 users");
  await assertRefusedAt(field("User ids"), "Name the users");
  await field("User ids").fill("ann");
  await button("Send broadcast").click();
  await state("finished");
  assert.deepEqual((await shownBroadcast()).audience, { topics: ["few"], user_count: 1 });
});

test("each language has fields and a preview, also on the broadcast's page", async () => {
  await compose("few", "Sale");
  await field("Body").fill("Today only");
  for (const [at, tag, title] of [[0, "fr", "Soldes"], [1, "ko", MARKUP], [2, "KO", "세일"]]) {
    await button("Add a language").click();
    await field("Language", language(at)).fill(tag);
    await field("Title", language(at)).fill(title);
    await see(`${title}Today only`, language(at).locator(".notification"));
  }
  await assertRefusedAt(field("Language", language(2)), "there already");
  await button("Remove this language", language(2)).click();
  await button("Remove this language", language(0)).click();
  allowFailed("422");
  await field("URL to open", language(0)).fill("javascript:void(0)");
  await assertRefusedAt(field("URL to open", language(0)), "not the address of a page");
  await field("URL to open", language(0)).fill("");
  await button("Send broadcast").click();
  await state("finished");
  await see(`${MARKUP}Today only`, region("Korean (ko)"));
  assert.deepEqual((await shownBroadcast()).locales, { ko: { title: MARKUP } });
});

test("sound, badge, buttons and the schedule reach the API", async () => {
  const day = inDays(2).slice(0, 10);
  await compose("few", "Everything");
  for (const part of ["More", "Advanced", "Leave out destinations"]) await unfold(part);
  await button("apns:sandbox").click();
  await field("No sound").check();
  await button("Add a button").click();
  const typed = {
    Badge: "3", Thread: "sale", "iOS category": "OFFER", "Android channel": "offers", Label: "Buy",
    "Button's URL": "https://shop.example/buy", "Send at": `${day}T18:30`,
  };
  for (const [label, text] of Object.entries(typed)) await field(label).fill(text);
  await see("No sound · Badge: 3", region("Preview"));
  await button("Schedule broadcast").click();
  await state("scheduled");
  const { notification, audience, send_at: start } = await shownBroadcast();
  assert.deepEqual(notification, {
    title: "Everything", sound: false, badge: 3, thread: "sale", ios_category: "OFFER", android_channel: "offers",
    actions: [{ id: "button-1", title: "Buy", url: "https://shop.example/buy" }],
  });
  assert.deepEqual([audience.except_destinations, Date.parse(start)], [["apns:sandbox"], Date.parse(`${day}T09:30Z`)]);
});

test("a link that leads nowhere, and a time in the past, are asked about before sending", async () => {
  await compose("few", "Doubtful");
  await unfold("More");
  await unfold("Advanced");
  await field("URL to open").fill("www.example.com/sale");
  await field("Image").fill("https://");
  await field("Send at").fill("2020-01-01T09:00");
  await button("Schedule broadcast").click();
  for (const doubt of ["does not start with https://", "names no site", "has passed"]) await see(doubt, dialog());
  await button("Back").click();
  await field("URL to open").and(page.locator(":focus")).waitFor();
  assert.deepEqual(await titled("Doubtful"), []);
  await button("Schedule broadcast").click();
  await button("Send anyway").click();
  await state("finished");

  const bad = ["example.com", "example.com:8080/a", "htps://a.example", "https:/a.example", "https://https://a.example",
    "https://sale", "https://a.example/b c", "//a.example", "shop://"];
  const good = ["https://a.example", "https://a.example:8443/b?c#d", "/sale", "shop://sale/1", "tel:112"];
  const doubted = await page.evaluate(async (links) => {
    const { doubtsAbout } = await import("./compose/doubts.js");
    return links.filter((text) => doubtsAbout({ texts: { "languages.0.actions.0.url": text } }).length > 0);
  }, [...bad, ...good]);
  assert.deepEqual(doubted, bad);
});

test("the service's warnings are shown while composing, before sending and afterwards", async () => {
  await compose("nobody", "Warned");
  await field("URL to open").fill("http://shop.example/");
  await see("Nobody is in this audience", region("Reach"));
  await see("only an https:// URL", region("Reach"));
  await button("Send broadcast").click();
  for (const warning of ["only an https:// URL", "Nobody is in the audience"]) await see(warning, dialog());
  await button("Send anyway").click();
  await state("no_recipients");
  await see("Nobody is in the audience", page.getByRole("list", { name: "Warnings" }));
});

test("sending again after a lost answer makes one broadcast, whatever was done in between", async () => {
  await compose("few", "Once");
  await sendAndLoseAnswer();
  await field("Title").fill("Twice");
  await field("Title").fill("Once");
  await page.reload();
  await see("may have been sent");
  await button("Send broadcast").click();
  await state("finished");
  assert.equal((await titled("Once")).length, 1);

  await compose("few", "Tpyo");
  await sendAndLoseAnswer();
  await field("Title").fill("Typo");
  allowFailed("422");
  await button("Send broadcast").click();
  await see("It was sent already", dialog());
  assert.deepEqual(await titled("Typo"), []);
  await button("Send this one too").click();
  await state("finished");
  assert.equal((await shownBroadcast()).replaces, (await titled("Tpyo"))[0].id);
});

test("a second send whose answer is lost too stays one correction", async () => {
  await compose("few", "Frist");
  await sendAndLoseAnswer();
  await field("Title").fill("First");
  allowFailed("422");
  await button("Send broadcast").click();
  await see("It was sent already", dialog());
  await loseAnswer("POST", "**/v1/broadcasts");
  await button("Send this one too").click();
  await until(async () => (await titled("First")).length === 1);
  await button("Send broadcast").and(page.locator(":not([aria-disabled])")).click();
  await state("finished");
  assert.equal((await titled("First")).length, 1);

  const [corrected] = await titled("Frist");
  await open(`compose/${corrected.id}`);
  await see("has been corrected already");
});

test("a draft that is edited while it is being checked is not sent", async () => {
  await compose("few", "Hasty");
  const { promise: released, resolve: release } = Promise.withResolvers();
  await page.route("**/v1/broadcasts", async (route) => {
    await released;
    await route.fallback();
  });
  await button("Send broadcast").click();
  await field("Title").fill("Careful");
  release();
  await see("the draft changed while it was being checked");
  assert.deepEqual(await titled("Hasty"), []);
});

test("on a phone, a mistake is told in plain words at its field, in view", async () => {
  await page.setViewportSize(PHONE);
  await open("compose");
  await assertRefusedAt(field("Topic names"), "Name the topics");
  await field("Topic names").fill("few");
  await assertRefusedAt(field("Title"), "Write a title or a body");
  await field("Title").fill("Mistaken");
  await unfold("Advanced");
  await field("Local time").fill("09:00");
  allowFailed("422", "404");
  for (const [label, text, words] of [
    ["Data", '{"a": 1,}', "not valid JSON"],
    ["Body", "long ".repeat(1000), "too long"],
    ["Rate", "1,000", "without commas"],
    ["Default time zone", "Mars/Olympus", "not a known time zone"],
    ["Expires at", "2020-01-01T09:00", "expire before it starts"],
    ["Replaces", "nothing", "no broadcast with this id"],
  ]) {
    await field(label).fill(text);
    await assertRefusedAt(field(label), words);
    await field(label).fill("");
  }
  await field("Send at").press("1");
  await unfold("Advanced");
  await assertRefusedAt(field("Send at"), "Fill in all of it");
  assert.deepEqual(await titled("Mistaken"), []);
});

test("a draft outlives a reload, another page and a correction, until it is sent or discarded", async () => {
  const { id } = await broadcast({ audience: { topics: ["few"] }, notification: { title: "Earlier" } });
  await compose("few", "Half written");
  await field("APNs").uncheck();
  await button("Add a language").click();
  await field("Language").fill("ko");
  await page.reload();
  await open(`compose/${id}`);
  await see("Earlier", region("Preview"));
  await link("Compose").click();
  await see("Half written", language(0));
  await button("Send broadcast").click();
  await state("finished");
  const { audience, locales } = await shownBroadcast();
  assert.deepEqual([audience.channels, locales], [["fcm", "webpush"], { ko: {} }]);

  await open("compose");
  assert.equal(await field("Title").inputValue(), "");
  await field("Title").fill("Second thoughts");
  await button("Discard draft").click();
  await button("Discard").click();
  await see("Your notification appears here");
});
