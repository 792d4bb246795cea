// Calls to Fanfare. On node:http, since fetch would take CPU time from the service, and times out on a long import.

import { once } from "node:events";
import { createReadStream } from "node:fs";
import { Agent, request } from "node:http";
import { json, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { API_KEY } from "../lib/stack.js";

/** @typedef {import("../lib/stack.js").Service} Service */

export const MESSAGE = {
  notification: {
    title: "Your order is on its way",
    body: "It left our warehouse this morning, and should reach you by Thursday.",
    url: "https://example.com/orders/20481",
  },
  data: { order: "20481", kind: "shipping" },
};
export const CALLERS = 64;
export const BULK_CALLERS = 4;
export const BULK_SIZE = 1000;
const MEDIA_TYPES = { ndjson: "application/x-ndjson", csv: "text/csv" };
const LONGEST_STALL_SECONDS = 60;
const agent = new Agent({ keepAlive: true, timeout: 4000 });

/**
 * @param {string} url
 * @param {Record<string, string>} headers
 * @param {string | import("node:stream").Readable} [body] With one, it is a POST.
 * @returns {Promise<import("node:http").IncomingMessage>}
 */
async function open(url, headers, body) {
  const method = body === undefined ? "GET" : "POST";
  const outgoing = request(url, { method, agent, headers: { authorization: `Bearer ${API_KEY}`, ...headers } });
  const sending = typeof body === "object" ? pipeline(body, outgoing) : outgoing.end(body);
  const [[response]] = await Promise.all([once(outgoing, "response"), sending]);
  if (response.statusCode >= 300) throw new Error(`${method} ${url}: ${response.statusCode} ${await text(response)}`);
  return response;
}

/**
 * @param {Service} node
 * @param {object} audience
 * @param {string} query
 * @param {object} members To add to the usual message, or replace in it.
 * @returns {Promise<any>}
 */
export async function submit(node, audience, query = "", members = {}) {
  const body = JSON.stringify({ audience, ...MESSAGE, ...members });
  return json(await open(`${node.url}/v1/broadcasts${query}`, { "content-type": "application/json" }, body));
}

/**
 * The body of a send, with a text of its own, so that nothing made for one send serves another.
 * @param {number} number The user's.
 */
export function oneUserSend(number) {
  const notification = { ...MESSAGE.notification, body: `${MESSAGE.notification.body} No. ${number}` };
  return { audience: { users: [`user-${number}`] }, ...MESSAGE, notification };
}

/**
 * @param {Service} node
 * @param {number} number The user's.
 * @param {object} members
 */
export function sendToUser(node, number, members = {}) {
  const { audience, notification } = oneUserSend(number);
  return submit(node, audience, "", { notification, ...members });
}

/**
 * Throws unless each is accepted.
 * @param {Service} node
 * @param {number} count
 * @param {(number: number) => object} bodyOf
 */
export async function submitInBulk(node, count, bodyOf) {
  const requests = Array(Math.ceil(count / BULK_SIZE)).keys();
  const caller = async () => {
    for (const number of requests) {
      const first = number * BULK_SIZE;
      const length = Math.min(BULK_SIZE, count - first);
      const body = JSON.stringify({ broadcasts: Array.from({ length }, (_, at) => bodyOf(first + at)) });
      const response = await open(`${node.url}/v1/broadcasts/bulk`, { "content-type": "application/json" }, body);
      const { items } = /** @type {{ items: { status: number }[] }} */ (await json(response));
      const refused = items.find(({ status }) => status !== 202);
      if (refused) throw new Error(`a send in bulk was refused: ${JSON.stringify(refused)}`);
    }
  };
  await Promise.all(Array.from({ length: BULK_CALLERS }, caller));
}

/**
 * @param {number} count
 * @param {(number: number) => Promise<unknown>} call
 */
export async function fromCallers(count, call) {
  const numbers = Array(count).keys();
  const caller = async () => {
    for (const number of numbers) await call(number);
  };
  await Promise.all(Array.from({ length: CALLERS }, caller));
}

/**
 * @param {Service} node
 * @param {string} id
 * @param {"pause" | "resume" | "cancel"} action
 */
export async function steer(node, id, action) {
  return json(await open(`${node.url}/v1/broadcasts/${id}/${action}`, {}, ""));
}

/**
 * How many broadcasts have started and not ended, by the node's own gauge.
 * @param {Service} node
 */
export async function unfinished(node) {
  const gauges = [...`${await node.call("GET", "/metrics")}`.matchAll(/^fanfare_backlog_broadcasts\S* (\d+)/gm)];
  if (!gauges.length) throw new Error("/metrics has no fanfare_backlog_broadcasts");
  return gauges.reduce((sum, [, value]) => sum + Number(value), 0);
}

/**
 * @param {Service} node
 * @param {number} most
 * @returns {Promise<any[]>}
 */
export async function newestBroadcasts(node, most) {
  const views = [];
  for (let cursor = ""; cursor !== null && views.length < most; ) {
    const query = `limit=${Math.min(1000, most - views.length)}${cursor && `&cursor=${encodeURIComponent(cursor)}`}`;
    const page = await node.call("GET", `/v1/broadcasts?${query}`);
    views.push(...page.items);
    cursor = page.next_cursor;
  }
  return views;
}

/**
 * Returns once all outcomes are recorded, and throws unless they are `expected` successes.
 * @param {Service} node
 * @param {object} audience
 * @param {number} expected
 * @param {object} [members] To add to the usual message, or replace in it.
 * @returns {Promise<number>} The seconds that it took.
 */
export async function broadcast(node, audience, expected, members) {
  const began = performance.now();
  const query = `?wait=${LONGEST_STALL_SECONDS}`;
  let view = await submit(node, audience, query, members);
  for (let before = 0; !view.finished_at && view.stats.success > before; ) {
    before = view.stats.success;
    view = await node.call("GET", `/v1/broadcasts/${view.id}${query}`);
  }
  if (!view.finished_at || view.stats.success !== expected || view.stats.total !== expected) {
    throw new Error(`expected ${expected} successes, not ${JSON.stringify(view.stats)}`);
  }
  return (performance.now() - began) / 1000;
}

/**
 * @param {Service} node
 * @param {string} path
 * @param {"ndjson" | "csv"} format
 * @param {number} rows
 */
export async function importFile(node, path, format, rows) {
  await importRows(`${node.url}/v1/subscriptions/import`, createReadStream(path), format, rows);
}

/** @param {Service} node @param {string} path @param {number} rows */
export function importUsersTable(node, path, rows) {
  return importRows(`${node.url}/v1/import/users`, createReadStream(path), "csv", rows);
}

/** @param {Service} node @param {import("node:stream").Readable} lines @param {number} rows */
export const importUsers = (node, lines, rows) => importRows(`${node.url}/v1/import/users`, lines, "ndjson", rows);

/**
 * @param {string} url
 * @param {import("node:stream").Readable} body
 * @param {"ndjson" | "csv"} format
 * @param {number} rows
 */
async function importRows(url, body, format, rows) {
  /** @type {any} */
  const report = await json(await open(url, { "content-type": MEDIA_TYPES[format] }, body));
  if (report.created !== rows) throw new Error(`expected ${rows} rows, not ${JSON.stringify(report).slice(0, 500)}`);
}

/**
 * @param {Service} node
 * @param {"ndjson" | "csv"} format
 * @param {number} rows
 */
export async function exportAll(node, format, rows) {
  let seen = format === "csv" ? -1 : 0;
  for await (const chunk of await open(`${node.url}/v1/subscriptions/export`, { accept: MEDIA_TYPES[format] })) {
    for (let at = chunk.indexOf(10); at >= 0; at = chunk.indexOf(10, at + 1)) seen++;
  }
  if (seen !== rows) throw new Error(`the export has ${seen} rows, not ${rows}`);
}
