import { api, nullIfMissing } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { Problem } from "../lib/problem.js";
import { joinNames, parseNames } from "../lib/typed.js";
import { badge, button, card, empty, field, pageHeader, table } from "../lib/widgets.js";
import { PagedList } from "../parts/paged-list.js";

/** @import { Grant, Page } from "../lib/types.js" */
/** @typedef {Grant & { id: string, created_at: string, last_used_at: string | null }} Key */

const SCOPES = {
  send: "Send, and read and steer its own broadcasts",
  read: "Read all broadcasts and destinations",
  register: "Register devices, and change users",
  subscribers: "Read, import, export and erase devices and users",
  admin: "Everything",
};

/** @param {(made: Key & { key: string }) => void} show */
function create(show) {
  const [name, categories] = ["name", "categories"].map((name) =>
    h("input", { name, autocomplete: "off", autocapitalize: "off" }));
  const expiry = h("input", { name: "expires_at", type: "datetime-local", max: "9998-12-31T00:00" });
  const boxes = Object.keys(SCOPES).map((value) => h("input", { type: "checkbox", name: "scopes", value }));
  const choices = Object.entries(SCOPES).map(([scope, text], at) =>
    h("label", {}, boxes[at], h("span", {}, h("strong", {}, scope), " ", h("small", {}, text))));
  return ask({
    title: "New key",
    text: "Give it no more than its holder needs. It cannot be changed afterwards.",
    verb: "Make key",
    content: [
      field("Name", name),
      h("fieldset", { class: "checks upright", "aria-label": "Scopes" }, choices),
      field("Only in categories", categories, "Separated by commas. Empty means any message."),
      field("Expires", expiry, "Empty means never."),
    ],
    async act() {
      const [scopes, limit] = [boxes.filter((box) => box.checked).map((box) => box.value), parseNames(categories.value)];
      if (!name.value.trim()) throw new Problem("Name the key.", { field: "name" });
      if (scopes.length === 0) throw new Problem("Choose at least one scope.", { field: "scopes" });
      const body = {
        name: name.value.trim(),
        scopes,
        categories: limit.length > 0 ? limit : null,
        expires_at: expiry.value ? new Date(expiry.value).toISOString() : null,
      };
      show(await api("POST", "keys", { body }));
    },
  });
}

/** @param {Key} key */
function expiryText({ expires_at: expiry }) {
  if (!expiry) return "Never";
  return Date.parse(expiry) > Date.now() ? moment(expiry) : badge("cancelled", "Expired");
}

/** @type {Page} */
export function keysPage({ account, signal }) {
  const made = h("div", { role: "status" });

  /** @param {Key & { key: string }} created */
  function showOnce({ name, key }) {
    const secret = h("code", { class: "secret" }, key);
    fill(made, card(`The key “${name}”`, h("p", {}, "Copy it now. It is not shown again."), secret));
  }

  /** @param {Key} key */
  async function revoke({ id, name }) {
    const warning = id === account.grant?.id ? "You are signed in with it. " : "";
    const isDone = await ask({
      title: `Revoke ${name}?`,
      text: `${warning}It stops working within two seconds, on all nodes. Its broadcasts go on.`,
      verb: "Revoke",
      danger: true,
      act: () => api("DELETE", `keys/${id}`).catch(nullIfMissing),
    });
    if (isDone) fill(made);
    list.load();
  }

  /** @param {Key} key */
  const row = (key) => [
    [h("strong", {}, key.name), h("small", { class: "value" }, key.id)],
    [key.scopes.join(", "), h("small", {}, key.categories && `Only in ${joinNames(key.categories)}`)],
    key.last_used_at ? moment(key.last_used_at) : "Never",
    expiryText(key),
    button("Revoke", () => revoke(key), { class: "small", "aria-label": `Revoke: ${key.name}`, "data-key": key.id }),
  ];

  /** @param {Key[]} items */
  function render(items) {
    if (items.length > 0) return table(["Key", "Scopes", "Last used", "Expires", ""], items.map(row));
    return empty("No keys yet", "Make one for each service or person.");
  }

  /** @type {PagedList<Key>} */
  const list = new PagedList("keys", () => ({ limit: 50 }), render, signal);
  list.load();
  return [
    pageHeader("Keys", "The keys in the settings are admins, and are not listed here.",
      button("New key", () => create(showOnce).then(() => list.load()))),
    made,
    h("section", { class: "card" }, list.element),
  ];
}
