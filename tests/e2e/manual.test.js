// Runs the examples in README.md and docs/, each page in one bash against a service and a sandbox of its own.
//
// A shell block runs if it uses `curl` or one of fanfare's client commands. Every command in it must succeed, and every
// `curl` must get a 2xx. A `json` or `text` block right after it is its output: JSON may leave members out, and `…`
// stands for any text. A comment on the line above a shell block changes that:
//
//   <!-- answers 422 -->      its `curl` calls must get this status instead
//   <!-- not run: REASON -->  it is reported as skipped
//
// Examples can use FANFARE_URL, FANFARE_API_KEY, SANDBOX_URL, FCM_TOKEN and APNS_TOKEN, and lines that set these are
// left out. They also get a finished broadcast's id in ID, and a browser's JSON in subscription.json. The service's
// store is fanfare.db in their working directory. backup.test.js runs the commands that back it up and restore it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { copyFile, mkdir, readFile, symlink, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { reservePort } from "../../loadtest/lib/port.js";
import { API_KEY, Stack } from "../../loadtest/lib/stack.js";

const ROOT = resolve(import.meta.dirname, "../..");
const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith(".md"),
);
const FENCE = /^(?: *<!-- (?<mark>.*) -->\n+)?(?<indent> *)```(?<language>\w*).*\n(?<code>[^]*?)^ *```$/gm;
const SHELLS = ["sh", "bash", "shell", "console"];
const CURL = /\bcurl\s/;
const CLIENT = /\bfanfare (?!serve|demo|sandbox|copy-store)[a-z]/;
const STARTS_PROGRAMS = /\b(fanfare (serve|demo|sandbox)|cargo|docker|docker-compose|helm|kubectl|sudo)\s/;
const PROVIDED = /^ *(export )?(FANFARE_URL|FANFARE_API_KEY|SANDBOX_URL|FCM_TOKEN|APNS_TOKEN)=\S*( +#.*)?$/gm;
const PAGE_DEADLINE_MS = 120_000;
// The examples get it too, for `fanfare user-token`.
const PUBLIC_SECRET = "a-secret-of-at-least-thirty-two-bytes";

// Keeps each reply's head for its status, and lets no example call anything but the service and the sandbox.
const PRELUDE = `
set -euo pipefail
curl() {
  local argument ours=
  for argument; do
    case $argument in
      "$FANFARE_URL"/* | "$SANDBOX_URL"/*) ours=yes ;;
      http://* | https://*) ours= && break ;;
    esac
  done
  [[ $ours ]] || { echo 'curl must call $FANFARE_URL or $SANDBOX_URL; otherwise mark the block "not run"' >&2; exit 1; }
  command curl --dump-header "$(mktemp "$record/head.XXXXXX")" "$@"
}
`;

const read = (page) => readFileSync(join(ROOT, page), "utf8");

function blocksOf(page) {
  const text = read(page);
  return [...text.matchAll(FENCE)].map(({ groups, index, 0: whole }) => ({
    ...groups,
    code: groups.code.replaceAll(new RegExp(`^${groups.indent}`, "gm"), ""),
    line: text.slice(0, index).split("\n").length,
    followsBlock: text.slice(0, index).trimEnd().endsWith("```"),
    whole,
  }));
}

function examplesOf(page) {
  const blocks = blocksOf(page);
  return blocks.flatMap(({ language, code, mark = "", line }, index) => {
    const usesCurl = CURL.test(code);
    if (!usesCurl && !(SHELLS.includes(language) && CLIENT.test(code))) return [];
    const next = blocks[index + 1];
    const startsPrograms = STARTS_PROGRAMS.test(code.replaceAll(/(^| )#.*/gm, ""));
    return {
      name: `${page}:${line}`,
      code: code.replaceAll(PROVIDED, ""),
      skip: /^not run: (.+)/.exec(mark)?.[1] ?? (startsPrograms && !usesCurl && "it starts other programs"),
      runnable: SHELLS.includes(language) && !startsPrograms,
      status: new RegExp(`^${/^answers (\d{3})$/.exec(mark)?.[1] ?? "2"}`),
      usesCurl,
      shown: next?.followsBlock && ["json", "text"].includes(next.language) ? next : undefined,
    };
  });
}

function matchesText(actual, shown) {
  const squeeze = (text) => text.trim().replaceAll(/\s+/g, " ");
  return new RegExp(`^${squeeze(shown).split("…").map(RegExp.escape).join(".*")}$`).test(squeeze(actual));
}

/** `actual` with only the members that are shown, and with `…` where it fits, for a readable difference. */
function shortened(actual, shown) {
  if (typeof shown === "string" && typeof actual === "string") return matchesText(actual, shown) ? shown : actual;
  if ([actual, shown].some((value) => typeof value !== "object" || value === null)) return actual;
  if (Array.isArray(actual)) return actual.map((item, index) => shortened(item, shown[index]));
  return Object.fromEntries(Object.keys(shown).map((name) => [name, shortened(actual[name], shown[name])]));
}

/** Where a block prints several replies, the page shows the last. */
function lastJson(output) {
  for (const { index } of output.matchAll(/^|(?<=\})\{/gm)) {
    try {
      return JSON.parse(output.slice(index));
    } catch {
      continue;
    }
  }
  return assert.fail(`the output does not end in JSON:\n${output}`);
}

function checkOutput(output, { language, code }) {
  if (language === "text") return assert.ok(matchesText(output, code), `it printed:\n${output}`);
  const shown = JSON.parse(code);
  assert.deepEqual(shortened(lastJson(output), shown), shown);
}

function stackFor(t) {
  const stack = new Stack();
  t.after(() => stack.close());
  return stack;
}

/** An example may name a real push service, so calls beyond loopback go to a proxy that is not there. */
async function offline() {
  return { HTTPS_PROXY: `http://127.0.0.1:${await reservePort()}`, NO_PROXY: "127.0.0.1" };
}

/** Returns the directory with each example's output, errors and reply heads, and a file `done` if it got to its end. */
async function runPage(stack, examples) {
  const [sandbox, home, records] = await Promise.all([stack.sandbox(), stack.directory(), stack.directory()]);
  const proxy = await offline();
  const service = await stack.service({
    ...sandbox.settings,
    ...sandbox.webhook,
    ...proxy,
    FANFARE_STORE: `sqlite://${home}/fanfare.db`,
    FANFARE_PUBLIC__ORIGINS: "https://shop.example",
    FANFARE_PUBLIC__TOPICS: "news,offers",
    FANFARE_PUBLIC__PHONES: "true",
    FANFARE_PUBLIC__SECRET: PUBLIC_SECRET,
  });
  await writeFile(join(home, "subscription.json"), await sandbox.call("GET", "/recipients/push/good-browser"));
  const earlier = { audience: { recipients: [{ fid: "gone" }] }, data: {} };
  const { id } = await service.call("POST", "/v1/broadcasts?wait=30", earlier);
  await symlink(resolve(stack.binary), join(records, "fanfare"));
  await Promise.all(examples.map((_, index) => mkdir(join(records, `${index}`))));
  const steps = examples.map(
    ({ code }, index) => `record=$RECORDS/${index}\n{\n${code}\n} >"$record/out" 2>"$record/err"\n: >"$record/done"`,
  );
  const env = {
    ...proxy,
    PATH: `${records}:${process.env.PATH}`,
    HOME: home,
    RECORDS: records,
    FANFARE_URL: service.url,
    FANFARE_API_KEY: API_KEY,
    FANFARE_PUBLIC__SECRET: PUBLIC_SECRET,
    SANDBOX_URL: sandbox.url,
    ID: id,
    FCM_TOKEN: "good-token",
    APNS_TOKEN: Buffer.from("good-token").toString("hex"),
  };
  const script = [PRELUDE, ...steps].join("\n");
  const running = promisify(execFile)("bash", ["-c", script], { cwd: home, env, timeout: PAGE_DEADLINE_MS });
  running.child.stdin.end();
  const { stderr } = await running.catch((failure) => failure);
  assert.equal(stderr, "");
  return records;
}

async function checkExample({ status, usesCurl, shown }, record) {
  assert.ok(existsSync(join(record, "out")), "an earlier example failed");
  const file = (name) => readFile(join(record, name), "utf8");
  const printed = `${await file("out")}${await file("err")}`;
  const heads = await Promise.all(readdirSync(record).filter((name) => name.startsWith("head.")).map(file));
  for (const head of heads) {
    const answered = [...head.matchAll(/^HTTP\/\S+ (\d+)/gm)].at(-1)?.[1] ?? "nothing";
    assert.match(answered, status, `curl got ${answered}:\n${printed}`);
  }
  assert.ok(existsSync(join(record, "done")), `a command failed:\n${printed}`);
  assert.ok(!usesCurl || heads.length > 0, "its curl was never called");
  if (shown) checkOutput(await file("out"), shown);
}

for (const page of PAGES) {
  const examples = examplesOf(page);
  if (examples.length === 0) continue;
  test(`the examples in ${page} work`, async (t) => {
    const toRun = examples.filter(({ skip, runnable }) => runnable && !skip);
    const records = toRun.length > 0 ? await runPage(stackFor(t), toRun) : "";
    for (const example of examples) {
      await t.test(example.name, { skip: example.skip }, () => {
        assert.ok(example.runnable, "give its curl a shell block of its own, or mark it <!-- not run: REASON -->");
        return checkExample(example, join(records, `${toRun.indexOf(example)}`));
      });
    }
  });
}

const proseOf = (page) => blocksOf(page).reduce((text, { whole }) => text.replace(whole, ""), read(page));

function anchorsOf(page) {
  const slug = (heading) => heading.toLowerCase().replaceAll(/[^\p{L}\p{N} _-]/gu, "").replaceAll(" ", "-");
  return [...proseOf(page).matchAll(/^#+ (.+)/gm)].map(([, heading]) => slug(heading));
}

test("relative links lead to a file and a heading", () => {
  const broken = PAGES.flatMap((page) => {
    const links = [...proseOf(page).matchAll(/\]\((?![a-z]+:)([^)#\s]*)(?:#([^)\s]+))?[^)]*\)/g)];
    const isBroken = ([, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      if (!existsSync(join(ROOT, target))) return true;
      return anchor !== undefined && target.endsWith(".md") && !anchorsOf(target).includes(anchor);
    };
    return links.filter(isBroken).map(([link]) => `${page}: ${link.slice(1)}`);
  });
  assert.deepEqual(broken, []);
});

test("docs/api.md lists exactly the service's routes", async (t) => {
  const { paths } = await (await stackFor(t).service({})).call("GET", "/openapi.json");
  const served = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  const listed = [...read("docs/api.md").matchAll(/^\| `([A-Z]+ \/\S*)` \|/gm)].map(([, route]) => route);
  assert.deepEqual(new Set(listed), new Set([...served, "GET /metrics", "GET /openapi.json"]));
});

test("the full example in docs/settings.md starts the service", async (t) => {
  const stack = stackFor(t);
  const [{ settings }, home] = await Promise.all([stack.sandbox(), stack.directory()]);
  await copyFile(settings.FANFARE_FCM__CREDENTIALS, join(home, "service-account.json"));
  await copyFile(settings.FANFARE_APNS__KEY_FILE, join(home, "AuthKey.p8"));
  const example = blocksOf("docs/settings.md").findLast(({ language }) => language === "toml");
  await writeFile(join(home, "fanfare.toml"), example.code);

  const args = ["-c", 'cd "$1" && exec "$2" serve --config fanfare.toml', "bash", home, resolve(stack.binary)];
  const env = { ...(await offline()), FANFARE_LISTEN: "127.0.0.1:0", FANFARE_METRICS__LISTEN: "127.0.0.1:0" };
  const [, url] = (await stack.start("bash", args, /the console is at (http:\/\/[^/]+)/, env)).match;
  const appOf = async (key) => {
    const reply = await fetch(`${url}/v1/app`, { headers: { authorization: `Bearer ${key}` } });
    const { name, channels } = await reply.json();
    return { name, channels };
  };
  assert.deepEqual(await appOf("replace-this-key"), { name: "default", channels: ["fcm", "webpush", "apns"] });
  assert.deepEqual(await appOf("replace-this-staging-key"), { name: "staging", channels: ["webpush"] });
});
