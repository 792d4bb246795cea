// What the key may do. The service decides that; the console only leaves out what would be refused.

import { currentAccount } from "./session.js";
import { hasTags } from "./typed.js";

/** @import { Broadcast, Message, SavedSegment } from "./types.js" */

/** Any one of its scopes opens a page, and so does `admin`. */
const PAGE_SCOPES = {
  overview: ["read"],
  broadcasts: ["send", "read"],
  compose: ["send"],
  templates: ["send", "read"],
  segments: ["send", "read"],
  users: ["subscribers"],
  subscriptions: ["subscribers"],
  attributes: ["attributes"],
  import: ["subscribers"],
  export: ["subscribers"],
  categories: ["send"],
  destinations: ["read"],
  webhooks: [],
  keys: [],
  audit: [],
};

/** @typedef {keyof typeof PAGE_SCOPES} Section */

/** @param {...string} scopes Any one will do. */
export function may(...scopes) {
  // A tab that signed in under an earlier release knows no grant, and its key is an admin.
  const own = currentAccount()?.grant?.scopes ?? ["admin"];
  return own.some((scope) => scope === "admin" || scopes.includes(scope));
}

/** The pages that the navigation offers. */
export function openSections() {
  const sections = /** @type {Section[]} */ (Object.keys(PAGE_SCOPES));
  return sections.filter((name) => may(...PAGE_SCOPES[name]));
}

/** @param {string} name @returns {boolean} */
export function mayOpen(name) {
  if (name === "search") return mayOpen("users") || mayOpen("broadcasts");
  return openSections().some((open) => open === name);
}

/** Whether the key may send in this category, or without one. @param {string | null | undefined} category */
export function maySendIn(category) {
  const allowed = currentAccount()?.grant?.categories;
  return may("send") && (!allowed || allowed.includes(category ?? ""));
}

/** @param {Pick<SavedSegment, "audience">} segment */
export function mayUseSegment({ audience }) {
  return may("send") && (!audience.where || may("attributes"));
}

/** A copy of a broadcast has no `variables`, so its texts' tags would read attributes. @param {Message} message */
export function mayFillIn({ notification, locales, variants, data }) {
  return may("attributes") || !hasTags(JSON.stringify([notification, locales, variants, data]));
}

/** A template without a category takes the one that the broadcast names. @param {Message} template */
export function mayUseTemplate(template) {
  return template.category ? maySendIn(template.category) : may("send");
}

/** @param {Broadcast} broadcast */
export function maySteer(broadcast) {
  const isOwn = broadcast.created_by_id === currentAccount()?.grant?.id;
  return may("admin") || (may("send") && isOwn);
}
