// A short soak on each store, and proof that its audit notices what it is there to notice.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { audit } from "../../loadtest/soak/audit.js";
import { explain, findDuplicates, holdToPromise } from "../../loadtest/soak/duplicates.js";
import { compareFigures } from "../../loadtest/soak/figures.js";

const SOAK = join(import.meta.dirname, "../../loadtest/soak.js");

/** To save time, only kills are tried on every store. Restarts and kills of a primary are left to the full soak. */
const SOAKS = [
  { store: "sqlite", kills: 2, faults: "stop", reported: "SIGTERM 1, kill -9 2" },
  {
    store: "postgres",
    kills: 1,
    faults: "freeze,crash,promotion",
    reported: "crashes of the server 1, freezes past the lease 1, kill -9 1, promotions of the standby 1",
  },
  { store: "mongodb", kills: 1, faults: "step-down", reported: "kill -9 1, step-downs of the primary 1" },
];

for (const { store, kills, faults, reported } of SOAKS) {
  test(`a short soak on ${store} loses nobody`, async () => {
    const args = [SOAK, "--seed", "1", "--store", store, "--kills", `${kills}`, "--faults", faults, "--broadcasts", "2"];
    const run = promisify(execFile)(process.execPath, args, { timeout: 240_000 });
    const { stdout, stderr } = await run.catch((failure) => failure);
    // 3 means that a kill repeated answers that were over 250 ms old, which a busy machine's slow writes cause.
    // tests/it/crashes.rs holds their number to the promise.
    assert.ok([0, 3].includes(run.child.exitCode), `exit code ${run.child.exitCode}\n${stdout}${stderr}`);
    assert.match(stdout, /^Recipients lost: 0\nCounts that disagree: 0$/m, stdout + stderr);
    assert.match(stdout, /^Broadcasts: [1-9]\d*, and one-user sends: [1-9]/m);
    assert.match(stdout, new RegExp(`^Faults of nodes and the store: ${reported}$`, "m"));
    assert.match(stdout, /^Purged before the daily figures were checked again: [1-9]/m);
  });
}

/** @param {number} at */
const accepted = (at) => ({ at, service: "fcm", name: "good-0", status: 200 });

test("the audit finds a success that never arrived, and stats that differ from the deliveries", () => {
  const stats = { total: 1, success: 1, failed: 0, gone_410: 0, cancelled: 0, pending: 0, attempts: 1, failures: {} };
  const view = { state: "finished", stats, channels: { fcm: stats } };
  const sent = { view, recipients: new Map([["id", "fcm/good-0"]]), complaints: [] };
  const deliveries = [{ subscription: "id", channel: "fcm", outcome: "success", attempts: 1 }];
  assert.deepEqual(audit(sent, deliveries, [accepted(0)]), { lost: [], miscounts: [], refusedTwice: 0 });
  assert.equal(audit(sent, deliveries, []).lost.length, 1);
  const overstated = { ...sent, view: { ...view, stats: { ...stats, success: 2 } } };
  assert.equal(audit(overstated, deliveries, [accepted(0)]).miscounts.length, 1);
});

test("the audit finds daily figures that are missing, too high, or in the wrong row", () => {
  const stats = { success: 3, failed: 1, cancelled: 0 };
  const broadcast = { finished_at: "2026-12-31T23:59:59Z", category: "news", channels: { fcm: stats } };
  const broadcasts = [broadcast, broadcast];
  const row = { day: "2026-12-31", category: "news", channel: "fcm", success: 6, failed: 2, cancelled: 0 };
  assert.deepEqual(compareFigures([row], broadcasts), []);
  assert.deepEqual(compareFigures([{ ...row, success: 9 }], broadcasts), [
    "the daily figure 2026-12-31 news fcm success is 9, and the broadcasts give 6",
  ]);
  assert.equal(compareFigures([], broadcasts).length, 2);
  for (const misplaced of [{ day: "2027-01-01" }, { category: null }, { channel: "apns" }]) {
    assert.equal(compareFigures([{ ...row, ...misplaced }], broadcasts).length, 4);
  }
});

test("a duplicate is excused by a kill just after its answer, but not by a later one or a clean stop", () => {
  const [duplicate] = findDuplicates([accepted(1000), accepted(5000)]);
  /** @type {(kind: "kill" | "stop", from: number) => boolean} */
  const excuses = (kind, from) => explain(duplicate, [{ kind, from, until: from }], []).isExcused;
  assert.deepEqual([excuses("kill", 1200), excuses("kill", 1400), excuses("stop", 1010)], [true, false, false]);
});

test("a duplicate breaks the promise after a clean stop, or after a kill that came long after its answer", () => {
  const calls = [accepted(1000), accepted(5000)];
  /** @type {(kind: "kill" | "stop", from: number) => boolean} */
  const breaks = (kind, from) => {
    const blows = [{ kind, from, until: from }];
    const causes = findDuplicates(calls).map((duplicate) => explain(duplicate, blows, []));
    const [{ repeated, allowed }] = holdToPromise(blows, causes, calls, []);
    return repeated > allowed;
  };
  assert.deepEqual([breaks("kill", 1200), breaks("kill", 1400), breaks("stop", 1010)], [false, true, true]);
});
