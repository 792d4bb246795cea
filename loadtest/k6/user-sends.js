// One-user sends that wait for their outcome.

import { check } from "k6";
import exec from "k6/execution";
import { call, importMany, NOTIFICATION } from "./lib/api.js";
import { importAudience, record } from "./lib/phases.js";
import { USERS } from "./lib/sizes.js";

export { keepBroadcasting, options } from "./lib/phases.js";

export async function setup() {
  await importMany(USERS, (number) => ({ channel: "fcm", token: `good-k6-user-${number}`, user: `k6-${number}` }));
  await importAudience();
}

export default async function () {
  const audience = { users: [`k6-${exec.scenario.iterationInTest % USERS}`] };
  const { json, milliseconds } = await call("POST", "/v1/broadcasts?wait=30", { audience, notification: NOTIFICATION });
  record(milliseconds);
  check(json, {
    "the user's one device is reached": ({ state, stats }) =>
      state === "finished" && stats.total === 1 && stats.success === 1,
  });
}
