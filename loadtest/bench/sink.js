// nginx as all three providers: it costs far less for each call than any sender, and its log is an independent count.

import { createReadStream } from "node:fs";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { reservePort } from "../lib/port.js";

const FLUSH_MS = 20;
const LONGEST_SILENCE_MS = 10_000;
const LINE_BYTES = "200\n".length;

/**
 * `return` alone would answer before the body has arrived, and then reset the stream. The echo module reads it first.
 * @param {number} port
 * @param {string} certificate
 */
const configuration = (port, certificate) => `
load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
daemon off;
master_process off;
pid nginx.pid;
error_log stderr notice;
events { worker_connections 4096; }
http {
  ${["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path temp;`).join(" ")}
  log_format status '$status';
  access_log access.log status buffer=256k flush=${FLUSH_MS}ms;
  server {
    listen 127.0.0.1:${port} ssl http2 backlog=4096;
    ssl_certificate ${certificate};
    ssl_certificate_key ${join(dirname(certificate), "tls.key")};
    ssl_protocols TLSv1.3;
    http2_max_concurrent_streams 100;
    keepalive_requests 1000000000;
    default_type application/json;
    if ($http_authorization = "") { return 401; }
    location / { return 404; }
    location /v1/projects/ { echo_read_request_body; echo_exec @fcm; }
    location /push/ { echo_read_request_body; echo_exec @push; }
    location /3/device/ { echo_read_request_body; echo_exec @apns; }
    location @fcm { return 200 '{"name":"projects/fanfare-sandbox/messages/0:1700000000000000%31bd1c9631bd1c96"}'; }
    location @push { return 201; }
    location @apns { return 200; }
  }
}`;

export class Sink {
  #counted = 0;

  /**
   * @param {import("../lib/stack.js").Stack} stack
   * @param {string} certificate The sandbox's, which has its key beside it.
   */
  static async start(stack, certificate) {
    const directory = await stack.directory();
    const port = await reservePort();
    await writeFile(join(directory, "nginx.conf"), configuration(port, certificate));
    const program = await stack.start("nginx", ["-p", directory, "-c", "nginx.conf"], /getrlimit/);
    return new Sink(program, `https://127.0.0.1:${port}`, join(directory, "access.log"));
  }

  /**
   * @param {import("../lib/stack.js").Program} program
   * @param {string} url
   * @param {string} log
   */
  constructor(program, url, log) {
    this.program = program;
    this.url = url;
    this.log = log;
  }

  /** @returns {Promise<number>} How many more calls the log holds. */
  async #read() {
    const lines = await text(createReadStream(this.log, { start: this.#counted * LINE_BYTES }));
    const refusal = /^[^2]\d\d$/m.exec(lines);
    if (refusal) throw new Error(`the sink logged a ${refusal[0]}:\n${this.program.lines.slice(-5).join("\n")}`);
    const calls = Math.floor(lines.length / LINE_BYTES);
    this.#counted += calls;
    return calls;
  }

  /**
   * Throws unless exactly `expected` calls have come since the last time, and all were accepted.
   * @param {number} expected
   * @returns {Promise<number>} When the last was seen, by `performance.now`.
   */
  async confirm(expected) {
    let seen = 0;
    let lastAt = performance.now();
    while (seen < expected && performance.now() - lastAt < LONGEST_SILENCE_MS) {
      const more = await this.#read();
      seen += more;
      if (more) lastAt = performance.now();
      await sleep(FLUSH_MS);
    }
    await sleep(3 * FLUSH_MS);
    seen += await this.#read();
    if (seen !== expected) throw new Error(`the sink counted ${seen} calls, not ${expected}`);
    return lastAt;
  }
}
