// No container is started here. These tests check the files, and run the real programs with what the files say.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, globSync, readFileSync } from "node:fs";
import { chown, mkdir, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { runK6 } from "../../loadtest/k6.js";
import { reservePort } from "../../loadtest/lib/port.js";
import { API_KEY, Stack } from "../../loadtest/lib/stack.js";

const ROOT = join(import.meta.dirname, "../..");
const ONE_SHOT = ["k6", "mongo-init"];
const STOPPING_GRACE_SECONDS = 5;
const NOBODY = 65534;

const run = promisify(execFile);
const read = (path) => readFileSync(join(ROOT, path), "utf8");
const captures = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);
const seconds = (text) => Number(/^(\d+)s$/.exec(text)[1]);

async function servicesOf(file) {
  const args = ["--file", file, "--profile", "k6", "config", "--format", "json"];
  const { stdout } = await run("docker-compose", args, {
    cwd: ROOT,
    env: { PATH: process.env.PATH, FANFARE_API_KEY: API_KEY },
  });
  return JSON.parse(stdout).services;
}

const services = await servicesOf("docker-compose.yml");
const postgresServices = await servicesOf("docker-compose.postgres.yml");
const everyService = [...Object.values(services), ...Object.values(postgresServices)];
const { fanfare, sandbox, grafana, k6 } = services;
const flag = ({ command }, name) => command[command.indexOf(name) + 1];

test("ports are published on loopback only", () => {
  const addresses = everyService.flatMap(({ ports = [] }) => ports.map((port) => port.host_ip));
  assert.deepEqual([...new Set(addresses)], ["127.0.0.1"]);
  assert.ok(everyService.every((service) => !service.network_mode));
});

test("whatever stays up has a health check, and whatever depends on it waits for that", () => {
  const named = [...Object.entries(services), ...Object.entries(postgresServices)];
  for (const [name, { healthcheck, depends_on = {} }] of named) {
    assert.equal(healthcheck?.test[0], ONE_SHOT.includes(name) ? undefined : "CMD", name);
    for (const [other, { condition }] of Object.entries(depends_on)) {
      assert.equal(condition, ONE_SHOT.includes(other) ? "service_completed_successfully" : "service_healthy", name);
    }
  }
  assert.deepEqual(Object.keys(fanfare.depends_on).sort(), ["mongo-init", "sandbox"]);
  assert.deepEqual(Object.keys(postgresServices.fanfare.depends_on).sort(), ["postgres", "sandbox"]);
  assert.deepEqual(k6.profiles, ["k6"]);
});

// What the other tests show for these three services thus holds for both files.
test("the file for PostgreSQL has the same service, sandbox and k6, but for the store", () => {
  const expected = structuredClone(fanfare);
  expected.environment.FANFARE_STORE = postgresServices.fanfare.environment.FANFARE_STORE;
  expected.depends_on = postgresServices.fanfare.depends_on;
  assert.deepEqual(postgresServices.fanfare, expected);
  assert.deepEqual(postgresServices.sandbox, sandbox);
  assert.deepEqual(postgresServices.k6, k6);
});

test("images are pinned, and ours is built by a Rust new enough and is not run as root", () => {
  const dockerfile = read("Dockerfile");
  const pulled = everyService.flatMap(({ image }) => image ?? []);
  for (const image of [...pulled, ...captures(dockerfile, /^FROM (\S+)/gm)]) assert.match(image, /:v?\d+\.\d+/);
  const minor = (text, pattern) => Number(pattern.exec(text)[1]);
  assert.ok(minor(dockerfile, /FROM rust:1\.(\d+)/) >= minor(read("Cargo.toml"), /rust-version = "1\.(\d+)/));

  const [user] = captures(dockerfile, /^USER ([1-9]\d*):/gm);
  assert.match(dockerfile, new RegExp(`--owner=${user} .* ${flag(sandbox, "--dir")}$`, "m"));
});

test("the build's context has every file that Cargo.toml and the source name", () => {
  const admitted = captures(read(".dockerignore"), /^!(.+)$/gm);
  const needed = ["Cargo.toml", "Cargo.lock", ...captures(read("Cargo.toml"), /^(?:path|readme) = "(.+)"/gm)];
  for (const file of globSync("src/**/*.rs", { cwd: ROOT })) {
    const included = captures(read(file), /include_(?:str|bytes)!\("(.+?)"\)/g);
    needed.push(file, ...included.map((path) => join(dirname(file), path)));
    needed.push(...captures(read(file), /#\[folder = "(.+)"\]/g));
  }
  for (const path of needed) assert.ok(admitted.some((root) => `${path}/`.startsWith(`${root}/`)), path);
});

test("mounted files exist, where Grafana, Prometheus and k6 are told to look", () => {
  const onHost = ({ volumes }, path) => {
    const { source, target } = volumes.find(({ target }) => `${path}/`.startsWith(`${target}/`));
    return join(source, relative(target, path));
  };
  const provider = readFileSync(onHost(grafana, "/etc/grafana/provisioning/dashboards/fanfare.yml"), "utf8");
  for (const path of [
    onHost(grafana, `${/path: (\S+)/.exec(provider)[1]}/fanfare.json`),
    onHost(grafana, grafana.environment.GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH),
    onHost(grafana, "/etc/grafana/provisioning/datasources/prometheus.yml"),
    onHost(services.prometheus, "/etc/prometheus/prometheus.yml"),
    onHost(k6, join(k6.working_dir, k6.command.at(-1))),
  ]) {
    assert.ok(existsSync(path), path);
  }
});

test("every part looks for the service where it listens", () => {
  const [host, port] = fanfare.environment.FANFARE_LISTEN.split(":");
  assert.deepEqual([host, fanfare.ports[0].target], ["0.0.0.0", Number(port)]);
  assert.equal(new URL(fanfare.healthcheck.test.at(-1)).port, port);
  assert.equal(k6.environment.FANFARE_URL, `http://fanfare:${port}`);
  assert.equal(k6.environment.FANFARE_API_KEY, fanfare.environment.FANFARE_API_KEY);
  assert.ok(read("grafana/prometheus/prometheus.yml").includes(`"fanfare:${port}"`));
});

test("the store's URL, the members and their initiation name one replica set of three", () => {
  const [, hosts, set] = /^mongodb:\/\/(.+)\/\w+\?replicaSet=(\w+)$/.exec(fanfare.environment.FANFARE_STORE);
  const { command, depends_on } = services["mongo-init"];
  const members = Object.keys(depends_on);
  assert.equal(members.length, 3);
  assert.equal(hosts, members.map((name) => `${name}:27017`).join());
  assert.equal(hosts, captures(command[0], /"(\w+:27017)"/g).join());
  assert.ok(command[0].includes(`_id: "${set}"`));
  for (const name of members) assert.ok(services[name].command.includes(`--replSet=${set}`), name);
  assert.equal(new Set(members.map((name) => services[name].volumes[0].source)).size, 3);
});

test("every MongoDB server has the setting that keeps it from crashing on new kernels", () => {
  const servers = Object.values(services).filter(({ command }) => command?.[0] === "mongod");
  assert.deepEqual(servers.map(({ environment }) => environment.GLIBC_TUNABLES), Array(3).fill("glibc.pthread.rseq=1"));
});

test("the store's URL names PostgreSQL's container, whose data is on a volume", () => {
  const { image, volumes } = postgresServices.postgres;
  const url = new URL(postgresServices.fanfare.environment.FANFARE_STORE);
  assert.equal(url.host, "postgres:5432");
  // Images before version 18 keep their data elsewhere.
  const major = Number(/^postgres:(\d+)/.exec(image)[1]);
  assert.ok(major >= 18);
  assert.deepEqual(volumes.map(({ type, target }) => [type, target]), [["volume", "/var/lib/postgresql"]]);
});

test("the service is given time to drain", () => {
  const longestStop = seconds(fanfare.environment.FANFARE_SEND__TIMEOUT) + STOPPING_GRACE_SECONDS;
  assert.ok(seconds(fanfare.stop_grace_period) > longestStop);
});

test("a large import has a place on disk, although the root file system is read-only", async (t) => {
  const { TMPDIR } = fanfare.environment;
  const { type, read_only } = fanfare.volumes.find(({ target }) => target === TMPDIR);
  assert.deepEqual([type, Boolean(read_only)], ["volume", false]);
  assert.match(read("Dockerfile"), new RegExp(`install --directory --owner=.* ${TMPDIR}\\b`));

  const stack = new Stack();
  t.after(() => stack.close());
  const spool = join(await stack.directory(), "spool");
  const service = await stack.service({ TMPDIR: spool });
  const rows = Array.from({ length: 10_000 }, (_, user) => `${user},${"x".repeat(500)}`);
  const file = ["user,note", ...rows].join("\n");
  const importFile = () => service.call("POST", "/v1/import/users", file, { "content-type": "text/csv" });
  await assert.rejects(importFile(), /: 503 .*no_room_for_file/);
  await mkdir(spool);
  assert.equal((await importFile()).created, rows.length);
});

/** Runs the sandbox, the service and k6 as `services` describes them, on the store that is already at `store`. */
async function runWithoutContainers(stack, services, store) {
  const { fanfare, sandbox, k6 } = services;
  const volume = flag(sandbox, "--dir");
  const directory = await stack.directory();
  const firstPort = flag(sandbox, "--port");
  const mount = ({ volumes }) => volumes.find(({ target }) => target === volume).source;
  assert.equal(mount(fanfare), mount(sandbox));
  assert.deepEqual([flag(sandbox, "--host"), flag(sandbox, "--bind")], ["sandbox", "0.0.0.0"]);

  const local = { "--bind": "127.0.0.1", "--host": "127.0.0.1", "--port": "0", "--dir": directory };
  const args = sandbox.command.map((word, at) => local[sandbox.command[at - 1]] ?? word);
  const control = (await stack.start(stack.binary, args, /controlled at (\S+)/)).match[1];
  const { settings: printed, urls } = await (await fetch(control)).json();
  const inOrder = [control, urls.oauth, urls.fcm, urls.apns, urls.push, urls.other_push, urls.http1_push];
  const localise = (text) =>
    text
      .replace(/sandbox:(\d+)/g, (_, port) => new URL(inOrder[port - firstPort]).host)
      .replace(new RegExp(`^${volume}/`), `${directory}/`);
  const settings = Object.fromEntries(Object.entries(fanfare.environment).map(([key, text]) => [key, localise(text)]));
  // Before the start, since a provider's URL that is left out would mean the real one.
  assert.deepEqual(settings, { ...settings, ...printed });

  const onThisMachine = { FANFARE_LISTEN: "127.0.0.1:0", FANFARE_STORE: store, TMPDIR: await stack.directory() };
  const service = await stack.service({ ...settings, ...onThisMachine });
  for (const [{ healthcheck }, url] of [[fanfare, service.url], [sandbox, control]]) {
    const [, program, ...words] = healthcheck.test.map((word) => word.replace(/^http:\/\/[^/]+/, url));
    await run(program, words, { env: { PATH: process.env.PATH } });
  }
  const { code, output } = await runK6(k6.command.at(-1).replace(/\.js$/, ""), service.url);
  assert.equal(code, 0, output);
}

function postgresProgram(name) {
  const directory = process.env.FANFARE_TEST_POSTGRES_BIN;
  assert.ok(directory, "set FANFARE_TEST_POSTGRES_BIN to the folder of PostgreSQL's programs");
  return join(directory, name);
}

/** Starts PostgreSQL with the user, the password and the database that its image makes from `environment`. */
async function startPostgres(t, environment, port) {
  const stack = new Stack();
  const servers = [];
  t.after(async () => {
    // The stack would kill the server, which would then leave its shared memory behind.
    for (const server of servers) await server.stop("SIGINT");
    await stack.close();
  });

  const { POSTGRES_USER, POSTGRES_PASSWORD, POSTGRES_DB } = environment;
  const directory = await stack.directory();
  const data = join(directory, "data");
  const passwordFile = join(directory, "password");
  await writeFile(passwordFile, POSTGRES_PASSWORD);

  // PostgreSQL refuses to run as root.
  const isRoot = process.getuid() === 0;
  if (isRoot) await chown(directory, NOBODY, NOBODY);
  const asOwner = isRoot ? [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"] : [];

  const login = [`--username=${POSTGRES_USER}`, `--pwfile=${passwordFile}`, "--auth=scram-sha-256"];
  const initdb = [postgresProgram("initdb"), ...login, "--encoding=UTF8", "--no-locale", "--no-sync", data];
  await run("setpriv", [...asOwner, ...initdb], { cwd: directory });
  const postgres = [postgresProgram("postgres"), "-D", data, "-h", "127.0.0.1", "-p", `${port}`, "-k", ""];
  const server = await stack.start("setpriv", [...asOwner, ...postgres], /ready to accept connections/);
  servers.push(server);

  const address = ["--host=127.0.0.1", `--port=${port}`, `--username=${POSTGRES_USER}`];
  await run(postgresProgram("createdb"), [...address, POSTGRES_DB], { env: { PGPASSWORD: POSTGRES_PASSWORD } });
}

test("the real programs run on the file's own commands and environment, and pass its k6 script", async (t) => {
  const stack = new Stack();
  t.after(() => stack.close());
  const mongod = await stack.mongod();
  await runWithoutContainers(stack, services, mongod.url);
});

test("they do so on the file for PostgreSQL too, and make tables only in the schema `fanfare`", async (t) => {
  const stack = new Stack();
  t.after(() => stack.close());
  const { environment, healthcheck } = postgresServices.postgres;
  const port = await reservePort();
  await startPostgres(t, environment, port);
  const [, program, ...words] = healthcheck.test.map((word) => word.replace("--port=5432", `--port=${port}`));
  await run(postgresProgram(program), words);

  const store = new URL(postgresServices.fanfare.environment.FANFARE_STORE);
  store.host = `127.0.0.1:${port}`;
  await runWithoutContainers(stack, postgresServices, store.href);

  const query = "SELECT DISTINCT schemaname FROM pg_stat_user_tables";
  const { stdout } = await run(postgresProgram("psql"), ["--no-psqlrc", "--tuples-only", "-c", query, store.href]);
  assert.equal(stdout.trim(), "fanfare");
});
