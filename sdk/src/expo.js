/** @import { ExpoOptions } from "../types/expo.js" */
/** @import { Address, Payload, Tap } from "../types/index.js" */

import { getIosPushNotificationServiceEnvironmentAsync } from "expo-application";
import { getRandomValues } from "expo-crypto";
import * as Notifications from "expo-notifications";

const IOS_DISMISS_ACTION = "com.apple.UNNotificationDismissActionIdentifier";

/** @type {typeof import("../types/expo.js").expoAdapter} */
export const expoAdapter = (options = {}) => ({
  fillRandom(bytes) {
    // The library's `getRandomBytes` may use Math.random in a development build, and this function never does.
    getRandomValues(bytes);
  },

  async getAddress() {
    const token = await Notifications.getDevicePushTokenAsync();
    return addressOf(token, options);
  },

  async getInitialTap() {
    const response = Notifications.getLastNotificationResponse();
    return response ? tapOf(response) : undefined;
  },

  listen({ onAddress, onPayload, onTap }) {
    const subscriptions = [
      Notifications.addPushTokenListener(async (token) => onAddress(await addressOf(token, options))),
      Notifications.addNotificationReceivedListener((notification) => onPayload(payloadOf(notification))),
      Notifications.addNotificationResponseReceivedListener((response) => {
        const tap = tapOf(response);
        if (tap) onTap(tap);
      }),
    ];
    return () => subscriptions.forEach((subscription) => subscription.remove());
  },
});

/**
 * @param {Notifications.DevicePushToken} token
 * @param {ExpoOptions} options
 * @returns {Promise<Address>}
 */
async function addressOf({ type, data }, options) {
  if (type === "android") return { channel: "fcm", token: data };
  if (type !== "ios") throw new Error(`this adapter serves iOS and Android, not ${type}`);
  const environment = options.environment ?? (await environmentOfBuild());
  return { channel: "apns", token: data, environment, bundle_id: options.bundleId };
}

async function environmentOfBuild() {
  const environment = await getIosPushNotificationServiceEnvironmentAsync();
  return environment === "development" ? "sandbox" : "production";
}

/**
 * Finds the whole payload, which Expo puts in one of three places.
 * @param {Notifications.Notification} notification
 * @returns {Payload}
 */
function payloadOf({ request: { trigger, content } }) {
  if (!trigger || !("type" in trigger) || trigger.type !== "push") return {};
  // On iOS, `content.data` is only the payload's member `body`.
  if (trigger.payload) return trigger.payload;
  if (trigger.remoteMessage) return trigger.remoteMessage.data;
  // Android itself showed this notification, while the app was not in the foreground. Expo has only the tap's intent.
  return content.data ?? {};
}

/**
 * @param {Notifications.NotificationResponse} response
 * @returns {Tap | undefined}
 */
function tapOf({ notification, actionIdentifier }) {
  if (actionIdentifier === IOS_DISMISS_ACTION) return undefined;
  return {
    // Notifications with one collapse key share their identifier, so the date is needed too.
    notificationId: `${notification.request.identifier} ${notification.date}`,
    payload: payloadOf(notification),
    action: actionIdentifier === Notifications.DEFAULT_ACTION_IDENTIFIER ? undefined : actionIdentifier,
  };
}
