// The loop that awaits each call, at its best: one open HTTP/2 connection to each provider, and tokens made beforehand.

import { once } from "node:events";
import { connect } from "node:http2";
import * as webpush from "web-push";
import { ca, load, payload, perform, sendAll } from "./protocol.js";

const drafts = JSON.parse(payload);
const vapidDetails = { subject: "mailto:bench@example.com", ...webpush.generateVAPIDKeys() };
/** @type {Record<string, import("node:http2").ClientHttp2Session>} */
const sessions = {};

/**
 * @param {any} subscription
 * @returns {{ url: string, headers: Record<string, string>, body: string | Buffer }}
 */
function requestFor(subscription) {
  const { channel, token } = subscription;
  const { url, headers, message } = drafts[channel];
  if (channel === "fcm") return { url, headers, body: JSON.stringify({ message: { token, ...message } }) };
  if (channel === "apns") return { url: url + token, headers, body: JSON.stringify(message) };
  const details = webpush.generateRequestDetails(subscription, JSON.stringify(message), { vapidDetails, TTL: 86_400 });
  return { url: details.endpoint, headers: details.headers, body: details.body };
}

/** @param {any} subscription */
async function send(subscription) {
  const { url, headers, body } = requestFor(subscription);
  const { origin, pathname } = new URL(url);
  sessions[origin] ??= connect(origin, { ca });
  const stream = sessions[origin].request({ ":method": "POST", ":path": pathname, ...headers }).end(body);
  const [answer] = await once(stream.resume(), "response");
  return Number(answer[":status"] < 300);
}

const subscriptions = await load((subscription) => subscription);
await perform(() => sendAll(subscriptions, send));
