// Generates types from the service's OpenAPI document, checks typescript-client/send.ts against them, and runs it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { copyFile, symlink } from "node:fs/promises";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { promisify } from "node:util";
import { API_KEY, Stack } from "../../loadtest/lib/stack.js";

const PACKAGE = join(import.meta.dirname, "typescript-client");
const MODULES = join(PACKAGE, "node_modules");
// Not a tsconfig.json, since the lint checks each of those, and it has no service to generate types from.
const TSC_FLAGS = "--noEmit --strict --skipLibCheck --module preserve --target es2022 --lib es2022,dom".split(" ");

assert.ok(existsSync(MODULES), "run `npm ci --prefix tests/e2e/typescript-client` first");
const { send, shipped } = await import("./typescript-client/send.ts");

const stack = new Stack();
let sandbox, service;

before(async () => {
  sandbox = await stack.sandbox();
  service = await stack.service(sandbox.settings);
  for (const name of ["fcm", "apns", "push"]) {
    const address = JSON.parse(await sandbox.call("GET", `/recipients/${name}/good`));
    await service.call("POST", "/v1/subscriptions", { ...address, topics: ["orders"] });
  }
});

after(() => stack.close());

test("the program passes the type check, and each of its deliberate mistakes is noticed", async () => {
  const cwd = await stack.directory();
  await symlink(MODULES, join(cwd, "node_modules"));
  await copyFile(join(PACKAGE, "send.ts"), join(cwd, "send.ts"));
  const run = (program, ...args) =>
    promisify(execFile)(join(MODULES, ".bin", program), args, { cwd, env: { PATH: process.env.PATH } }).catch(
      ({ message, stdout }) => assert.fail(message + stdout),
    );
  await run("openapi-typescript", `${service.url}/openapi.json`, "--output", "fanfare.d.ts");
  assert.equal((await run("tsc", ...TSC_FLAGS, "send.ts")).stdout, "");
});

test("it tells a dry run from a broadcast, whose data and overrides reach each provider", async () => {
  const rehearsal = await send(service.url, API_KEY, { ...shipped, dry_run: true });
  assert.deepEqual(rehearsal, { channels: ["apns", "fcm", "webpush"] });
  assert.deepEqual(await sandbox.call("GET", "/messages"), []);

  const { id, ...outcome } = await send(service.url, API_KEY, shipped);
  assert.deepEqual(outcome, { accepted: 3, order: 42 });
  const messages = await sandbox.call("GET", "/messages");
  const { fcm, apns, push } = Object.fromEntries(messages.map(({ service, payload }) => [service, payload]));
  assert.deepEqual([fcm.data.order, fcm.android.notification.color], ["42", "#ff6600"]);
  assert.deepEqual([apns.parcel, apns.aps["interruption-level"]], [shipped.data.parcel, "time-sensitive"]);
  assert.deepEqual([push.broadcast, push.data, push.notification.requireInteraction], [id, shipped.data, true]);
});
