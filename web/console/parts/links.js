import { h } from "../lib/dom.js";
import { mayOpen } from "../lib/rights.js";

/** @import { Attributes, Child } from "../lib/dom.js" */

/**
 * Plain text if the key may not open the page.
 * @param {string} section @param {string} rest @param {Child} content @param {Attributes} [attributes]
 */
export function pageLink(section, rest, content, attributes) {
  return mayOpen(section) ? h("a", { href: `#/${section}${rest}`, ...attributes }, content) : h("span", attributes, content);
}

/** @param {string} user */
const userQuery = (user) => `?${new URLSearchParams({ user })}`;

/** @param {string} user */
export const userAddress = (user) => `#/users${userQuery(user)}`;

/** @param {string} user */
export const userLink = (user) => pageLink("users", userQuery(user), user);
