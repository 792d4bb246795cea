// What this tab remembers until it closes: the apps that it is signed in to, their drafts and their new keys.

import { go } from "./address.js";

/** @import { Account } from "./types.js" */

// Two services behind one host, under different prefixes, must not get each other's keys.
const PREFIX = `fanfare ${location.pathname} `;

/** @param {string} name */
export function recall(name) {
  return JSON.parse(sessionStorage.getItem(PREFIX + name) ?? "null");
}

/** @param {string} name @param {unknown} value */
export function remember(name, value) {
  sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
}

/** @param {string} name */
export function forget(name) {
  sessionStorage.removeItem(PREFIX + name);
}

/** The current one is first. @returns {Account[]} */
export function accounts() {
  return recall("accounts") ?? [];
}

/** @returns {Account | undefined} */
export function currentAccount() {
  return accounts()[0];
}

/** @param {Account} account */
export function useAccount(account) {
  remember("accounts", [account, ...accounts().filter(({ name }) => name !== account.name)]);
  forget("refusal");
}

/** The app's drafts stay, for when it is signed in to again. */
export function dropRefusedAccount() {
  const [{ name }, ...others] = accounts();
  remember("accounts", others);
  remember("refusal", { app: name, page: location.hash });
  go("#/sign-in");
}

/** The app whose key stopped working, and the page that was open. @returns {{ app: string, page: string } | null} */
export function lastRefusal() {
  return recall("refusal");
}

export function signOut() {
  for (const item of Object.keys(sessionStorage)) {
    if (item.startsWith(PREFIX)) sessionStorage.removeItem(item);
  }
  go("#/broadcasts");
}
