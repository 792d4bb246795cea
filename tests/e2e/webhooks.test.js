// Fanfare's calls, verified by the Standard Webhooks project's own library.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { Webhook } from "standardwebhooks";
import { Stack } from "../../loadtest/lib/stack.js";
import { until } from "./browser/until.js";

test("standardwebhooks verifies every call under each of two secrets, and under no other", async (t) => {
  const stack = new Stack();
  const calls = [];
  const receiver = createServer(async (request, response) => {
    calls.push([await text(request), request.headers]);
    response.writeHead(calls.length === 1 ? 500 : 200).end();
  });
  t.after(() => stack.close().finally(() => receiver.close()));
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  const [stranger, ...secrets] = [32, 24, 64].map((bytes) => `whsec_${randomBytes(bytes).toString("base64")}`);
  const service = await stack.service({
    ...(await stack.sandbox()).settings,
    FANFARE_RETRY__INITIAL: "100ms",
    FANFARE_WEBHOOKS__BACKEND__URL: `http://127.0.0.1:${receiver.address().port}/hook`,
    FANFARE_WEBHOOKS__BACKEND__SECRET: secrets.join(),
  });
  await service.call("POST", "/v1/subscriptions", { fid: "gone", user: "조 🎺" });
  await service.call("POST", "/v1/broadcasts?wait=30", { audience: { all: true }, data: {} });
  await service.call("PATCH", "/v1/destinations/fcm", { held: true });
  await until(() => calls.length === 4);
  await service.call("POST", "/v1/webhooks/backend/test");

  for (const secret of secrets) {
    const types = calls.map(([body, headers]) => new Webhook(secret).verify(body, headers).type);
    const expected = ["subscription.deactivated", "broadcast.ended", "destination.changed", "webhook.test"];
    assert.deepEqual(new Set(types), new Set(expected));
  }
  assert.throws(() => new Webhook(stranger).verify(...calls[0]), /No matching signature/);
  const repeats = calls.filter(([, headers]) => headers["webhook-id"] === calls[0][1]["webhook-id"]);
  assert.deepEqual(repeats.map(([body]) => body), [calls[0][0], calls[0][0]]);
});
