/** @import { Message, Payload } from "../types/index.js" */

// Each of these is added or swallowed on only some platforms, so `data` leaves them out on all.
const NOT_DATA = new Set([
  // Fanfare adds these. Only APNs gets `image`.
  "broadcast",
  "url",
  "receipt",
  "image",
  // Apple and Google add these, and React Native Firebase takes some of them out on iOS.
  "aps",
  "collapse_key",
  "fcm_options",
  "from",
  "message_id",
  "message_type",
  "to",
  // Expo adds this one on Android.
  "dataString",
]);
const NOT_DATA_PREFIX = /^(google|gcm|com\.google\.|android\.|androidx\.)/;

/**
 * Gives a payload the same shape on every platform. Returns undefined if it did not come from Fanfare.
 * @param {Payload} payload
 * @returns {Message | undefined}
 */
export function messageOf(payload) {
  if (payload.broadcast === undefined) return undefined;
  const entries = Object.entries(payload).filter(([name]) => !NOT_DATA.has(name) && !NOT_DATA_PREFIX.test(name));
  return {
    broadcast: asText(payload.broadcast),
    url: payload.url === undefined ? undefined : asText(payload.url),
    data: Object.fromEntries(entries.map(([name, value]) => [name, asText(value)])),
    payload,
  };
}

/**
 * Does to a value from APNs what Fanfare does for FCM. The reverse is impossible, as FCM's "42" may have been either.
 * @param {unknown} value
 */
function asText(value) {
  return typeof value === "string" ? value : JSON.stringify(value ?? null);
}
