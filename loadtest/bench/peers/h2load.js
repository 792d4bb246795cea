// The floor: h2load repeats one finished request, and records nothing. CONCURRENCY is its number of connections.

import { execFileSync } from "node:child_process";
import { concurrency, load, payload, perform } from "./protocol.js";

const { url, headers, bodyFile } = JSON.parse(payload);
const count = (await load(() => null)).length;
const args = [
  ...["--requests", `${count}`, "--clients", `${concurrency}`, "--max-concurrent-streams", "100", "--data", bodyFile],
  ...Object.entries(headers).flatMap(([name, value]) => ["--header", `${name}: ${value}`]),
  url,
];

await perform(async () => Number(/(\d+) 2xx/.exec(execFileSync("h2load", args, { encoding: "utf8" }))?.[1]));
