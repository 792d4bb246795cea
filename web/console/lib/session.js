// The apps that this tab is signed in to, the current one first. Keys are gone when the tab closes.

/** @import { Account } from "./types.js" */

// Two services behind one host, under different prefixes, must not get each other's keys.
const ITEM = `fanfare ${location.pathname}`;

/** @returns {Account[]} */
export function accounts() {
  return JSON.parse(sessionStorage.getItem(ITEM) ?? "[]");
}

/** @returns {Account | undefined} */
export function currentAccount() {
  return accounts()[0];
}

/** @param {Account} account */
export function useAccount(account) {
  sessionStorage.setItem(ITEM, JSON.stringify([account, ...accounts().filter(({ name }) => name !== account.name)]));
}

/** @param {string} key */
export function forgetKey(key) {
  sessionStorage.setItem(ITEM, JSON.stringify(accounts().filter((account) => account.key !== key)));
}

/** Shows a page afresh, even if it is the present one. @param {string} hash */
export function go(hash) {
  if (location.hash === hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = hash;
}
