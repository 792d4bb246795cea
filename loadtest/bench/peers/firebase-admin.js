// firebase-admin's sendEachForMulticast, with 500 tokens a call and several calls at once.

import http2 from "node:http2";
import { createSecureContext } from "node:tls";
import { initializeApp } from "firebase-admin/app";
import { getMessaging } from "firebase-admin/messaging";
import { ca, load, payload, perform, sendAll } from "./protocol.js";

const LARGEST_MULTICAST = 500;
const { project, fcm } = JSON.parse(payload);

// It has no setting for its URL, and its `:scheme` of `https:` is one that only Google takes.
const [connect, sink, secureContext] = [http2.connect, new URL(fcm.url).origin, createSecureContext({ ca })];
Object.assign(http2, {
  connect(/** @type {string} */ _google, /** @type {http2.SecureClientSessionOptions} */ options) {
    const session = connect(sink, { ...options, secureContext });
    const request = session.request.bind(session);
    session.request = (headers) => request(Object.assign(headers ?? {}, { ":scheme": "https" }));
    return session;
  },
});

// With a fixed token and project, it looks nothing up.
const token = { access_token: fcm.headers.authorization.replace("Bearer ", ""), expires_in: 3600 };
const app = initializeApp({ projectId: project, credential: { getAccessToken: async () => token } });
const messaging = getMessaging(app);

// FCM's message, in the library's spelling.
const { android, webpush, ...common } = fcm.message;
const message = {
  ...common,
  android: { ...android, ttl: parseInt(android.ttl) * 1000, priority: android.priority.toLowerCase() },
  webpush: { headers: webpush.headers, notification: webpush.notification, fcmOptions: webpush.fcm_options },
};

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
