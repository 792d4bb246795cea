// Numbers, times and the API's names, for people.

import { filterText } from "./conditions.js";

/** @import { AudienceSummary, Broadcast, Category, Delivery } from "./types.js" */

/** @type {Record<string, string>} */
export const CHANNELS = { fcm: "FCM", webpush: "Web Push", apns: "APNs" };

/** @type {Record<string, string>} */
export const REASONS = {
  gone: "Uninstalled or unsubscribed; switched off",
  invalid_address: "The provider does not know the address",
  message_rejected: "The provider refused the message",
  credentials: "The provider refused this app's credentials",
  not_configured: "The app has no credentials for the channel",
  timeout: "The provider did not answer in time",
  throttled: "The provider kept asking to slow down",
  unavailable: "The provider was down or unreachable",
  expired: "Not sent before the broadcast expired",
  unknown: "May have been sent, so it was not repeated",
  template: "The template failed for this recipient",
};

/** @type {Record<string, string>} */
export const CANCELLATIONS = {
  muted: "The category is muted",
  capped: "The category's cap was reached",
  left_audience: "No longer in the audience, or the device changed hands",
};

/** @type {Record<string, string>} */
export const CAUSES = {
  held: "An operator holds the destination",
  breaker_open: "The provider is failing, so only a few calls are tried",
  throttled: "The provider has asked for a pause",
  retry: "An attempt failed, and another will follow",
  rate: "A limit on the rate",
  quiet_hours: "The category's quiet hours",
  local_time: "Their local time has not come",
};

/** @param {number} value */
export const number = (value) => value.toLocaleString();

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} name */
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** @param {string} channel */
export const channelName = (channel) => CHANNELS[channel] ?? channel;

/** @param {string} time */
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** Rounded down, so that 100% means all. @param {number} part @param {number} whole */
export const percent = (part, whole) => `${number(whole ? Math.floor((1000 * part) / whole) / 10 : 0)}%`;

/** @param {number} seconds */
export function duration(seconds) {
  /** @type {[number, string][]} */
  const units = [[86_400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${number(Math.round((10 * seconds) / size) / 10)} ${unit}`;
}

/** Such as "Korean (ko)". @param {string} tag */
export function languageName(tag) {
  try {
    const name = new Intl.DisplayNames("en", { type: "language", fallback: "none" }).of(tag.replaceAll("_", "-"));
    return name ? `${name} (${tag})` : tag;
  } catch {
    return tag;
  }
}

/** @param {Broadcast} broadcast */
export function titleOf({ notification, variants }) {
  const { title, body } = { ...notification, ...variants?.[0].notification };
  return notification?.title || title || body || "Data message";
}

/** What its device has reported, if anything. @param {Delivery} delivery */
export function reported({ received_at: received, clicked_at: clicked }) {
  return clicked ? `Clicked ${moment(clicked)}` : received && `Received ${moment(received)}`;
}

/** @param {Category} category */
export function categoryRules({ cap, quiet_hours: hours }) {
  return [cap && `At most ${cap.limit} in ${cap.per}`, hours && `Quiet from ${hours.from} until ${hours.until}`];
}

/** @param {AudienceSummary} audience */
export function audienceText(audience) {
  const { all, topics, channels } = audience;
  const except = [...(audience.except_topics ?? []), ...(audience.except_destinations ?? [])];
  const counts = { user: audience.user_count, subscription: audience.subscription_count };
  const parts = [
    all && "Everyone",
    topics && `${topics.length === 1 ? "Topic" : "Topics"} ${topics.join(", ")}`,
    ...Object.entries({ ...counts, recipient: audience.recipient_count }).map(
      ([noun, count]) => typeof count === "number" && counted(count, noun),
    ),
    audience.where && `Where ${filterText(audience.where)}`,
    except.length && `except ${except.join(", ")}`,
    channels && `on ${channels.map(channelName).join(", ")}`,
  ];
  return parts.filter(Boolean).join(" · ");
}
