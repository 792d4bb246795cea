// Stands in for expo-notifications 58. The shapes follow its NotificationRecords.swift, NotificationSerializer.java and
// RemoteMessageSerializer.java.

import { Phone } from "../phone.js";

export const DEFAULT_ACTION_IDENTIFIER = "expo.modules.notifications.actions.DEFAULT";

export async function getDevicePushTokenAsync() {
  const phone = Phone.current;
  const token = phone.fetchToken();
  // The real function also tells the listeners.
  phone.events.emit("token", token);
  return { type: phone.os, data: token };
}

export function addPushTokenListener(listener) {
  const phone = Phone.current;
  return { remove: phone.listen("token", (token) => listener({ type: phone.os, data: token })) };
}

export function addNotificationReceivedListener(listener) {
  return { remove: Phone.current.listen("push", (push) => listener(notificationOf(push))) };
}

export function addNotificationResponseReceivedListener(listener) {
  return { remove: Phone.current.listen("tap", (tap) => listener(responseOf(tap))) };
}

export function getLastNotificationResponse() {
  const { lastTap } = Phone.current;
  return lastTap ? responseOf(lastTap) : null;
}

function responseOf({ push, action }) {
  return { actionIdentifier: action ?? DEFAULT_ACTION_IDENTIFIER, notification: notificationOf(push) };
}

function notificationOf(push) {
  return { date: push.at, request: { identifier: push.id, ...triggerAndContentOf(push) } };
}

function triggerAndContentOf({ service, payload, id, at, inForeground }) {
  if (service === "local") return { trigger: null, content: { data: payload } };
  if (service === "apns") return { trigger: { type: "push", payload }, content: { data: payload.body ?? null } };
  if (inForeground) {
    const data = { ...payload.data, dataString: payload.data.body ?? null };
    return { trigger: { type: "push", remoteMessage: { data } }, content: { data: payload.data } };
  }
  const extras = {
    ...payload.data,
    "google.message_id": id,
    "google.sent_time": at,
    "google.ttl": 86400,
    "gcm.n.analytics_data": {},
    from: "1234567890",
    collapse_key: "com.example.shop",
  };
  return { trigger: { type: "push", channelId: null }, content: { data: extras } };
}
