import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { runK6, SETTINGS } from "../../loadtest/k6.js";
import { Stack } from "../../loadtest/lib/stack.js";

const THRESHOLD_FAILED = 99;
const BRIEF = { LOAD_RATE: "10", LOAD_SECONDS: "1", LOAD_USERS: "5", LOAD_AUDIENCE: "500" };

async function start(t, settings = {}) {
  const stack = new Stack();
  t.after(() => stack.close());
  const sandbox = await stack.sandbox();
  const service = await stack.service({ ...sandbox.settings, ...SETTINGS, FANFARE_FCM__RATE: "1000", ...settings });
  const summary = join(await stack.directory(), "summary.json");
  const run = async (scenario) => {
    const { code, output } = await runK6(scenario, service.url, { env: BRIEF, args: [`--summary-export=${summary}`] });
    const { metrics } = JSON.parse(await readFile(summary, "utf8").catch(() => assert.fail(output)));
    // In this summary, true means that the threshold was crossed.
    const failed = Object.keys(metrics).filter((name) => Object.values(metrics[name].thresholds ?? {}).includes(true));
    return { code, output, metrics, failed: failed.sort() };
  };
  return { sandbox, service, run };
}

function command(...args) {
  return promisify(execFile)(process.execPath, [join(import.meta.dirname, "../../loadtest/k6.js"), ...args]);
}

test("one command starts everything and passes the fake tokens' thresholds", async () => {
  assert.match((await command()).stdout, /✓ 'count==1001' count=1001/);
});

test("an unknown scenario is refused, and the known ones are named", async () => {
  await assert.rejects(command("fake"), { code: 2, stderr: /fake-tokens\|registrations\|user-sends/ });
});

test("the fake tokens pass twice against one service, and the sandbox saw each once a run", async (t) => {
  const { sandbox, run } = await start(t);
  for (const runs of [1, 2]) {
    const { code, output } = await run("fake-tokens");
    assert.equal(code, 0, output);
    const { calls, accepted } = (await sandbox.call("GET", "/counts")).fcm;
    assert.deepEqual({ calls, accepted }, { calls: 1001 * runs, accepted: runs });
  }
});

test("one recipient with another outcome fails the fake tokens' thresholds", async (t) => {
  const { sandbox, run } = await start(t);
  await sandbox.call("PUT", "/scripts", { "good-k6-fake-0": [{ status: 503 }] });
  const { code, failed, output } = await run("fake-tokens");
  assert.deepEqual({ code, failed }, { code: THRESHOLD_FAILED, failed: ["stats_failed", "stats_success"] }, output);
});

test("a refused API call fails the thresholds", async (t) => {
  const { service, run } = await start(t, { FANFARE_INTAKE__BACKLOG: "1" });
  await service.call("PATCH", "/v1/destinations/fcm", { held: true });
  const audience = { recipients: [{ channel: "fcm", token: "good-held" }] };
  await service.call("POST", "/v1/broadcasts", { audience, data: { fills: "the backlog" } });

  const { code, failed, output } = await run("fake-tokens");
  assert.equal(code, THRESHOLD_FAILED, output);
  for (const threshold of ["http_req_failed", "checks", "stats_total"]) assert.ok(failed.includes(threshold), output);
});

test("one-user sends reach their users, alone and beside a large broadcast", async (t) => {
  const { sandbox, run } = await start(t);
  const { code, output, metrics } = await run("user-sends");
  assert.equal(code, 0, output);
  const calls = await sandbox.call("GET", "/calls");
  assert.equal(calls.filter(({ name }) => name.startsWith("good-k6-user-")).length, metrics.served.count);
  assert.ok(metrics.latency_alone.max > 0 && metrics.latency_beside.max > 0, output);
});

test("a one-user send that is answered 200 but reaches nobody fails the thresholds", async (t) => {
  const { sandbox, run } = await start(t);
  await sandbox.call("PUT", "/scripts", { "good-k6-user-0": [{ status: 503 }] });
  const { code, failed, output } = await run("user-sends");
  assert.deepEqual({ code, failed }, { code: THRESHOLD_FAILED, failed: ["checks"] }, output);
});

test("registrations are stored, alone and beside a large broadcast", async (t) => {
  const { service, run } = await start(t);
  const { code, output, metrics } = await run("registrations");
  assert.equal(code, 0, output);
  const { total } = await service.call("POST", "/v1/audience/count", { topics: ["k6-registered"] });
  assert.equal(total, metrics.served.count);
});

test("a size out of bounds is named before any request", async (t) => {
  const { service } = await start(t);
  for (const LOAD_SECONDS of ["601", "0", "1.5", "soon"]) {
    const { code, output } = await runK6("registrations", service.url, { env: { ...BRIEF, LOAD_SECONDS } });
    assert.notEqual(code, 0);
    assert.match(output, /LOAD_SECONDS must be a whole number from 1 to 600/);
  }
  assert.deepEqual((await service.call("GET", "/v1/subscriptions")).items, []);
});
