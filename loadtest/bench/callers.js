// Callers that each make one request after another. They write to plain sockets, since a request through node:http
// takes more CPU time than Fanfare takes to serve it, and would set the pace.

import { connect } from "node:net";
import { API_KEY } from "../lib/stack.js";
import { CALLERS, MESSAGE } from "./client.js";

/**
 * With a text of its own, so that nothing made for one send serves another.
 * @param {string} host
 * @param {number} number The user's.
 */
function requestFor(host, number) {
  const notification = { ...MESSAGE.notification, body: `${MESSAGE.notification.body} No. ${number}` };
  const body = JSON.stringify({ audience: { users: [`user-${number}`] }, ...MESSAGE, notification });
  return post(host, "/v1/broadcasts", body);
}

/** @param {string} host @param {string} path @param {string} body */
function post(host, path, body) {
  const headers = `host: ${host}\r\nauthorization: Bearer ${API_KEY}\r\ncontent-type: application/json`;
  return `POST ${path} HTTP/1.1\r\n${headers}\r\ncontent-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`;
}

/**
 * Returns once each send has its 202.
 * @param {import("../lib/stack.js").Service} node
 * @param {number} first The first user's number.
 * @param {number} count
 */
export function sendToEach(node, first, count) {
  return callInTurn(node, count, 202, (host, number) => requestFor(host, first + number));
}

/** @param {import("../lib/stack.js").Service} node @param {object[]} reports */
export function reportEach(node, reports) {
  const path = "/v1/public/default/receipts";
  return callInTurn(node, reports.length, 204, (host, number) => post(host, path, JSON.stringify(reports[number])));
}

/**
 * @param {import("../lib/stack.js").Service} node
 * @param {number} count
 * @param {number} status What each must be answered.
 * @param {(host: string, number: number) => string} request
 */
async function callInTurn(node, count, status, request) {
  const [{ host, hostname, port }, numbers] = [new URL(node.url), Array(count).keys()];
  /** @type {(resolve: (value: unknown) => void, reject: (error: Error) => void) => void} */
  const caller = (resolve, reject) => {
    const socket = connect({ host: hostname, port: Number(port), noDelay: true }).setEncoding("latin1");
    let reply = "";
    const sendNext = () => {
      const { done, value } = numbers.next();
      if (done) resolve(socket.end());
      else socket.write(request(host, value));
    };
    socket.on("connect", sendNext).on("error", reject);
    socket.on("close", () => reject(new Error("Fanfare closed a caller's connection")));
    socket.on("data", (text) => {
      reply += text;
      const bodyAt = reply.indexOf("\r\n\r\n") + 4;
      const length = /content-length: (\d+)\r\n/.exec(reply)?.[1] ?? 0;
      if (bodyAt < 4 || reply.length < bodyAt + Number(length)) return;
      if (!reply.startsWith(`HTTP/1.1 ${status}`)) return void socket.destroy(new Error(reply));
      reply = "";
      sendNext();
    });
  };
  await Promise.all(Array.from({ length: CALLERS }, () => new Promise(caller)));
}
