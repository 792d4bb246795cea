// Stands in for @react-native-firebase/messaging 27. Like it, this refuses the kind of address that the app does not use.

import assert from "node:assert/strict";
import { Phone } from "../phone.js";

export function getMessaging() {
  return Phone.current;
}

export async function getToken(phone) {
  assert.ok(!phone.usesInstallationIds);
  return phone.fetchToken();
}

export function onTokenRefresh(phone, listener) {
  assert.ok(!phone.usesInstallationIds);
  return phone.listen("token", listener);
}

export async function register(phone) {
  assert.ok(phone.usesInstallationIds);
  const fid = phone.fetchToken();
  setImmediate(() => phone.events.emit("token", fid));
}

export function onRegistered(phone, listener) {
  assert.ok(phone.usesInstallationIds);
  return phone.listen("token", listener);
}

export function onMessage(phone, listener) {
  return phone.listen("push", (push) => listener(remoteMessageOf(phone, push)));
}

export function onNotificationOpenedApp(phone, listener) {
  return phone.listen("tap", ({ push }) => listener(remoteMessageOf(phone, push)));
}

export async function getInitialNotification(phone) {
  return phone.lastTap ? remoteMessageOf(phone, phone.lastTap.push) : null;
}

function remoteMessageOf(phone, { id, payload }) {
  const image = payload.notification?.image;
  const added = phone.os === "ios" && image ? { fcm_options: { image } } : {};
  return { messageId: id, data: { ...payload.data, ...added } };
}
