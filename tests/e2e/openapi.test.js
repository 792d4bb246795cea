// Schemathesis generates valid and invalid requests from the service's own OpenAPI document, and checks the replies
// against it. FANFARE_TEST_SEED chooses other requests.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { reservePort } from "../../loadtest/lib/port.js";
import { Stack } from "../../loadtest/lib/stack.js";

const ORIGIN = "https://shop.example";
const CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
const DEADLINE_MS = 300_000;

/** For each operation, requests that succeed. */
async function seed(service, sandbox, bearer) {
  const recipient = async (path) => JSON.parse(await sandbox.call("GET", `/recipients/${path}`));
  const register = async (address) =>
    (await service.call("POST", "/v1/subscriptions", { ...address, user: "42", topics: ["news"] })).id;
  const ids = [];
  for (const path of ["fcm/good", "push/good", "apns/good", "fcm/gone", "push/failing", "fcm/good-to-delete"]) {
    ids.push(await register(await recipient(path)));
  }
  const audience = { topics: ["news"] };
  const notification = { title: "Hello", url: `${ORIGIN}/news` };
  const message = { audience, notification, data: { number: 1 }, locales: { ko: { title: "안녕" } } };
  const send = async (more, wait = 0) =>
    (await service.call("POST", `/v1/broadcasts?wait=${wait}`, { ...message, ...more })).id;
  const later = { send_at: new Date(Date.now() + 86_400_000).toISOString(), local_time: "09:00", rate: 5 };
  const inline = { audience: { recipients: [await recipient("fcm/gone")] } };
  // The failing browser keeps the first one sending, with deliveries of every outcome but `cancelled`.
  const sending = await send({}, 1);
  const ended = await send(inline, 30);
  const scheduled = await send(later);
  const toCancel = await send(later);

  const offers = { cap: { limit: 2, per: "24h" }, quiet_hours: { from: "22:00", until: "08:00" } };
  for (const name of ["offers", "unused"]) await service.call("PUT", `/v1/categories/${name}`, offers);
  const toRetry = await send({ audience: { subscriptions: [ids[0]] }, name: "Launch" }, 30);

  const variants = ["a", "b"].map((name) => ({ name, notification: { title: name } }));
  const tracked = await send({ audience: { recipients: [{ fid: "tracked" }] }, track: true, variants }, 30);
  const { receipt } = (await sandbox.call("GET", "/messages")).find(({ name }) => name === "tracked").payload.data;
  for (const name of ["kept", "unused"]) {
    await service.call("PUT", `/v1/templates/${name}`, { notification });
    await service.call("PUT", `/v1/segments/${name}`, { audience });
  }
  const app = { path_parameters: { app: "default" } };
  const phone = { channel: "fcm", token: "good-phone", locale: "ko" };
  const headers = { authorization: `Bearer ${bearer}` };
  await fetch(`${service.url}/v1/public/default/installation`, { method: "PUT", headers, body: JSON.stringify(phone) });
  const key = { name: "shop", scopes: ["send"] };
  const named = (name) => ({ path_parameters: { name } });
  const json = (body) => ({ body, media_type: "application/json" });
  const at = (id) => ({ path_parameters: { id } });
  const fcm = { path_parameters: { name: "fcm" } };
  const browser = { ...app, ...json(await recipient("push/good-visitor")) };
  return {
    "POST /v1/subscriptions": [json({ fid: "good-fid" }), json(await recipient("apns/good"))],
    "GET /v1/subscriptions/{id}": ids.slice(0, 3).map(at),
    "PATCH /v1/subscriptions/{id}": [{ ...at(ids[1]), ...json({ locale: "ko", timezone: "Asia/Seoul" }) }],
    "DELETE /v1/subscriptions/{id}": [at(ids.at(-1))],
    "POST /v1/subscriptions/logout": [json({ fid: "good-fid", user: "42" })],
    "POST /v1/subscriptions/import": [json([{ fid: "good-imported", other: 1 }, {}])],
    "POST /v1/audience/count": [json(audience)],
    "POST /v1/broadcasts": [json(message), json({ ...message, variants, dry_run: true })],
    "GET /v1/broadcasts/{id}": [sending, ended, scheduled, tracked].map(at),
    "GET /v1/broadcasts/{id}/deliveries": [sending, ended, tracked].map(at),
    "PATCH /v1/broadcasts/{id}": [{ ...at(scheduled), ...json({ rate: 10 }) }],
    "POST /v1/broadcasts/{id}/pause": [at(scheduled)],
    "POST /v1/broadcasts/{id}/resume": [at(scheduled)],
    "POST /v1/broadcasts/{id}/cancel": [at(toCancel)],
    "POST /v1/broadcasts/{id}/retry": [{ ...at(toRetry), ...json({ reasons: ["timeout"] }) }],
    "GET /v1/users/{user}/deliveries": [{ path_parameters: { user: "42" } }],
    "PUT /v1/categories/{name}": [{ ...named("offers"), ...json(offers) }],
    "GET /v1/categories/{name}": [named("offers")],
    "DELETE /v1/categories/{name}": [named("unused")],
    "PUT /v1/templates/{name}": [{ ...named("kept"), ...json({ notification }) }],
    "GET /v1/templates/{name}": [named("kept")],
    "DELETE /v1/templates/{name}": [named("unused")],
    "PUT /v1/segments/{name}": [{ ...named("kept"), ...json({ audience }) }],
    "GET /v1/segments/{name}": [named("kept")],
    "DELETE /v1/segments/{name}": [named("unused")],
    "POST /v1/broadcasts/bulk": [json({ broadcasts: [message, { audience, template: "kept" }, {}] })],
    "GET /v1/destinations/{name}": [fcm],
    "PATCH /v1/destinations/{name}": [{ ...fcm, ...json({ rate: 100 }) }],
    "POST /v1/keys": [json(key)],
    "DELETE /v1/keys/{id}": [at((await service.call("POST", "/v1/keys", key)).id)],
    "POST /v1/webhooks/{name}/test": [{ path_parameters: { name: "backend" } }],
    "POST /v1/public/{app}/receipts": [{ ...browser, ...json({ receipt, event: "clicked", action: "buy" }) }],
    "POST /v1/public/{app}/subscriptions": [browser],
    "DELETE /v1/public/{app}/subscriptions": [browser],
    "PUT /v1/public/{app}/installation": [{ ...app, ...json(phone) }],
    "GET /v1/public/{app}/installation": [app],
    "DELETE /v1/public/{app}/installation": [app],
  };
}

// Schemathesis only warns of these, and leaves the request bodies that hold them untested.
test("every reference in the document leads to a schema", async (t) => {
  const stack = new Stack();
  t.after(() => stack.close());
  const document = await (await stack.service({})).call("GET", "/openapi.json");
  const names = JSON.stringify(document).match(/(?<="\$ref":"#\/components\/schemas\/)[^"]+/g);
  assert.deepEqual(names.filter((name) => !(name in document.components.schemas)), []);
});

test("generated requests get no 5xx, and no reply outside the schema", async (t) => {
  const stack = new Stack();
  t.after(() => stack.close());
  const [sandbox, directory] = await Promise.all([stack.sandbox(), stack.directory()]);
  const service = await stack.service({
    ...sandbox.settings,
    ...sandbox.webhook,
    // A generated endpoint may name a real push service. Calls to it end at a proxy that is not there.
    HTTPS_PROXY: `http://127.0.0.1:${await reservePort()}`,
    NO_PROXY: "127.0.0.1",
    FANFARE_PUBLIC__ORIGINS: ORIGIN,
    FANFARE_PUBLIC__RATE: "1000000",
    FANFARE_PUBLIC__PHONES: "true",
    FANFARE_PUBLIC__PHONE_RATE: "1000000",
  });

  // Every request has the same bearer, so it must be a key that is long enough for an installation's secret.
  const { key } = await service.call("POST", "/v1/keys", { name: "generated requests", scopes: ["admin"] });
  const options = {
    checks: CHECKS,
    phases: "examples,coverage,fuzzing",
    seed: process.env.FANFARE_TEST_SEED ?? 1,
    "max-examples": 5,
    "generation-database": "none",
    "suppress-health-check": "all",
    "request-timeout": 30,
    warnings: "off",
  };
  const args = [
    ...["run", `${service.url}/openapi.json`, "--no-color"],
    ...Object.entries(options).map(([name, value]) => `--${name}=${value}`),
    ...[`Authorization: Bearer ${key}`, `Origin: ${ORIGIN}`].flatMap((header) => ["--header", header]),
  ];
  const env = {
    PATH: process.env.PATH,
    PYTHONDONTWRITEBYTECODE: "1",
    PYTHONHASHSEED: "0",
    SCHEMATHESIS_HOOKS: join(import.meta.dirname, "openapi_hooks.py"),
    SEEDS: JSON.stringify(await seed(service, sandbox, key)),
    STATUS_LOG: join(directory, "statuses"),
  };
  await promisify(execFile)("schemathesis", args, { cwd: directory, env, timeout: DEADLINE_MS }).catch((failure) =>
    assert.fail(`${failure.message}\n${failure.stdout}`),
  );

  const replies = (await readFile(env.STATUS_LOG, "utf8")).trim().split("\n").map((line) => JSON.parse(line));
  const successes = replies.filter(([, status]) => status < 300);
  t.diagnostic(`${replies.length} requests, of which ${successes.length} succeeded`);
  const { paths } = await service.call("GET", "/openapi.json");
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  const neverSucceeded = new Set(operations).difference(new Set(successes.map(([operation]) => operation)));
  assert.deepEqual([...neverSucceeded], [], "seed these, so that their success is checked too");
  assert.deepEqual(service.lines.filter((line) => line.includes("panicked")), []);
});
