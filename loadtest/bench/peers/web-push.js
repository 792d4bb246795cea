// web-push from npm, on kept-alive connections. It signs a VAPID header for each message; with `--sign-once` it is
// handed one from its own getVapidHeaders instead.

import { Agent } from "node:https";
import { createSecureContext } from "node:tls";
import * as webpush from "web-push";
import { ca, concurrency, load, payload, perform, sendAll } from "./protocol.js";

const subscriptions = await load(({ endpoint, keys }) => ({ endpoint, keys }));
const { publicKey, privateKey } = webpush.generateVAPIDKeys();
const origin = new URL(subscriptions[0].endpoint).origin;
const subject = "mailto:bench@example.com";

/** @type {webpush.RequestOptions} */
const options = {
  TTL: 86_400,
  urgency: "high",
  agent: new Agent({ keepAlive: true, maxSockets: concurrency, secureContext: createSecureContext({ ca }) }),
  ...(process.argv.includes("--sign-once")
    ? { headers: { ...webpush.getVapidHeaders(origin, subject, publicKey, privateKey, "aes128gcm") } }
    : { vapidDetails: { subject, publicKey, privateKey } }),
};

// It throws unless the answer is 2xx.
await perform(() => sendAll(subscriptions, (each) => webpush.sendNotification(each, payload, options).then(() => 1)));
