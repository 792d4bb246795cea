// Runs a script's default function at a steady rate twice: alone, and then beside a large broadcast.

import exec from "k6/execution";
import { Counter, Trend } from "k6/metrics";
import { broadcastUntil, call, importMany, NO_FAILED_CALL } from "./api.js";
import { AUDIENCE, RATE, SECONDS } from "./sizes.js";

/** With the size in it, so that a larger run's leftovers are not part of this one's audience. */
const TOPIC = `k6-large-${AUDIENCE}`;
/** Between the starts of the large broadcast and of the phase beside it. */
const LEAD_SECONDS = 1;

/** @type {Record<string, Trend>} */
const latency = { alone: new Trend("latency_alone", true), beside: new Trend("latency_beside", true) };
const served = new Counter("served");
const sentInBackground = new Counter("sent_in_background");

/**
 * Arrivals do not wait for answers, so a slow service cannot hide behind a slower load.
 * @param {number} startSeconds
 * @returns {import("k6/options").Scenario}
 */
function steadily(startSeconds) {
  return {
    executor: "constant-arrival-rate",
    rate: RATE,
    startTime: `${startSeconds}s`,
    duration: `${SECONDS}s`,
    preAllocatedVUs: Math.ceil(RATE / 10),
    maxVUs: Math.min(RATE, 1000),
  };
}

/** @type {import("k6/options").Options} */
export const options = {
  setupTimeout: "20m",
  summaryTrendStats: ["med", "p(90)", "p(99)", "max"],
  scenarios: {
    alone: steadily(0),
    background: {
      executor: "shared-iterations",
      exec: "keepBroadcasting",
      startTime: `${SECONDS}s`,
      maxDuration: `${SECONDS + 60}s`,
    },
    beside: steadily(SECONDS + LEAD_SECONDS),
  },
  thresholds: {
    ...NO_FAILED_CALL,
    "served{scenario:alone}": ["count>0"],
    "served{scenario:beside}": ["count>0"],
    sent_in_background: ["count>0"],
  },
};

export function importAudience() {
  return importMany(AUDIENCE, (number) => ({ channel: "fcm", token: `good-k6-large-${number}`, topics: [TOPIC] }));
}

/** One large broadcast after another, so that the phase is covered however fast the service is. */
export async function keepBroadcasting() {
  const deadline = Date.now() + (LEAD_SECONDS + SECONDS) * 1000;
  while (Date.now() < deadline) {
    const { id, state, stats } = await broadcastUntil(TOPIC, deadline);
    sentInBackground.add(stats.success);
    if (state === "sending") await call("POST", `/v1/broadcasts/${id}/cancel`);
  }
}

/** @param {number} milliseconds */
export function record(milliseconds) {
  latency[exec.scenario.name].add(milliseconds);
  served.add(1);
}
