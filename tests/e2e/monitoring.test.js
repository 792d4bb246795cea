import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { runK6, SETTINGS } from "../../loadtest/k6.js";
import { reservePort } from "../../loadtest/lib/port.js";
import { Stack } from "../../loadtest/lib/stack.js";

const ROOT = join(import.meta.dirname, "../..");
const PROMETHEUS = join(ROOT, "grafana/prometheus");
const CHANNELS = ["apns", "fcm", "webpush"];

const read = (path) => readFile(join(ROOT, path), "utf8");
const captures = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);
const distinct = (values) => [...new Set(values)].sort();
const promtool = (...args) => promisify(execFile)("promtool", args, { cwd: PROMETHEUS });

const dashboard = JSON.parse(await read("grafana/dashboards/fanfare.json"));
const panels = dashboard.panels.filter(({ type }) => type !== "row");
const topRow = panels.filter(({ gridPos }) => gridPos.y === 0);
const rules = await read("grafana/prometheus/alerts.yml");
const alerts = distinct(captures(rules, /- alert: (\w+)/g));

test("promtool accepts the configuration and the rules, and the rules' tests pass", async () => {
  await promtool("check", "config", "--lint-fatal", "prometheus.yml");
  await promtool("test", "rules", "alerts.test.yml");
});

test("every alert is tested both firing and quiet", async () => {
  const tests = await read("grafana/prometheus/alerts.test.yml");
  assert.deepEqual(distinct(captures(tests, /alertname: (\w+)\s+eval_time: \w+\s+exp_alerts:\s+- /g)), alerts);
  assert.deepEqual(distinct(captures(tests, /alertname: (\w+), eval_time: \w+, exp_alerts: \[\]/g)), alerts);
});

test("every alert links to its own heading of the runbook, which has no other", async () => {
  assert.deepEqual(captures(await read("docs/runbook.md"), /^### (\w+)$/gm).sort(), alerts);
  assert.deepEqual(
    captures(rules, /runbook: docs\/runbook\.md#(\w+)/g),
    captures(rules, /- alert: (\w+)/g).map((name) => name.toLowerCase()),
  );
});

test("panels have ids of their own, do not overlap, and use the chosen data source", () => {
  assert.equal(distinct(dashboard.panels.map(({ id }) => id)).length, dashboard.panels.length);
  const cells = dashboard.panels.flatMap(({ gridPos: { x, y, w, h } }) =>
    Array.from({ length: w * h }, (_, cell) => `${x + (cell % w)},${y + Math.floor(cell / w)}`),
  );
  assert.equal(distinct(cells).length, cells.length);
  assert.deepEqual(distinct(panels.map(({ datasource }) => datasource.uid)), ["${datasource}"]);
});

describe("a real Prometheus, scraping the service on MongoDB under load", () => {
  const stack = new Stack();
  let sandbox, mongod, service, prometheusUrl, began;

  async function ask(path, parameters = {}) {
    const reply = await (await fetch(`${prometheusUrl}/api/v1/${path}?${new URLSearchParams(parameters)}`)).json();
    assert.equal(reply.status, "success", `${parameters.query}: ${reply.error}`);
    return reply.data;
  }

  const current = async (query) => (await ask("query", { query })).result;

  /** Prometheus announces nothing, so it is polled. */
  async function until(description, holds) {
    for (const deadline = Date.now() + 60_000; !(await holds()); await sleep(200)) {
      assert.ok(Date.now() < deadline, `still waiting until ${description}`);
    }
  }

  function fillIn(expression, { app = ".*", instance = ".*" } = {}) {
    return expression.replaceAll("$app", app).replaceAll("$instance", instance).replaceAll("$__rate_interval", "20s");
  }

  /** The series that Grafana would draw for the time since the start. */
  async function drawn(query) {
    const { result } = await ask("query_range", { query, start: began, end: Date.now() / 1000 + 1, step: 0.5 });
    const numbers = (values) => values.map(([, value]) => Number(value)).filter(Number.isFinite);
    return result.map(({ metric, values }) => ({ metric, values: numbers(values) })).filter((s) => s.values.length);
  }

  async function colourOf(title) {
    const { targets, fieldConfig } = topRow.find((panel) => panel.title === title);
    const [series] = await current(fillIn(targets[0].expr));
    const reached = ({ value }) => value === null || Number(series.value[1]) >= value;
    return series && fieldConfig.defaults.thresholds.steps.findLast(reached).color;
  }

  const untilRed = (title) => until(`"${title}" is red`, async () => (await colourOf(title)) === "red");

  async function startPrometheus() {
    const directory = await stack.directory();
    const configuration = (await read("grafana/prometheus/prometheus.yml"))
      .replace("fanfare:8080", new URL(service.url).host)
      .replace(/(scrape|evaluation)_interval: \w+/g, "$1_interval: 1s");
    await writeFile(join(directory, "prometheus.yml"), configuration);
    await copyFile(join(PROMETHEUS, "alerts.yml"), join(directory, "alerts.yml"));
    const address = `127.0.0.1:${await reservePort()}`;
    const paths = [`--config.file=${directory}/prometheus.yml`, `--storage.tsdb.path=${directory}/data`];
    await stack.start("prometheus", [...paths, `--web.listen-address=${address}`], /ready to receive web requests/);
    return `http://${address}`;
  }

  async function importRecipients(provider, name, count, topic) {
    const lines = await sandbox.call("GET", `/recipients/${provider}/${name}?count=${count}&topic=${topic}`);
    await service.call("POST", "/v1/subscriptions/import", lines, { "content-type": "application/x-ndjson" });
  }

  const broadcast = (topic, query = "") =>
    service.call("POST", `/v1/broadcasts${query}`, { audience: { topics: [topic] }, notification: { title: "Hi" } });

  before(async () => {
    [sandbox, mongod] = await Promise.all([stack.sandbox(), stack.mongod()]);
    service = await stack.service({ ...sandbox.settings, ...sandbox.webhook, ...SETTINGS, FANFARE_STORE: mongod.url });
    prometheusUrl = await startPrometheus();
    began = Date.now() / 1000;
    await until("there are two scrapes", async () => (await current("count_over_time(fanfare_store_up[1m]) > 1"))[0]);
  });
  after(() => stack.close());

  test("before any load, the top row is green", async () => {
    for (const { title } of topRow) assert.equal(await colourOf(title), "green", title);
  });

  test("before any load, every selector of the rules and the dashboard matches a series", async () => {
    const loaded = (await ask("rules")).groups.flatMap((group) => group.rules);
    assert.deepEqual(distinct(loaded.map(({ name }) => name)), alerts);
    const queries = [...loaded.map(({ query }) => query), ...panels.flatMap((p) => p.targets.map(({ expr }) => expr))];
    const selector = /\b((?:up\b|(?:fanfare|broadcast|mongodb)_\w+)(?:\{[^}]*\})?)/g;
    for (const query of queries) {
      const selectors = captures(fillIn(query), selector);
      assert.ok(selectors.length > 0, query);
      for (const each of selectors) assert.ok((await current(each)).length > 0, each);
    }
  });

  // `increase` does not see a series' first value, so the alert would miss the first damaged record of a kind.
  test("every kind of unreadable record is counted from zero", async () => {
    const series = await current("fanfare_unreadable_records_total == 0");
    const kinds = distinct(series.map(({ metric }) => metric.kind));
    assert.deepEqual(kinds, ["audit_entry", "batch", "broadcast", "category", "key", "subscription", "user"]);
  });

  test("docs/monitoring.md lists exactly the metrics that the service exposes", async () => {
    const exposed = captures(await service.call("GET", "/metrics"), /^# TYPE (\w+)/gm);
    const listed = captures(await read("docs/monitoring.md"), /^\| `((?:fanfare|broadcast|mongodb)_\w+)` \|/gm);
    assert.deepEqual(listed.sort(), exposed.sort());
  });

  test("Prometheus agrees with the stats of k6's broadcast and of one to the other channels", async () => {
    const { code, output } = await runK6("fake-tokens", service.url);
    assert.equal(code, 0, output);
    for (const provider of ["push", "apns"]) {
      await importRecipients(provider, "good", 20, "others");
      await importRecipients(provider, "gone", 5, "others");
    }
    assert.equal((await broadcast("others", "?wait=30")).stats.success, 40);

    await service.call("PUT", "/v1/categories/offers", {});
    await service.call("POST", "/v1/subscriptions", { fid: "muting", user: "42", muted: ["offers"] });
    await service.call("POST", "/v1/broadcasts?wait=30", { audience: { users: ["42"] }, category: "offers", data: {} });

    const expected = { attempt: 1051, success: 41, failed: 1010, gone_410: 410, cancelled: 1 };
    for (const [name, count] of Object.entries(expected)) {
      await until(`${name} is ${count}`, async () => (await current(`sum(broadcast_${name}_total) == ${count}`))[0]);
    }
  });

  test("every query of the dashboard returns data, for all and for one app and instance", async () => {
    const one = {};
    for (const { name, query } of dashboard.templating.list.filter(({ type }) => type === "query")) {
      const [, selector, label] = /^label_values\((.+), (\w+)\)$/.exec(query);
      [one[name]] = await ask(`label/${label}/values`, { "match[]": selector });
    }
    assert.deepEqual(one, { app: "default", instance: new URL(service.url).host });
    for (const { title, targets } of panels) {
      for (const { expr, legendFormat = "" } of targets) {
        for (const choice of [{}, one]) {
          const series = await drawn(fillIn(expr, choice));
          assert.ok(series.length > 0, `${title}: ${expr}`);
          for (const label of captures(legendFormat, /\{\{(\w+)\}\}/g)) assert.ok(series[0].metric[label], title);
        }
      }
    }
  });

  test("the load shows on all three channels", async () => {
    for (const title of ["Sends a second", "P95 call latency", "Failures by reason", "Gone subscriptions"]) {
      const series = await drawn(fillIn(panels.find((panel) => panel.title === title).targets[0].expr));
      const moved = series.filter(({ values }) => values.some((value) => value > 0));
      assert.deepEqual(distinct(moved.map(({ metric }) => metric.channel)), CHANNELS, title);
    }
  });

  test("refused credentials raise their alert, which ends when they are accepted again", async () => {
    const alert = 'ALERTS{alertname="FanfareCredentialsRefused", destination="apns:production"}';
    await importRecipients("apns", "good-refused", 1, "refused");
    await sandbox.call("PUT", "/faults/apns", { answer: { status: 403 } });
    const { id } = await broadcast("refused");
    await until("the alert is pending", async () => (await current(alert))[0]);
    assert.equal((await service.call("GET", `/v1/broadcasts/${id}`)).stats.pending, 1);

    await sandbox.call("PUT", "/faults/apns", {});
    assert.equal((await broadcast("refused", "?wait=30")).stats.success, 1);
    await until("the alert has ended", async () => (await current(alert)).length === 0);
  });

  test("an outage of a provider, then of the store, then of the node turns the top row red", async () => {
    await sandbox.call("PUT", "/faults/other_push", { answer: { status: 500 } });
    await importRecipients("other_push", "good", 300, "outage");
    await broadcast("outage");
    await untilRed("Destinations out");
    await untilRed("Calls failing");

    await mongod.stop("SIGKILL");
    await untilRed("Nodes without store");

    await service.stop("SIGKILL");
    await untilRed("Nodes down");
  });
});
