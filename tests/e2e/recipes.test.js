// Runs the commands of docs/recipes.md, and checks at the sandbox that each recipe does what the page promises.
// manual.test.js checks the output that the page shows.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFile, symlink } from "node:fs/promises";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { API_KEY, Stack } from "../../loadtest/lib/stack.js";
import { until } from "./browser/until.js";

const CUSTOMERS = 120;
const ORDERS = 5000;
const COMMAND_DEADLINE_MS = 120_000;
const SET_UP = "Before you start";

const run = promisify(execFile);
const page = await readFile(join(import.meta.dirname, "../../docs/recipes.md"), "utf8");

/** Each heading of the page, with the shell blocks under it. */
const BLOCKS = new Map(
  page
    .split(/^## /m)
    .slice(1)
    .map((section) => [section.split("\n")[0], [...section.matchAll(/^```sh\n([^]*?)^```$/gm)].map(([, code]) => code)]),
);

/** Starts a service that has the page's customers. */
async function openShop(t) {
  const stack = new Stack();
  t.after(() => stack.close());
  const [sandbox, home, bin] = await Promise.all([stack.sandbox(), stack.directory(), stack.directory()]);
  await symlink(resolve(stack.binary), join(bin, "fanfare"));
  const service = await stack.service({ ...sandbox.settings, FANFARE_FCM__RAMP: "0s" });
  const env = { PATH: `${bin}:${process.env.PATH}`, FANFARE_URL: service.url, FANFARE_API_KEY: API_KEY };

  /** Runs blocks in one shell, and returns what they have printed. */
  async function shell(blocks, variables = {}) {
    const options = { cwd: home, env: { ...env, ...variables }, timeout: COMMAND_DEADLINE_MS };
    const { stdout } = await run("bash", ["--norc", "-euo", "pipefail", "-c", blocks.join("\n")], options);
    return stdout;
  }

  /** Lists what the devices have got. A customer's token is `good-` and their user id. */
  async function messages() {
    const all = await sandbox.call("GET", "/messages");
    const toDevices = all.filter((message) => message.service === "fcm");
    return toDevices.map(({ name, payload }) => ({
      user: name.replace("good-", ""),
      title: payload.notification.title,
      data: payload.data,
    }));
  }

  const broadcasts = async (query) => (await service.call("GET", `/v1/broadcasts?${query}`)).items;
  const endOf = ({ id }) => service.call("GET", `/v1/broadcasts/${id}?wait=60`);

  await shell(BLOCKS.get(SET_UP));
  return { service, sandbox, home, shell, messages, broadcasts, endOf };
}

const tested = [];

/** `check` gets a new shop, and the shell blocks under the heading. */
function recipe(heading, check) {
  tested.push(heading);
  test(`recipe: ${heading}`, async (t) => {
    assert.ok(BLOCKS.get(heading)?.length, `docs/recipes.md has no commands under "${heading}"`);
    await check(await openShop(t), BLOCKS.get(heading));
  });
}

const titlesOf = (messages) => messages.map(({ title }) => title);
const usersOf = (messages) => messages.map(({ user }) => user).sort();

/** Sends the campaign with its test band, and has three of those in its main band click. */
async function runCampaign({ service, shell, messages }) {
  const output = await shell([...BLOCKS.get("A test band and a holdout"), 'echo "$campaign"']);
  const campaign = output.trim().split("\n").at(-1);
  const reached = (await messages()).filter(({ data }) => data.broadcast === campaign);
  const clicked = reached.slice(0, 3);
  for (const { data } of clicked) {
    await service.call("POST", "/v1/public/default/receipts", { receipt: data.receipt, event: "clicked" });
  }
  return { campaign, reached, clicked };
}

recipe("Order messages in twelve languages", async ({ shell, messages }, [store, send]) => {
  await shell([store, send]);
  assert.deepEqual(titlesOf(await messages()), ["Bestellung 1001 ist unterwegs"]);

  const others = [1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12];
  await shell(others.map((user) => send.replace("--user 2", `--user ${user}`).replace('"2"', `"${user}"`)));
  const titles = new Set(titlesOf(await messages()));
  assert.equal(titles.size, 12);
  for (const title of titles) assert.match(title, /1001/);
});

recipe("Thousands of different messages at once", async ({ sandbox, shell, messages, broadcasts }, blocks) => {
  await shell(blocks);
  // The second run stands for one after the first was cut off.
  assert.match(await shell(blocks), /^5000 accepted, 0 failed$/m);
  await until(async () => (await sandbox.call("GET", "/counts")).fcm.accepted >= ORDERS, COMMAND_DEADLINE_MS);
  await until(async () => (await broadcasts("state=sending")).length === 0, COMMAND_DEADLINE_MS);

  const sent = await messages();
  const orderOf = ({ title }) => Number(/\d+/.exec(title)[0]);
  assert.equal(sent.length, ORDERS);
  assert.equal(new Set(sent.map(orderOf)).size, ORDERS);
  for (const message of sent) assert.equal(message.user, `${(orderOf(message) % CUSTOMERS) + 1}`);
});

recipe("A cart reminder that a purchase cancels", async ({ shell, messages, broadcasts, endOf }, [remind, cancel]) => {
  await shell([remind, remind]);
  const [newer, older] = await broadcasts("reference=cart:7");
  assert.equal(newer.state, "scheduled");
  const replaced = await endOf(older);
  assert.equal(replaced.state, "cancelled");
  assert.equal(replaced.replaced_by, newer.id);

  await shell([cancel, cancel]);
  assert.equal((await endOf(newer)).state, "cancelled");
  assert.deepEqual(await messages(), []);
});

recipe("Ten likes as one notification", async ({ shell, messages, broadcasts, endOf }, blocks) => {
  await shell(blocks);
  const digests = await broadcasts("reference=likes:photo-1");
  assert.equal(digests.length, 1);
  await endOf(digests[0]);
  assert.deepEqual(titlesOf(await messages()), ["Your photo has 10 new likes"]);
});

recipe("One cap over all marketing", async ({ shell, messages }, blocks) => {
  await shell(blocks);
  assert.deepEqual(titlesOf(await messages()), ["Half price", "Did you know?"]);
});

recipe("A test band and a holdout", async ({ service, shell, messages }, [tryIt, sendOn]) => {
  await shell([tryIt]);
  const band = (await messages()).length;
  assert.ok(band > 0 && band < CUSTOMERS / 5, `the test band has ${band} customers`);

  await shell([sendOn]);
  const reached = usersOf(await messages());
  assert.equal(new Set(reached).size, reached.length, "somebody got it twice");
  const holdout = await service.call("POST", "/v1/audience/count", { all: true, sample: { seed: "spring", from: 90 } });
  assert.ok(holdout.total > 0);
  assert.equal(reached.length + holdout.total, CUSTOMERS);
});

recipe("Remind those who did not click", async (shop, blocks) => {
  const { campaign, reached, clicked } = await runCampaign(shop);
  await shop.sandbox.call("DELETE", "/calls");
  await shop.shell(blocks, { campaign });
  const silent = reached.filter((message) => !clicked.includes(message));
  assert.deepEqual(usersOf(await shop.messages()), usersOf(silent));
});

recipe("Stop a slip from reaching everyone", async ({ shell, messages, broadcasts }, blocks) => {
  assert.equal(JSON.parse(await shell(blocks)).code, "too_many_recipients");
  assert.deepEqual(await broadcasts("limit=1"), []);
  assert.deepEqual(await messages(), []);
});

recipe("Daily figures", async (shop, blocks) => {
  const { clicked } = await runCampaign(shop);
  const sent = await shop.messages();
  const sums = (await shop.shell(blocks)).trim().split("\n").at(-1);
  assert.deepEqual(sums.split(/ +/), ["all", `${sent.length}`, "0", "0", `${clicked.length}`]);
});

recipe("A campaign's outcomes by user", async (shop, blocks) => {
  const { campaign, reached, clicked } = await runCampaign(shop);
  // The export must name whoever had the device at the time.
  const handedOver = { channel: "fcm", token: `good-${clicked[0].user}`, user: "next-owner" };
  await shop.service.call("POST", "/v1/subscriptions", handedOver);
  await shop.shell(blocks, { campaign });

  const file = await readFile(join(shop.home, "outcomes.csv"), "utf8");
  const [header, ...lines] = file.trim().split("\n");
  const columns = header.split(",");
  const rows = lines.map((line) => Object.fromEntries(line.split(",").map((cell, index) => [columns[index], cell])));
  assert.deepEqual(usersOf(rows.filter(({ outcome }) => outcome === "success")), usersOf(reached));
  assert.deepEqual(usersOf(rows.filter((row) => row.clicked_at)), usersOf(clicked));
});

test("every recipe on the page has a test", () => {
  assert.deepEqual([...BLOCKS.keys()], [SET_UP, ...tested]);
});
