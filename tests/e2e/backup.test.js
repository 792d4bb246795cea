// Backs up a busy service and restores it, with the commands in docs/operating.md.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { Stack } from "../../loadtest/lib/stack.js";
import { until } from "./browser/until.js";

const DEVICES = 50;
const CALLERS = 4;
// A backup that starts again after every write still ends on a small file, between two writes.
const BALLAST_BYTES = 32_000_000;
const COMMAND_DEADLINE_MS = 30_000;

const run = (cwd, program, ...args) => promisify(execFile)(program, args, { cwd, timeout: COMMAND_DEADLINE_MS });

async function followManual(heading, directory) {
  const page = await readFile(join(import.meta.dirname, "../../docs/operating.md"), "utf8");
  const section = page.split(/^#{2,} /m).find((text) => text.startsWith(`${heading}\n`)) ?? "";
  const commands = /^```sh\n([^]*?)^```$/m.exec(section)?.[1];
  assert.ok(commands, `docs/operating.md has no commands under "${heading}"`);
  await run(directory, "bash", "-euc", commands);
}

const sendToOne = (service) =>
  service.call("POST", "/v1/broadcasts", { audience: { recipients: [{ channel: "fcm", token: "good" }] }, data: {} });

/** Keeps every caller sending until `work` has ended. */
async function whileSending(service, work) {
  let busy = true;
  const callers = Array.from({ length: CALLERS }, async () => {
    while (busy) await sendToOne(service);
  });
  await Promise.all([...callers, work().finally(() => (busy = false))]);
}

test("a backup taken under load restores what was accepted, and the service finishes it", async (t) => {
  const stack = new Stack();
  t.after(() => stack.close());
  const [sandbox, home] = await Promise.all([stack.sandbox(), stack.directory()]);
  const settings = { ...sandbox.settings, FANFARE_STORE: `sqlite://${home}/fanfare.db`, FANFARE_FCM__RAMP: "0s" };
  await run(home, "sqlite3", "fanfare.db", `CREATE TABLE ballast AS SELECT zeroblob(${BALLAST_BYTES})`);
  const original = await stack.service(settings);
  for (const channel of ["fcm", "apns"]) {
    const rows = await sandbox.call("GET", `/recipients/${channel}/good?count=${DEVICES}`);
    await original.call("POST", "/v1/subscriptions/import", rows, { "content-type": "application/x-ndjson" });
  }
  const lasting = ["/v1/subscriptions/export", "/v1/public/default/webpush-key"];
  const belongings = (service) => Promise.all(lasting.map((path) => service.call("GET", path)));
  const before = await belongings(original);

  // APNs does not answer, so the backup catches this broadcast with its FCM half recorded and its APNs half in flight.
  await sandbox.call("PUT", "/faults/apns", { hang: true });
  const halfSent = await original.call("POST", "/v1/broadcasts", { audience: { all: true }, data: {} });
  await until(async () => (await original.call("GET", `/v1/broadcasts/${halfSent.id}`)).stats.success === DEVICES);

  let lastAccepted = [];
  await whileSending(original, async () => {
    lastAccepted = await Promise.all(Array.from({ length: 10 }, () => sendToOne(original)));
    await followManual("Backing up SQLite", home);
  });
  const tooLate = await sendToOne(original);
  // A kill leaves the write-ahead log behind, which the restore must not let into the backup.
  await original.stop("SIGKILL");
  await sandbox.call("PUT", "/faults/apns", {});
  await sandbox.call("DELETE", "/calls");

  await followManual("Restoring SQLite", home);
  for (const name of ["backup.db", "fanfare.db"]) {
    assert.equal((await stat(join(home, name))).mode & 0o777, 0o600, `others can read ${name}`);
  }
  const restored = await stack.service(settings);

  const ending = async ({ id }) => {
    const { state, stats } = await restored.call("GET", `/v1/broadcasts/${id}?wait=30`);
    return { state, total: stats.total, success: stats.success };
  };
  const reached = (total) => ({ state: "finished", total, success: total });
  assert.deepEqual(await Promise.all([halfSent, ...lastAccepted].map(ending)), [
    reached(2 * DEVICES),
    ...lastAccepted.map(() => reached(1)),
  ]);
  const calls = await sandbox.call("GET", `/calls?broadcast=${halfSent.id}`);
  assert.deepEqual(new Set(calls.map(({ service }) => service)), new Set(["apns"]), "the recorded half went again");
  assert.equal(new Set(calls.map(({ name }) => name)).size, DEVICES);
  assert.deepEqual(await belongings(restored), before);
  await assert.rejects(restored.call("GET", `/v1/broadcasts/${tooLate.id}`), /: 404 /);
});
