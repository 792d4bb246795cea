// Who did what, newest first.

import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { empty, pageHeader, select, table, textInput } from "../lib/widgets.js";
import { Filters } from "../parts/filters.js";
import { broadcastLink } from "../parts/links.js";
import { PagedList } from "../parts/paged-list.js";

/** @import { Page } from "../lib/types.js" */

/**
 * @typedef {object} Entry
 * @property {string} at
 * @property {string} key The name of the key that acted.
 * @property {string | null} key_id
 * @property {string} action
 * @property {string | null} target
 * @property {string | null} target_name
 */

/** @type {Record<string, string>} */
const ACTIONS = {
  "broadcast.send": "Sent a broadcast",
  "broadcast.replace": "Replaced a broadcast",
  "broadcast.retry": "Retried a broadcast",
  "broadcast.pause": "Paused a broadcast",
  "broadcast.resume": "Resumed a broadcast",
  "broadcast.pace": "Changed a broadcast's rate",
  "broadcast.cancel": "Cancelled a broadcast",
  "deliveries.export": "Exported deliveries",
  "template.put": "Saved a template",
  "template.delete": "Deleted a template",
  "segment.put": "Saved a segment",
  "segment.delete": "Deleted a segment",
  "subscriptions.import": "Imported subscriptions",
  "subscriptions.export": "Exported subscriptions",
  "subscription.delete": "Deleted a subscription",
  "users.import": "Imported users",
  "users.export": "Exported users",
  "user.erase": "Erased a user",
  "attribute.declare": "Declared a type",
  "attribute.undeclare": "Took a type back",
  "key.create": "Made a key",
  "key.revoke": "Revoked a key",
  "category.put": "Saved a category",
  "category.delete": "Deleted a category",
  "destination.pace": "Changed a destination's rate",
  "destination.hold": "Held a destination",
  "destination.release": "Released a destination",
};

const MOST_KEYS = 1000;

/** @param {Entry} entry */
function targetCell({ action, target, target_name: name }) {
  if (!target) return "–";
  if (name) return h("span", { class: "prose" }, name, h("small", {}, target));
  const shown = h("code", { class: "prose" }, target);
  const isBroadcast = action.startsWith("broadcast.") || action === "deliveries.export";
  return isBroadcast ? broadcastLink(target, shown) : shown;
}

/** @param {Entry} entry */
function row(entry) {
  return [
    [h("strong", {}, ACTIONS[entry.action] ?? entry.action), h("small", {}, moment(entry.at))],
    h("span", { class: "prose" }, entry.key, h("small", {}, entry.key_id)),
    targetCell(entry),
  ];
}

/** Suggests the present keys' names. A revoked key's can still be typed. @param {AbortSignal} signal */
function keyNames(signal) {
  const suggestions = h("datalist", { id: "key-names" });
  // The alert is not on the page, since the filter works without suggestions.
  new Alert().persist(signal, async () => {
    /** @type {{ items: { name: string }[] }} */
    const { items } = await api("GET", "keys", { query: { limit: MOST_KEYS }, signal });
    const names = new Set(["settings", ...items.map(({ name }) => name)]);
    fill(suggestions, [...names].map((value) => h("option", { value })));
  });
  return suggestions;
}

/** @param {string} name */
const timeInput = (name) => h("input", { name, type: "datetime-local", max: "9998-12-31T00:00" });

/** @param {string} time On this browser's clock, or empty. */
const instant = (time) => time && new Date(time).toJSON();

/** @type {Page} */
export function auditPage({ signal }) {
  const suggestions = keyNames(signal);
  const filters = new Filters({
    Key: textInput("key", { type: "search", list: suggestions.id, placeholder: "Name or id" }),
    Action: select("action", { "": "Any", ...ACTIONS }),
    From: timeInput("since"),
    Before: timeInput("until"),
  }, signal);

  function query() {
    const { key, action, since, until } = filters.values;
    return { key: key.trim(), action, since: instant(since), until: instant(until) };
  }

  /** @param {Entry[]} items */
  function render(items) {
    if (items.length > 0) return table(["Action", "Key", "Target"], items.map(row));
    if (filters.isNarrowed) return empty("No entries match", "A key's name must be whole.");
    return empty("Nothing yet", "Campaigns, imports, exports, erasures and changes appear here.");
  }

  const list = new PagedList({ path: "audit", limit: 20, filters, query, render, signal });
  list.load();
  return [
    pageHeader("Audit trail", "Who did what, newest first. Personal sends and registrations are left out."),
    h("section", { class: "card" }, filters.element, suggestions, list.element),
  ];
}
