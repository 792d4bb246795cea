// Broadcasts to one good token among 1,000 fake ones, and reads the API all the while. The counts must be exact, and
// no call may fail. The service needs `retry.attempts = 1` and a short `send.timeout`, or the hanging tokens go on.

import { check } from "k6";
import { Counter, Trend } from "k6/metrics";
import { setTimeout } from "k6/timers";
import { broadcastUntil, call, NO_FAILED_CALL } from "./lib/api.js";

const TOPIC = "k6-fake-tokens";
/** The sandbox treats a token as the first word of its name says. */
const CAST = { good: 1, gone: 400, malformed: 300, hanging: 300 };
const EXPECTED = {
  total: 1001,
  success: 1,
  failed: 1000,
  gone_410: 400,
  cancelled: 0,
  pending: 0,
  attempts: 1001,
  gone: 400,
  invalid_address: 300,
  timeout: 300,
};
const REGISTRARS = 10;
const READ_PAUSE_MS = 20;
const PATIENCE_SECONDS = 120;
const READS = ["/readyz", "/v1/broadcasts?limit=5", `/v1/subscriptions?topic=${TOPIC}&limit=10`, "/v1/destinations"];

const counters = Object.keys(EXPECTED).map((name) => ({ name, counter: new Counter(`stats_${name}`) }));
const readLatency = new Trend("latency_of_reads", true);
const readsWhileSending = new Counter("reads_while_sending");

/** @type {import("k6/options").Options} */
export const options = {
  setupTimeout: "2m",
  summaryTrendStats: ["med", "p(90)", "p(99)", "max"],
  scenarios: { story: { executor: "shared-iterations", maxDuration: `${PATIENCE_SECONDS + 30}s` } },
  thresholds: {
    ...NO_FAILED_CALL,
    ...Object.fromEntries(Object.entries(EXPECTED).map(([name, count]) => [`stats_${name}`, [`count==${count}`]])),
    reads_while_sending: ["count>0"],
  },
};

/** Registering revives the tokens that an earlier run switched off. */
export async function setup() {
  const tokens = Object.entries(CAST).flatMap(([behaviour, length]) =>
    Array.from({ length }, (_, number) => `${behaviour}-k6-fake-${number}`),
  );
  // No order may matter to the service.
  const takeAny = () => tokens.splice(Math.floor(Math.random() * tokens.length), 1)[0];
  const register = async () => {
    while (tokens.length > 0) {
      await call("POST", "/v1/subscriptions", { channel: "fcm", token: takeAny(), topics: [TOPIC] });
    }
  };
  await Promise.all(Array.from({ length: REGISTRARS }, register));
}

export default async function () {
  let isSending = true;
  const keepReading = async (/** @type {string} */ path) => {
    while (isSending) {
      readLatency.add((await call("GET", path)).milliseconds);
      if (isSending) readsWhileSending.add(1);
      await new Promise((resume) => setTimeout(resume, READ_PAUSE_MS));
    }
  };
  const sending = broadcastUntil(TOPIC, Date.now() + PATIENCE_SECONDS * 1000).finally(() => (isSending = false));
  const [{ state, stats }] = await Promise.all([sending, ...READS.map(keepReading)]);

  check(state, { "the broadcast finishes": () => state === "finished" });
  for (const { name, counter } of counters) counter.add(stats[name] ?? stats.failures[name] ?? 0);
}
