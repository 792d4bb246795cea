// What a user was sent, and why each did or did not arrive.

import { h } from "../lib/dom.js";
import { CANCELLATIONS, CAUSES, REASONS, moment, reported } from "../lib/format.js";
import { badge, card, empty, table } from "../lib/widgets.js";
import { pageLink } from "./links.js";
import { PagedList } from "./paged-list.js";

/** @import { Delivery } from "../lib/types.js" */
/** @typedef {Delivery & { broadcast: string, name: string | null, title: string | null }} UserDelivery */

/** @param {UserDelivery} delivery */
function why({ outcome, reason, waiting }) {
  if (outcome === "success") return "The provider accepted it";
  if (outcome === "no_device") return "The user had no active device in its audience";
  if (outcome === "pending") return CAUSES[waiting ?? ""] ?? "Its turn has not come";
  return { ...REASONS, ...CANCELLATIONS }[reason ?? ""] ?? "The broadcast was cancelled";
}

/** @param {UserDelivery[]} items */
function render(items) {
  if (items.length === 0) return empty("No deliveries here", "A broadcast appears once it has started, if the user is in it.");
  return table(["Broadcast", "Outcome", "Device", "Why"], items.map((item) => [
    [
      pageLink("broadcasts", `/${item.broadcast}`, item.title || "Untitled", { class: "title" }),
      h("small", { class: "clipped" }, item.name),
    ],
    [badge(item.outcome), h("small", {}, item.at ? moment(item.at) : item.due_at && `Due ${moment(item.due_at)}`)],
    item.subscription ? h("a", { href: `#/subscriptions/${item.subscription}` }, item.destination) : "–",
    h("span", { class: "prose" }, why(item), h("small", {}, reported(item)),
      item.outcome !== "success" && h("small", {}, [item.provider_status, item.provider_message].filter(Boolean).join(" "))),
  ]));
}

/** @param {string} path The user's. @param {AbortSignal} signal */
export function userDeliveries(path, signal) {
  const list = new PagedList(`${path}/deliveries`, () => ({ limit: 10 }), render, signal);
  return { element: card("Deliveries", list.element), load: () => list.load() };
}
