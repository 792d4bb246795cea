import { h } from "../lib/dom.js";
import { mayOpen } from "../lib/rights.js";
import { joinNames } from "../lib/typed.js";

/** @import { Attributes, Child } from "../lib/dom.js" */

/**
 * Gives plain text if the key may not open the page.
 * @param {string} section
 * @param {string} rest What follows the section in the address.
 * @param {Child} content
 * @param {Attributes} [attributes]
 */
function pageLink(section, rest, content, attributes) {
  if (!mayOpen(section)) return h("span", attributes, content);
  return h("a", { href: `#/${section}${rest}`, ...attributes }, content);
}

/** @param {string} user */
export const userLink = (user) => pageLink("users", `?${new URLSearchParams({ user })}`, user);

/** @param {string} id */
export const subscriptionLink = (id) => pageLink("subscriptions", `/${id}`, h("code", {}, id));

/** @param {string} id @param {Child} content @param {Attributes} [attributes] */
export const broadcastLink = (id, content, attributes) => pageLink("broadcasts", `/${id}`, content, attributes);

/** @param {"templates" | "segments"} list @param {string} name @param {Attributes} [attributes] */
export function savedLink(list, name, attributes) {
  return pageLink(list, `/open?${new URLSearchParams({ name })}`, name, attributes);
}

/** Leads to all broadcasts that have this reference. @param {string} reference */
export function referenceLink(reference) {
  const query = new URLSearchParams({ kind: "all", reference: joinNames([reference]) });
  return pageLink("broadcasts", `?${query}`, reference);
}
