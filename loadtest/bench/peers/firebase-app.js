// What both firebase-admin peers share: the library's set-up, and the message in its spelling.

import { initializeApp } from "firebase-admin/app";
import { getMessaging } from "firebase-admin/messaging";
import { payload } from "./protocol.js";

const { project, fcm } = JSON.parse(payload);
const { android, webpush, ...common } = fcm.message;

export const sink = new URL(fcm.url);

export const message = {
  ...common,
  android: { ...android, ttl: parseInt(android.ttl) * 1000, priority: android.priority.toLowerCase() },
  webpush: { headers: webpush.headers, notification: webpush.notification, fcmOptions: webpush.fcm_options },
};

/** @param {import("node:http").Agent} [httpAgent] */
export function startMessaging(httpAgent) {
  // With a fixed token and project, it looks nothing up.
  const token = { access_token: fcm.headers.authorization.replace("Bearer ", ""), expires_in: 3600 };
  const credential = { getAccessToken: async () => token };
  return getMessaging(initializeApp({ projectId: project, credential, httpAgent }));
}
