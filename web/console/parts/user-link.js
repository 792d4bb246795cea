import { h } from "../lib/dom.js";

/** @param {string} user */
export const userAddress = (user) => `#/users?${new URLSearchParams({ user })}`;

/** @param {string} user */
export const userLink = (user) => h("a", { href: userAddress(user) }, user);
