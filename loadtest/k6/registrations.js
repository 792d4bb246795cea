// Registrations of new tokens.

import { check } from "k6";
import { randomBytes } from "k6/crypto";
import { b64encode } from "k6/encoding";
import { call } from "./lib/api.js";
import { importAudience, record } from "./lib/phases.js";

export { keepBroadcasting, options } from "./lib/phases.js";

export async function setup() {
  await importAudience();
}

export default async function () {
  const id = b64encode(randomBytes(16), "rawurl");
  const registration = { channel: "fcm", token: `good-k6-${id}`, user: `k6-${id}`, topics: ["k6-registered"] };
  const { status, milliseconds } = await call("POST", "/v1/subscriptions", registration);
  record(milliseconds);
  check(status, { "the subscription is new": () => status === 201 });
}
