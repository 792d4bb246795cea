// The subscriptions, oldest first.

import { h } from "../lib/dom.js";
import { CHANNELS, STATUSES } from "../lib/format.js";
import { joinNames, parseName } from "../lib/typed.js";
import { button, empty, pageHeader, select, textInput } from "../lib/widgets.js";
import { nameChips } from "../parts/chips.js";
import { eraseAnyUser } from "../parts/erasure.js";
import { Filters } from "../parts/filters.js";
import { PagedList } from "../parts/paged-list.js";
import { subscriptionTable } from "../parts/subscription-table.js";

/** @import { Page, Subscription } from "../lib/types.js" */

/** @type {Page} */
export function subscriptionsPage({ signal }) {
  const filters = new Filters({
    Topic: textInput("topic", { type: "search" }),
    User: textInput("user", { type: "search" }),
    Channel: select("channel", { "": "Any", ...CHANNELS }),
    Status: select("status", { "": "Any", ...STATUSES }),
    "Token or endpoint": textInput("address", { type: "search" }),
  }, signal);

  function query() {
    const { topic, user, channel, status, address } = filters.values;
    return { topic: parseName(topic), user: parseName(user), channel, status, address: address.trim() };
  }

  /** @param {Subscription[]} items */
  function render(items) {
    if (items.length > 0) return subscriptionTable(items);
    if (filters.isNarrowed) return empty("No subscriptions match");
    return empty("No subscriptions here", "Devices register through the API, the browser kit or an import.");
  }

  const list = new PagedList({ path: "subscriptions", limit: 20, filters, query, render, signal });
  list.load();
  const chips = nameChips("topics", signal, (name) => filters.replace({ ...filters.values, topic: joinNames([name]) }));
  return [
    pageHeader("Subscriptions", "Devices and browsers, oldest first. Only active ones are sent to.",
      button("Erase a user", () => eraseAnyUser(filters.values.user), { class: "danger" })),
    h("section", { class: "card" }, filters.element, chips, list.element),
  ];
}
