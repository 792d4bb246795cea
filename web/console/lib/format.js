// Numbers, times and the API's names, for people.

import { filterText } from "./conditions.js";
import { templateFailure } from "./wording.js";

/** @import { AudienceSummary, Band, Broadcast, Category, Delivery } from "./types.js" */
/** @import { LiveActivity, Message, Subscription } from "./types.js" */

/** @type {Record<string, string>} */
export const CHANNELS = { fcm: "FCM", webpush: "Web Push", apns: "APNs" };

/** @type {Record<string, string>} */
export const REASONS = {
  gone: "Uninstalled or unsubscribed; switched off",
  invalid_address: "The provider does not know the address",
  message_rejected: "The provider refused the message",
  credentials: "The provider refused the app's credentials, or the address belongs to others",
  not_configured: "The app has no credentials for the channel",
  timeout: "The provider did not answer in time",
  throttled: "The provider kept asking to slow down",
  unavailable: "The provider was down or unreachable",
  expired: "Not sent before the broadcast expired",
  unknown: "May have been sent, so it was not repeated",
  template: "The template failed for this recipient",
  damaged: "Its stored record cannot be read",
};

/** @type {Record<string, string>} */
export const CANCELLATIONS = {
  muted: "The category is muted",
  capped: "The category's cap was reached",
  left_audience: "No longer in the audience, or the device changed hands",
};

/** @type {Record<string, string>} */
export const CAUSES = {
  paused: "The broadcast is paused",
  held: "An operator holds the destination",
  credentials: "The provider refuses this app's credentials",
  breaker_open: "The provider is failing, so only a few calls are tried",
  throttled: "The provider has asked for a pause",
  retry: "An attempt failed, and another will follow",
  rate: "A limit on the rate",
  quiet_hours: "The category's quiet hours",
  local_time: "Their local time has not come",
};

/** @type {Record<string, string>} */
export const STATUSES = { active: "Active", gone: "Gone", invalid: "Invalid", damaged: "Damaged" };

/** @param {number} value */
export const number = (value) => value.toLocaleString();

/** A rate keeps all its digits, since a small one would be rounded to 0, which means no limit. @param {number} rate */
export const rateNumber = (rate) => rate.toLocaleString([], { maximumSignificantDigits: 15 });

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} name */
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** Joins the parts that are there. @param {unknown[]} parts */
export const dotted = (parts) => parts.filter(Boolean).join(" · ");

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

/** @param {LiveActivity} activity */
export const activityText = ({ event, id }) => `${words(event)} of the Live Activity “${id}”`;

/** @param {Message & { live_activity?: LiveActivity | null }} message */
export function titleOf({ notification, variants, live_activity: activity }) {
  const { title, body } = { ...notification, ...variants?.[0].notification };
  return notification?.title || title || body || (activity ? activityText(activity) : "Data message");
}

/** When a broadcast's first message is due. @param {Broadcast} broadcast */
export function startText(broadcast) {
  if (broadcast.first_due_at) return moment(broadcast.first_due_at);
  if (!broadcast.local_time) return moment(broadcast.send_at);
  const day = broadcast.local_date ? `on ${broadcast.local_date}` : `after ${moment(broadcast.send_at)}`;
  return `${broadcast.local_time} on each reader's clock, ${day}`;
}

/** A subscription's token, installation id or endpoint. @param {Subscription} subscription */
export const addressOf = ({ endpoint, token, fid }) => endpoint ?? token ?? fid;

/** What its token is for, unless that is ordinary notifications. @param {Subscription} subscription */
export function tokenKind({ voip, live_activity: activity }) {
  if (activity?.type) return `Starts Live Activities of the type “${activity.type}”`;
  if (activity) return `Updates the Live Activity “${activity.id}”`;
  return voip && "VoIP token";
}

/** What its device has reported, if anything. @param {Delivery} delivery */
export function reported({ received_at: received, clicked_at: clicked }) {
  if (clicked) return `Clicked ${moment(clicked)}`;
  return received && `Received ${moment(received)}`;
}

/** @param {Delivery} delivery */
export function providerAnswer(delivery) {
  if (delivery.reason === "template") return templateFailure(delivery.provider_message ?? "");
  return [delivery.provider_status, delivery.provider_message].filter(Boolean).join(" ");
}

/** @param {Category} category */
export function categoryRules({ cap, quiet_hours: hours }) {
  return {
    cap: cap && `At most ${cap.limit} in ${cap.per}`,
    quietHours: hours && `Quiet from ${hours.from} until ${hours.until}`,
  };
}

/** @param {Band} band */
export const bandText = ({ seed, from = 0, to = 100 }) => `${rateNumber(from)}–${rateNumber(to)}% of “${seed}”`;

/** @param {string[]} topics */
const topicsText = (topics) => `${topics.length === 1 ? "Topic" : "Topics"} ${topics.join(", ")}`;

/**
 * How many an audience names, whether it lists them or only counts them.
 * @param {AudienceSummary} audience
 */
export function namedCounts(audience) {
  return {
    users: audience.user_count ?? audience.users?.length,
    subscriptions: audience.subscription_count ?? audience.subscriptions?.length,
    exceptUsers: audience.except_user_count ?? audience.except_users?.length,
  };
}

/** @param {AudienceSummary} audience */
export function audienceText(audience) {
  const { all, segment, topics, channels, sample, after } = audience;
  const { users, subscriptions, exceptUsers } = namedCounts(audience);
  const except = [...(audience.except_topics ?? []), ...(audience.except_destinations ?? [])];
  if (exceptUsers) except.push(counted(exceptUsers, "user"));
  return dotted([
    segment && `Segment ${segment}`,
    all && !segment && "Everyone",
    audience.segment_topics && topicsText(audience.segment_topics),
    topics && topicsText(topics),
    users !== undefined && counted(users, "user"),
    subscriptions !== undefined && counted(subscriptions, "subscription"),
    audience.recipient_count !== undefined && counted(audience.recipient_count, "recipient"),
    audience.where && `Where ${filterText(audience.where)}`,
    after && `Those who ${after.clicked ? "clicked" : "did not click"} an earlier broadcast`,
    audience.segment_sample && `Band ${bandText(audience.segment_sample)}`,
    sample && `Band ${bandText(sample)}`,
    except.length > 0 && `except ${except.join(", ")}`,
    channels && `on ${channels.map(channelName).join(", ")}`,
  ]);
}
