// The keys that were made at run time, and the secrets of the new ones.

import { api, nullIfMissing } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { counted, moment } from "../lib/format.js";
import { showNotice } from "../lib/notice.js";
import { joinNames } from "../lib/typed.js";
import { badge, button, empty, pageHeader, rowButton, table } from "../lib/widgets.js";
import { askForKey, dismissSecret, secretCards } from "../parts/new-key.js";
import { PagedList } from "../parts/paged-list.js";

/** @import { Account, Grant, Page } from "../lib/types.js" */
/** @typedef {Grant & { id: string, created_at: string, last_used_at: string | null }} Key */

/** @param {Key} key */
function expiryText({ expires_at: expiry }) {
  if (!expiry) return "Never";
  return Date.parse(expiry) > Date.now() ? moment(expiry) : badge("cancelled", "Expired");
}

/** @param {Account} account @param {Key} key */
function revoke(account, { id, name }) {
  const warning = id === account.grant?.id ? "You are signed in with it. " : "";
  return ask({
    title: `Revoke ${name}?`,
    text: `${warning}It stops working within two seconds, on all nodes. Its broadcasts go on.`,
    verb: "Revoke",
    danger: true,
    async act() {
      await api("DELETE", `keys/${id}`).catch(nullIfMissing);
      dismissSecret(account.name, id);
      showNotice(`The key “${name}” is revoked.`);
    },
  });
}

/** @param {Account} account @param {Key} key */
function row(account, key) {
  return [
    [h("strong", { class: "value" }, key.name), h("small", { class: "value" }, key.id)],
    [
      key.scopes.join(", "),
      h("small", { class: "value" }, key.categories && `Only in ${joinNames(key.categories)}`),
      h("small", {}, key.max_recipients ? `At most ${counted(key.max_recipients, "recipient")}` : ""),
    ],
    key.last_used_at ? moment(key.last_used_at) : "Never",
    expiryText(key),
    rowButton("Revoke", key.name, () => revoke(account, key), key.id),
  ];
}

/** @type {Page} */
export function keysPage({ account, signal }) {
  const secrets = secretCards(account.name, signal);

  async function makeKey() {
    if (await askForKey(account.name)) secrets.querySelector("section")?.focus();
  }

  /** @param {Key[]} items */
  function render(items) {
    if (items.length === 0) return empty("No keys yet", "Make one for each service or person.");
    return table(["Key", "Scopes", "Last used", "Expires", ""], items.map((key) => row(account, key)));
  }

  const list = new PagedList({ path: "keys", limit: 50, render, signal });
  list.load();
  return [
    pageHeader("Keys", "The keys in the settings are admins, and are not listed here.", button("New key", makeKey)),
    secrets,
    h("section", { class: "card" }, list.element),
  ];
}
