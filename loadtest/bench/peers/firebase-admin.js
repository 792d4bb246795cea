// firebase-admin's sendEachForMulticast, with 500 tokens a call and several calls at once.

import http2 from "node:http2";
import { createSecureContext } from "node:tls";
import { message, sink, startMessaging } from "./firebase-app.js";
import { ca, load, perform, sendAll } from "./protocol.js";

const LARGEST_MULTICAST = 500;

// It has no setting for its URL, and its `:scheme` of `https:` is one that only Google takes.
const connect = http2.connect;
const secureContext = createSecureContext({ ca });
Object.assign(http2, {
  connect(/** @type {string} */ _google, /** @type {http2.SecureClientSessionOptions} */ options) {
    const session = connect(sink.origin, { ...options, secureContext });
    const request = session.request.bind(session);
    session.request = (headers) => request(Object.assign(headers ?? {}, { ":scheme": "https" }));
    return session;
  },
});

const messaging = startMessaging();
const all = await load(({ token }) => token);
/** @type {string[][]} */
const multicasts = [];
while (all.length) multicasts.push(all.splice(-LARGEST_MULTICAST));

await perform(() =>
  sendAll(multicasts, async (tokens) => {
    const { successCount, responses } = await messaging.sendEachForMulticast({ ...message, tokens });
    if (successCount < tokens.length) throw responses.find(({ error }) => error)?.error;
    return successCount;
  }),
);
