/** @import { Messaging, RemoteMessage } from "@react-native-firebase/messaging" */
/** @import { Tap } from "../types/index.js" */

import {
  getInitialNotification,
  getMessaging,
  getToken,
  onMessage,
  onNotificationOpenedApp,
  onRegistered,
  onTokenRefresh,
  register,
} from "@react-native-firebase/messaging";

/** @type {typeof import("../types/firebase.js").firebaseAdapter} */
export const firebaseAdapter = ({ installationIds = false, getRandomValues = globalRandomValues } = {}) => {
  const messaging = getMessaging();
  return {
    fillRandom(bytes) {
      getRandomValues(bytes);
    },

    async getAddress() {
      if (installationIds) return { fid: await registerInstallationId(messaging) };
      return { channel: "fcm", token: await getToken(messaging) };
    },

    async getInitialTap() {
      const message = await getInitialNotification(messaging);
      return message ? tapOf(message) : undefined;
    },

    listen({ onAddress, onPayload, onTap }) {
      // The library throws if it is asked about the kind of address that the app does not use.
      const stopFollowingAddress = installationIds
        ? onRegistered(messaging, (fid) => onAddress({ fid }))
        : onTokenRefresh(messaging, (token) => onAddress({ channel: "fcm", token }));
      const stops = [
        stopFollowingAddress,
        onMessage(messaging, (message) => onPayload(message.data ?? {})),
        onNotificationOpenedApp(messaging, (message) => onTap(tapOf(message))),
      ];
      return () => stops.forEach((stop) => stop());
    },
  };
};

/** @param {Uint8Array<ArrayBuffer>} bytes */
function globalRandomValues(bytes) {
  if (!globalThis.crypto?.getRandomValues) {
    throw new Error("import react-native-get-random-values first, or give firebaseAdapter a getRandomValues");
  }
  globalThis.crypto.getRandomValues(bytes);
}

/**
 * `register` returns nothing. The id comes as an event, before or after it has resolved.
 * @param {Messaging} messaging
 * @returns {Promise<string>}
 */
async function registerInstallationId(messaging) {
  let stopListening = () => {};
  /** @type {Promise<string>} */
  const announced = new Promise((resolve) => {
    stopListening = onRegistered(messaging, resolve);
  });
  try {
    const [fid] = await Promise.all([announced, register(messaging)]);
    return fid;
  } finally {
    stopListening();
  }
}

/**
 * @param {RemoteMessage} message
 * @returns {Tap}
 */
function tapOf({ messageId, data = {} }) {
  return { notificationId: `${messageId} ${data.broadcast}`, payload: data };
}
