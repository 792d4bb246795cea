// Starts the sandbox and the service, and runs one of the scenarios in k6/ against them.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { API_KEY, Stack } from "./lib/stack.js";

const DIRECTORY = join(import.meta.dirname, "k6");

export const SCENARIOS = readdirSync(DIRECTORY)
  .filter((file) => file.endsWith(".js"))
  .map((file) => basename(file, ".js"));

/** Hanging tokens end after one short wait, and a large broadcast uses up the rate from its first second. */
export const SETTINGS = {
  FANFARE_RETRY__ATTEMPTS: "1",
  FANFARE_SEND__TIMEOUT: "3s",
  FANFARE_FCM__RATE: "5000",
  FANFARE_FCM__RAMP: "0s",
};

/**
 * Answers k6's exit code, which is 99 if a threshold failed, and what it printed unless that was shown.
 * @param {string} scenario
 * @param {string} url The service's.
 * @param {{ env?: NodeJS.ProcessEnv, args?: string[], show?: boolean }} [options]
 * @returns {Promise<{ code: number, output: string }>}
 */
export async function runK6(scenario, url, { env = {}, args = [], show = false } = {}) {
  // Its control API has a fixed port otherwise, which two runs would fight over.
  const flags = ["--no-usage-report", "--address=127.0.0.1:0", ...args];
  const k6 = spawn("k6", ["run", ...flags, join(DIRECTORY, `${scenario}.js`)], {
    env: { PATH: process.env.PATH, HOME: process.env.HOME, ...env, FANFARE_URL: url, FANFARE_API_KEY: API_KEY },
    stdio: show ? "inherit" : "pipe",
  });
  let output = "";
  for (const stream of [k6.stdout, k6.stderr]) stream?.setEncoding("utf8").on("data", (text) => (output += text));
  const [code] = await once(k6, "close");
  return { code: code ?? 1, output };
}

/** @param {string[]} args */
async function main([scenario = "fake-tokens", ...rest]) {
  const store = process.env.LOAD_STORE || "sqlite";
  if (!SCENARIOS.includes(scenario) || rest.length > 0 || !["sqlite", "mongodb"].includes(store)) {
    console.error(`Usage: [LOAD_STORE=sqlite|mongodb] loadtest/run k6 [${SCENARIOS.join("|")}]`);
    return 2;
  }
  // Ctrl-C reaches k6 too, and the programs and their directories are cleared away once it has ended.
  process.on("SIGINT", () => {});
  const stack = new Stack();
  try {
    const settings = { ...(await stack.sandbox()).settings, ...SETTINGS };
    const { url } = await stack.service(
      store === "mongodb" ? { ...settings, FANFARE_STORE: (await stack.mongod()).url } : settings,
    );
    const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => /^(LOAD_|TERM$)/.test(name)));
    return (await runK6(scenario, url, { env, show: true })).code;
  } finally {
    await stack.close();
  }
}

if (import.meta.main) process.exitCode = await main(process.argv.slice(2));
