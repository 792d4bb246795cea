// Fills a draft from a broadcast, a stored template or a saved segment.

import { toSegment } from "../lib/conditions.js";
import { counted } from "../lib/format.js";
import { ACTION, ACTIVITY, BAND, CONTENT, NAMES, NARROWING, OBJECT, OPTIONS, VARIANT } from "./members.js";

/** @import { AudienceSummary, Broadcast, Content, LiveActivity, Message } from "../lib/types.js" */
/** @import { Draft } from "./draft.js" */
/** @import { Kind } from "./members.js" */

/** @param {Draft} draft @param {string} prefix @param {Record<string, Kind>} kinds @param {Record<string, any>} from */
function copyMembers(draft, prefix, kinds, from) {
  for (const [member, kind] of Object.entries(kinds)) {
    const value = from[member] ?? null;
    if (value === null) continue;
    draft.edit(prefix + member, kind.show(value));
    // An object's text is exact as it is, and its numbers would be rounded when the draft is read back.
    if (kind !== OBJECT) draft.exact[prefix + member] = value;
  }
}

/** @param {Draft} draft @param {string} part @param {Content} content */
function copyContent(draft, part, { sound, actions, ...others }) {
  copyMembers(draft, `${part}.`, CONTENT, sound === false ? others : { sound, ...others });
  if (sound === false) draft.edit(`${part}.silent`, "on");
  if (actions?.length === 0) draft.exact[`${part}.actions`] = [];
  actions?.forEach((action, index) => copyMembers(draft, `${part}.actions.${index}.`, ACTION, action));
}

/** @param {Draft} draft @param {string} list @param {Message["locales"]} locales */
function copyLanguages(draft, list, locales) {
  Object.entries(locales ?? {}).forEach(([tag, changes], index) => {
    draft.edit(`${list}.${index}.tag`, tag);
    copyContent(draft, `${list}.${index}`, changes);
  });
}

/** @param {Draft} draft @param {Record<string, any>} where */
function copyFilter(draft, where) {
  const segment = toSegment(where);
  if (!segment) return draft.edit("audience.where", OBJECT.show(where));
  draft.edit("match", segment.match);
  segment.conditions.forEach((condition, index) => {
    for (const [part, text] of Object.entries(condition)) draft.edit(`where.${index}.${part}`, text);
  });
}

/** @param {AudienceSummary} audience */
function kindOf(audience) {
  if (audience.subscriptions || audience.subscription_count !== undefined) return "subscriptions";
  if (audience.recipient_count !== undefined) return "subscriptions";
  if (audience.users || audience.user_count !== undefined) return "users";
  if (audience.topics) return "topics";
  return audience.all && !audience.segment ? "all" : "segment";
}

/**
 * The fields of those whom the service only counted stay empty, so the draft is not sent until they are named again.
 * @param {Draft} draft
 * @param {AudienceSummary} audience
 */
export function copyAudience(draft, audience) {
  const { user_count: users, subscription_count: subscriptions, recipient_count: recipients } = audience;
  const { segment, sample, after } = audience;
  const to = kindOf(audience);
  draft.edit("to", to);
  copyMembers(draft, "audience.", { ...NARROWING, subscriptions: NAMES }, audience);
  if (audience.where) copyFilter(draft, audience.where);
  copyMembers(draft, to === "topics" ? "audience." : "only.", { topics: NAMES }, audience);
  copyMembers(draft, to === "users" ? "audience." : "only.", { users: NAMES }, audience);
  if (segment) draft.edit("audience.segment", segment);
  if (sample) copyMembers(draft, "audience.sample.", BAND, { from: 0, to: 100, ...sample });
  if (after) {
    draft.edit("audience.after.broadcast", after.broadcast);
    draft.edit("audience.after.clicked", after.clicked ? "yes" : "no");
  }

  if (to === "subscriptions" && users !== undefined) draft.edit("only.users", "");
  const counts = Object.entries({ user: users, subscription: subscriptions, "unregistered device": recipients });
  draft.unnamed = counts.flatMap(([noun, count]) => (count === undefined ? [] : counted(count, noun))).join(" and ");
  draft.exceptedUsers = audience.except_user_count ?? 0;
}

/** @param {Draft} draft @param {Message} message */
export function copyMessage(draft, message) {
  copyContent(draft, "notification", message.notification ?? {});
  copyLanguages(draft, "languages", message.locales);
  message.variants?.forEach((variant, index) => {
    copyMembers(draft, `variants.${index}.`, VARIANT, variant);
    copyContent(draft, `variants.${index}.notification`, variant.notification ?? {});
    copyLanguages(draft, `variants.${index}.languages`, variant.locales);
  });
  if (message.track) draft.edit("track", "on");
  copyMembers(draft, "", OPTIONS, message);
}

/** @param {Draft} draft @param {LiveActivity} activity */
function copyActivity(draft, activity) {
  draft.edit("live_activity.event", activity.event);
  copyMembers(draft, "live_activity.", ACTIVITY[activity.event], activity);
}

/** @param {Draft} draft @param {Broadcast} broadcast @param {Record<string, unknown>} changes They go over it. */
export function copyBroadcast(draft, broadcast, changes) {
  // A broadcast that was sent at once has a `send_at` too, and so has a digest, which only waited.
  const wasScheduled = Date.parse(broadcast.send_at) > Date.parse(broadcast.created_at) && !broadcast.digest_count;
  const start = wasScheduled ? broadcast.send_at : null;
  const copy = /** @type {Broadcast} */ ({ ...broadcast, send_at: start, digest: null, ...changes });
  copyAudience(draft, copy.audience);
  copyMessage(draft, copy);
  if (copy.template) draft.edit("template", "on");
  if (copy.live_activity) copyActivity(draft, copy.live_activity);
}
