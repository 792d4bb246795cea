// Fills a draft from the broadcast that it corrects.

import { toSegment } from "../lib/conditions.js";
import { counted } from "../lib/format.js";
import { ACTION, CONTENT, NAMES, NARROWING, OBJECT, OPTIONS, VARIANT } from "./members.js";

/** @import { AudienceSummary, Broadcast, Content } from "../lib/types.js" */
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

/** @param {Draft} draft @param {string} list @param {Record<string, Content> | null} locales */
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
  if (audience.subscription_count !== undefined || audience.recipient_count !== undefined) return "subscriptions";
  if (audience.user_count !== undefined) return "users";
  if (audience.all) return "all";
  return audience.topics ? "topics" : "segment";
}

/**
 * The fields of those whom the service only counted stay empty, so the draft is not sent until they are named again.
 * @param {Draft} draft
 * @param {AudienceSummary} audience
 */
function copyAudience(draft, audience) {
  const { user_count: users, subscription_count: subscriptions, recipient_count: recipients } = audience;
  const to = kindOf(audience);
  draft.edit("to", to);
  copyMembers(draft, "audience.", NARROWING, audience);
  if (audience.where) copyFilter(draft, audience.where);
  copyMembers(draft, to === "topics" ? "audience." : "only.", { topics: NAMES }, audience);
  if (to === "subscriptions" && users !== undefined) draft.edit("only.users", "");
  const counts = Object.entries({ user: users, subscription: subscriptions, "unregistered device": recipients });
  draft.unnamed = counts.flatMap(([noun, count]) => (count === undefined ? [] : counted(count, noun))).join(" and ");
}

/** @param {Draft} draft @param {Broadcast} broadcast */
export function copyBroadcast(draft, broadcast) {
  copyAudience(draft, broadcast.audience);
  copyContent(draft, "notification", broadcast.notification ?? {});
  copyLanguages(draft, "languages", broadcast.locales);
  broadcast.variants?.forEach((variant, index) => {
    copyMembers(draft, `variants.${index}.`, VARIANT, variant);
    copyContent(draft, `variants.${index}.notification`, variant.notification ?? {});
    copyLanguages(draft, `variants.${index}.languages`, variant.locales);
  });
  if (broadcast.track) draft.edit("track", "on");
  if (broadcast.template) draft.edit("template", "on");
  // A broadcast that was sent at once has a `send_at` too.
  const wasScheduled = Date.parse(broadcast.send_at) > Date.parse(broadcast.created_at);
  const start = wasScheduled ? broadcast.send_at : null;
  copyMembers(draft, "", OPTIONS, { ...broadcast, send_at: start });
}
