// Backs up a busy service and restores it, with the commands in docs/operating.md.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFile, stat, symlink } from "node:fs/promises";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { API_KEY, Stack } from "../../loadtest/lib/stack.js";
import { until } from "./browser/until.js";

const DEVICES = 50;
const CALLERS = 4;
// A backup that starts again after every write still ends on a small file, between two writes.
const BALLAST_BYTES = 32_000_000;
const COMMAND_DEADLINE_MS = 30_000;
const PAUSED_NOTICE = /every unfinished broadcast is paused/;

const run = promisify(execFile);
const manual = await readFile(join(import.meta.dirname, "../../docs/operating.md"), "utf8");

/** The first shell block under a heading of the manual. */
function commandsUnder(heading) {
  const section = manual.split(/^#{2,} /m).find((text) => text.startsWith(`${heading}\n`)) ?? "";
  const commands = /^```sh\n([^]*?)^```$/m.exec(section)?.[1];
  assert.ok(commands, `docs/operating.md has no commands under "${heading}"`);
  return commands;
}

/** A sandbox, the settings of a service, and a shell in that service's working directory. */
async function setUp(t, { onMongoDb = false } = {}) {
  const stack = new Stack();
  t.after(() => stack.close());
  const [sandbox, home, bin] = await Promise.all([stack.sandbox(), stack.directory(), stack.directory()]);
  await symlink(resolve(stack.binary), join(bin, "fanfare"));
  const settings = {
    ...sandbox.settings,
    FANFARE_STORE: onMongoDb ? (await stack.mongod()).url : `sqlite://${home}/fanfare.db`,
    FANFARE_API_KEY: API_KEY,
    FANFARE_LISTEN: "127.0.0.1:0",
    FANFARE_LEASE: "2s",
    FANFARE_FCM__RAMP: "0s",
  };
  const env = { ...settings, PATH: `${bin}:${process.env.PATH}` };

  async function followManual(heading, service) {
    const options = { cwd: home, env: { ...env, FANFARE_URL: service.url }, timeout: COMMAND_DEADLINE_MS };
    const { stdout } = await run("bash", ["--norc", "-euc", commandsUnder(heading)], options);
    return stdout;
  }

  const startByManual = (heading) =>
    stack.start("bash", ["--norc", "-c", `exec ${commandsUnder(heading)}`], /the console is at/, env);

  return { stack, sandbox, home, settings, followManual, startByManual };
}

async function importDevices(sandbox, service, channel) {
  const rows = await sandbox.call("GET", `/recipients/${channel}/good?count=${DEVICES}`);
  await service.call("POST", "/v1/subscriptions/import", rows, { "content-type": "application/x-ndjson" });
}

const send = (service, members) => service.call("POST", "/v1/broadcasts", { data: {}, ...members });
const sendToAll = (service, members) => send(service, { audience: { all: true }, ...members });
const sendToOne = (service, members) =>
  send(service, { audience: { recipients: [{ channel: "fcm", token: "good" }] }, ...members });

const stateOf = async (service, { id }) => (await service.call("GET", `/v1/broadcasts/${id}`)).state;

async function endOf(service, { id }) {
  const { state, stats } = await service.call("GET", `/v1/broadcasts/${id}?wait=30`);
  return { state, total: stats.total, success: stats.success };
}

const reached = (total) => ({ state: "finished", total, success: total });

/** Keeps every caller sending until `work` has ended. */
async function whileSending(service, work) {
  let busy = true;
  const callers = Array.from({ length: CALLERS }, async () => {
    while (busy) await sendToOne(service);
  });
  await Promise.all([...callers, work().finally(() => (busy = false))]);
}

/**
 * Asserts that the provider has had no call since the restore. A new broadcast that starts after the old leases have
 * run out is the witness: by its end, a service that was going to send the restored ones would have done so.
 */
async function assertNothingWentOut(sandbox, service) {
  const afterTheLeases = new Date(Date.now() + 3000).toISOString();
  const witness = await sendToOne(service, { send_at: afterTheLeases });
  assert.deepEqual(await endOf(service, witness), reached(1));
  const calls = await sandbox.call("GET", "/calls");
  assert.deepEqual(calls.filter(({ broadcast }) => broadcast !== witness.id), []);
  await sandbox.call("DELETE", "/calls");
}

test("a backup taken under load restores what was accepted, and sends it once an operator resumes", async (t) => {
  const { stack, sandbox, home, settings, followManual } = await setUp(t);
  await run("sqlite3", ["fanfare.db", `CREATE TABLE ballast AS SELECT zeroblob(${BALLAST_BYTES})`], { cwd: home });
  const original = await stack.service(settings);
  await importDevices(sandbox, original, "fcm");
  await importDevices(sandbox, original, "apns");
  const lasting = ["/v1/subscriptions/export", "/v1/public/default/webpush-key"];
  const belongings = (service) => Promise.all(lasting.map((path) => service.call("GET", path)));
  const before = await belongings(original);

  // APNs does not answer, so the backup catches this broadcast with its FCM half recorded and its APNs half in flight.
  await sandbox.call("PUT", "/faults/apns", { hang: true });
  const halfSent = await sendToAll(original);
  await until(async () => (await original.call("GET", `/v1/broadcasts/${halfSent.id}`)).stats.success === DEVICES);

  let lastAccepted = [];
  await whileSending(original, async () => {
    lastAccepted = await Promise.all(Array.from({ length: 10 }, () => sendToOne(original)));
    await followManual("Backing up SQLite", original);
  });
  const tooLate = await sendToOne(original);
  // A kill leaves the write-ahead log behind, which the restore must not let into the backup.
  await original.stop("SIGKILL");
  await sandbox.call("PUT", "/faults/apns", {});

  await followManual("Restoring SQLite", original);
  for (const name of ["backup.db", "fanfare.db"]) {
    assert.equal((await stat(join(home, name))).mode & 0o777, 0o600, `others can read ${name}`);
  }
  await sandbox.call("DELETE", "/calls");
  const restored = await stack.service(settings);
  assert.match(restored.lines.join("\n"), PAUSED_NOTICE);
  await assertNothingWentOut(sandbox, restored);
  assert.match(await followManual("Deciding what goes out", restored), new RegExp(`^${halfSent.id} .* paused `, "m"));

  await followManual("Resuming the rest", restored);
  assert.deepEqual(await endOf(restored, halfSent), reached(2 * DEVICES));
  for (const broadcast of lastAccepted) assert.deepEqual(await endOf(restored, broadcast), reached(1));
  const calls = await sandbox.call("GET", `/calls?broadcast=${halfSent.id}`);
  assert.deepEqual(new Set(calls.map(({ service }) => service)), new Set(["apns"]), "the recorded half went again");
  assert.equal(new Set(calls.map(({ name }) => name)).size, DEVICES);
  assert.deepEqual(await belongings(restored), before);
  await assert.rejects(restored.call("GET", `/v1/broadcasts/${tooLate.id}`), /: 404 /);
});

test("what was cancelled or sent at most once after the backup does not go out again", async (t) => {
  const { stack, sandbox, settings, followManual } = await setUp(t);
  const original = await stack.service(settings);
  await importDevices(sandbox, original, "fcm");
  await original.call("PATCH", "/v1/destinations/fcm", { held: true });
  const withdrawn = await sendToAll(original);
  const once = await sendToAll(original, { delivery: "at_most_once" });
  await followManual("Backing up SQLite", original);
  await original.call("POST", `/v1/broadcasts/${withdrawn.id}/cancel`);
  await original.call("PATCH", "/v1/destinations/fcm", { held: false });
  assert.deepEqual(await endOf(original, once), reached(DEVICES));
  await original.stop();

  await followManual("Restoring SQLite", original);
  await sandbox.call("DELETE", "/calls");
  const restored = await stack.service(settings);
  assert.match(restored.lines.join("\n"), /restored from a backup.*`fanfare cancel --all --paused`/);
  // The backup has the hold too. Without it, only the pause keeps the two broadcasts back.
  await restored.call("PATCH", "/v1/destinations/fcm", { held: false });
  const madeSince = await sendToOne(restored, { send_at: new Date(Date.now() + 3_600_000).toISOString() });

  // The pause outlasts a restart, and only the first start on a backup pauses anything.
  await restored.stop();
  const restarted = await stack.service(settings);
  await assertNothingWentOut(sandbox, restarted);

  await followManual("Cancelling the rest", restarted);
  for (const broadcast of [withdrawn, once]) assert.equal((await endOf(restarted, broadcast)).state, "cancelled");
  assert.equal(await stateOf(restarted, madeSince), "scheduled");
  assert.deepEqual(await sandbox.call("GET", "/calls"), []);
});

// What a killed node leaves behind is what a snapshot of its store would hold.
for (const store of ["SQLite", "MongoDB"]) {
  test(`on a snapshot of ${store}, \`serve --paused\` sends nothing until an operator resumes`, async (t) => {
    const onMongoDb = store === "MongoDB";
    const { stack, sandbox, settings, followManual, startByManual } = await setUp(t, { onMongoDb });
    const original = await stack.service(settings);
    await importDevices(sandbox, original, "fcm");
    await sandbox.call("PUT", "/faults/fcm", { hang: true });
    const inFlight = await sendToAll(original);
    await until(async () => (await sandbox.call("GET", "/counts")).fcm.calls === DEVICES);
    await original.stop("SIGKILL");
    await sandbox.call("PUT", "/faults/fcm", {});
    await sandbox.call("DELETE", "/calls");

    const first = await startByManual("Restoring MongoDB, or another kind of backup");
    assert.match(first.lines.join("\n"), PAUSED_NOTICE);
    // SQLite has room for one node. On MongoDB, the second joins the first.
    if (!onMongoDb) await first.stop();
    const second = await stack.service(settings);
    await assertNothingWentOut(sandbox, second);
    assert.equal(await stateOf(second, inFlight), "paused");

    await followManual("Resuming the rest", second);
    assert.deepEqual(await endOf(second, inFlight), reached(DEVICES));
  });
}
