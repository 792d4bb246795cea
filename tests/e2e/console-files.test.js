// Import and export in the console.

import assert from "node:assert/strict";
import { text as readText } from "node:stream/consumers";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import {
  MARKUP, PHONE, allowFailed, assertFitsPhone, button, confirm, dialog, field, holdRequest, hurryUntil, mistakeAt, open,
  page, person, region, restartService, row, see, service, signInWith, useConsole, userPath,
} from "./browser/console.js";

useConsole();

const attributesOf = (user) => service.call("GET", userPath(user)).then(({ attributes }) => attributes, () => null);

function choose(name, content) {
  return field("File").setInputFiles({ name, mimeType: "application/octet-stream", buffer: Buffer.from(content) });
}

async function importRows(label) {
  await button(label).click();
  await confirm("Import");
  await region("Imported").waitFor();
}

async function exported(label) {
  const downloading = page.waitForEvent("download");
  await button(label).click();
  const download = await downloading;
  return { name: download.suggestedFilename(), text: await readText(await download.createReadStream()) };
}

test("a dry run shows each column's type and the refused rows, and stores nothing until it is confirmed", async () => {
  await page.setViewportSize(PHONE);
  await open("import");
  const header = `user,age,vip,joined,${MARKUP.replaceAll(".", "")}`;
  await choose("people.csv", `${header}\nana,30,true,2026-01-31,x\n,31,false,2026-02-01,y\n`);
  for (const column of ["age Number", "vip Yes or no", "joined Date"]) {
    await row(new RegExp(column.replace(" ", " (Type )?")), region("Columns")).waitFor();
  }
  await see("The row has no user", row(/^Line 3/, region("Refused rows")));
  assert.equal(await page.locator("main img").count(), 0);
  await assertFitsPhone();
  await button("Import 1 row").press("Enter");
  await dialog().waitFor();
  await page.keyboard.press("Enter");
  await dialog().waitFor({ state: "detached" });
  assert.equal(await attributesOf("ana"), null);

  await importRows("Import 1 row");
  await see("Imported people.csv: 1 new, 0 updated, 0 left alone and 1 refused.");
  assert.equal((await attributesOf("ana")).age, 30);
});

test("an ambiguous column is declared on the spot, and the order of dates is chosen", async () => {
  allowFailed("422");
  await open("import");
  await choose("apps.csv", "user,app_version,seen\nben,2.10,01/02/2026\ncy,2.9,03/04/2026\n");
  await see(/The column “app_version” could be read in more than one way: “2\.(10|9)” may be/);
  await field("Type of app_version").selectOption("Version");
  await button("Declare and check again").click();
  await see("could have the day or the month first", mistakeAt("Order of dates"));
  await field("Order of dates").selectOption("day_first");
  await row("app_version Version").waitFor();
  await importRows("Import 2 rows");
  const { app_version: version, seen } = await attributesOf("ben");
  assert.deepEqual([version, seen.slice(0, 10)], ["2.10", "2026-02-01"]);
});

test("a key that may not declare a type is told who can", async () => {
  allowFailed("422");
  await signInWith(["subscribers"]);
  await open("import");
  await choose("builds.csv", "user,build\nben,2.10\ncy,2.9\n");
  await see("Ask somebody with an admin key");
});

test("an import shows its progress, and cannot be left as if it were cancelled", async () => {
  const rows = Array.from({ length: 3000 }, (_, index) => `many-${index},${index}\n`);
  await open("import");
  await choose("many.csv.gz", gzipSync(`user,rank\n${rows.join("")}`));
  await button("Import 3,000 rows").click();
  const release = await holdRequest("POST", "**/v1/import/users?*");
  // A step may last less than a frame, so each text is noted as it is written.
  const texts = await dialog().evaluateHandle((element) => {
    const seen = [];
    new MutationObserver(() => seen.push(element.textContent)).observe(element, { childList: true, subtree: true });
    return seen;
  });
  await button("Import", dialog()).click();
  await dialog().getByRole("progressbar").waitFor();
  await page.keyboard.press("Escape");
  assert.ok(await dialog().isVisible());
  release();
  await see("Imported many.csv.gz: 3,000 new");
  assert.match((await texts.jsonValue()).join(), /Storing: [\d,]+ of 3,000 rows/);
  assert.deepEqual(await attributesOf("many-2999"), { rank: 2999 });
});

test("a file that cannot be read leads to the field that mends it", async () => {
  allowFailed("422");
  await open("import");
  await choose("empty.csv", "");
  await see("The file is empty", mistakeAt("File"));
  await field("The file holds").selectOption("Subscriptions");
  await choose("devices.csv", Buffer.from("device,owner,größe\ngood-imported,dee,1\n", "latin1"));
  await see(/Name the column that holds.*device, owner/, mistakeAt("Column of the token or endpoint"));
  await field("Column of the token or endpoint").fill("device");
  await field("Column of the user's id").fill("owner");
  await page.keyboard.press("Enter");
  await field("Encoding").selectOption("Western European");
  await see("which channel its tokens are on", mistakeAt("Tokens' channel"));
  await field("Tokens' channel").selectOption("FCM");
  await row("größe Not imported").waitFor();
  await importRows("Import 1 row");
  assert.equal((await service.call("GET", userPath("dee"))).subscriptions[0].token, "good-imported");
});

test("an empty cell removes an attribute only if that is asked for", async () => {
  await person("eve", { plan: "pro", city: "Bonn" });
  await open("import");
  await choose("keep.csv", "user,plan,city\neve,,Köln\n");
  await importRows("Import 1 row");
  assert.deepEqual(await attributesOf("eve"), { plan: "pro", city: "Köln" });
  await field("An empty cell removes the attribute").check();
  await choose("remove.csv", "user,plan,city\neve,,Köln\n");
  await importRows("Import 1 row");
  assert.deepEqual(await attributesOf("eve"), { city: "Köln" });
});

test("a dry run waits for a service that is away", async () => {
  await open("import");
  await restartService(async () => {
    await choose("later.ndjson", '{"user": "fay", "plan": "pro"}\n{broken\n');
    await see("The service does not answer");
  });
  await hurryUntil("Import 1 row");
  await see("The row is not valid JSON", row(/^Line 2/));
});

test("users and filtered subscriptions are exported, by a key that has only `subscribers`", async () => {
  await person("gus", { plan: "gold" });
  await signInWith(["subscribers"]);
  await open("export");
  const users = await exported("Export users");
  assert.equal(users.name, "default-users.csv");
  assert.match(users.text, /^gus,.*gold/m);

  await field("Topic").fill("few");
  await field("Format", region("Subscriptions")).selectOption("NDJSON");
  const subscriptions = await exported("Export subscriptions");
  const tokens = subscriptions.text.trim().split("\n").map((line) => JSON.parse(line).token);
  assert.deepEqual(tokens, ["good-few-0", "good-few-1"]);
});
