// The providers' faults, one after another, beside whatever befalls the nodes.

import { setTimeout as sleep } from "node:timers/promises";
import { TIMEOUT_MS } from "./cluster.js";

/**
 * @typedef {object} Spell
 * @property {string} name
 * @property {string} service
 * @property {number} from
 * @property {number} until
 * @property {boolean} losesAnswers The sender cannot know that a call was accepted, and rightly repeats it.
 *
 * @typedef {object} Fault
 * @property {string} name
 * @property {string[]} services It strikes one of them.
 * @property {object} [faults] To hold for a while.
 * @property {string} [post] A path that strikes once.
 * @property {number} [ms]
 * @property {boolean} [losesAnswers]
 */

export const LATENCY_MS = 50;
const HTTP2 = ["fcm", "apns", "push"];
export const SERVICES = [...HTTP2, "http1_push"];
/** A connection learns of its GOAWAY when it opens, so that fault is always on. */
const USUAL = { latency_ms: LATENCY_MS, goaway_after: 300 };

const QUOTA_SPENT = {
  status: 429,
  headers: { "retry-after": "1" },
  body: {
    error: {
      status: "RESOURCE_EXHAUSTED",
      details: [{ "@type": "type.googleapis.com/google.rpc.ErrorInfo", reason: "RATE_LIMIT_EXCEEDED" }],
    },
  },
};

/** @type {Fault[]} */
const FAULTS = [
  { name: "outage", services: SERVICES, faults: { answer: { status: 503 } } },
  { name: "project-wide 429", services: ["fcm"], faults: { answer: QUOTA_SPENT } },
  { name: "refused streams", services: HTTP2, faults: { refuse_every: 5 } },
  { name: "shrunk stream limit", services: HTTP2, faults: { max_streams: 3 } },
  { name: "revoked tokens", services: ["fcm"], post: "/revoke" },
  { name: "reset streams", services: HTTP2, faults: { reset_every: 10 }, losesAnswers: true },
  { name: "cut connections", services: SERVICES, post: "/connections/SERVICE/cut", losesAnswers: true },
  { name: "timeouts", services: SERVICES, faults: { hang: true }, ms: TIMEOUT_MS + 300, losesAnswers: true },
];

export class Weather {
  /** @type {Spell[]} */
  spells = [];

  /** @param {import("../lib/stack.js").Sandbox} sandbox */
  constructor(sandbox) {
    this.call = sandbox.call;
  }

  async prepare() {
    for (const service of SERVICES) await this.call("PUT", `/faults/${service}`, USUAL);
  }

  /**
   * Plays each fault once, in a new order every time round, until `calm`.
   * @param {import("./random.js").Random} random
   * @param {AbortSignal} calm
   */
  async play(random, calm) {
    for (;;) {
      for (const { name, services, faults, post, ms, losesAnswers = false } of random.shuffled(FAULTS)) {
        await sleep(random.between(100, 500));
        if (calm.aborted) return;
        const service = random.shuffled(services)[0];
        const from = Date.now();
        if (post) {
          await this.call("POST", post.replace("SERVICE", service));
        } else {
          await this.call("PUT", `/faults/${service}`, { ...USUAL, ...faults });
          await sleep(ms ?? random.between(300, 1000));
          await this.call("PUT", `/faults/${service}`, USUAL);
        }
        this.spells.push({ name, service, from, until: Date.now(), losesAnswers });
      }
    }
  }
}
