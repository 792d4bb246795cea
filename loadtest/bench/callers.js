// Callers that each make one request after another. They write to plain sockets, since a request through node:http
// takes more CPU time than Fanfare takes to serve it, and would set the pace.

import { connect } from "node:net";
import { API_KEY } from "../lib/stack.js";
import { CALLERS, oneUserSend } from "./client.js";

/**
 * @param {string} host
 * @param {string} route The method and the path.
 * @param {object} body
 * @param {string} bearer
 */
function requestText(host, route, body, bearer = API_KEY) {
  const json = JSON.stringify(body);
  const headers = `host: ${host}\r\nauthorization: Bearer ${bearer}\r\ncontent-type: application/json`;
  return `${route} HTTP/1.1\r\n${headers}\r\ncontent-length: ${Buffer.byteLength(json)}\r\n\r\n${json}`;
}

/**
 * Returns once each send has its 202.
 * @param {import("../lib/stack.js").Service} node
 * @param {number} first The first user's number.
 * @param {number} count
 */
export function sendToEach(node, first, count) {
  const route = "POST /v1/broadcasts";
  return callInTurn(node, count, 202, (host, number) => requestText(host, route, oneUserSend(first + number)));
}

/** @param {import("../lib/stack.js").Service} node @param {object[]} reports */
export function reportEach(node, reports) {
  const route = "POST /v1/public/default/receipts";
  return callInTurn(node, reports.length, 204, (host, number) => requestText(host, route, reports[number]));
}

/**
 * @param {import("../lib/stack.js").Service} node
 * @param {{ secret: string, body: object }[]} installations
 */
export function putEach(node, installations) {
  return callInTurn(node, installations.length, 200, (host, number) => {
    const { secret, body } = installations[number];
    return requestText(host, "PUT /v1/public/default/installation", body, secret);
  });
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
