// What a user was sent, and why each did or did not arrive.

import { h } from "../lib/dom.js";
import { CANCELLATIONS, CAUSES, REASONS, dotted, moment, providerAnswer, reported } from "../lib/format.js";
import { badge, card, empty, table } from "../lib/widgets.js";
import { broadcastLink, subscriptionLink } from "./links.js";
import { PagedList } from "./paged-list.js";

/** @import { Delivery } from "../lib/types.js" */

/**
 * @typedef {Record<"name" | "title" | "body" | "category", string | null>} BroadcastSummary
 * @typedef {Delivery & BroadcastSummary & { broadcast: string }} UserDelivery
 */

const REFRESH_MS = 10_000;

/** @param {UserDelivery} delivery */
function why({ outcome, reason, waiting, category }) {
  if (outcome === "success") return "The provider accepted it";
  if (outcome === "no_device") return "The user had no active device in its audience";
  if (outcome === "pending") return CAUSES[waiting ?? ""] ?? "Its turn has not come";
  if (reason === "muted") return `The category “${category}” is muted`;
  if (reason === "capped") return `The cap of the category “${category}” was reached`;
  return REASONS[reason ?? ""] ?? CANCELLATIONS[reason ?? ""] ?? "The broadcast was cancelled";
}

/** A message without any words is told from the others by its id. @param {UserDelivery} delivery */
function broadcastCell({ broadcast, title, body, name, category }) {
  const text = title || body;
  return [
    broadcastLink(broadcast, text || "Data message", { class: "title" }),
    h("small", { class: "value" }, dotted([name, category, !text && !name && broadcast])),
  ];
}

/** @param {UserDelivery} delivery */
function timeText({ at, due_at: due, waiting }) {
  if (at) return moment(at);
  // A time that has passed says nothing about a delivery that waits for something else.
  const isOverdue = waiting && due && Date.parse(due) < Date.now();
  return due && !isOverdue && `Due ${moment(due)}`;
}

/** @param {UserDelivery} delivery */
function row(delivery) {
  const { outcome, subscription, destination } = delivery;
  return [
    broadcastCell(delivery),
    [badge(outcome), h("small", {}, timeText(delivery))],
    subscription ? [subscriptionLink(subscription), h("small", { class: "value" }, destination)] : "–",
    h("span", { class: "prose" },
      why(delivery),
      h("small", {}, reported(delivery)),
      h("small", {}, outcome !== "success" && providerAnswer(delivery))),
  ];
}

/** @param {UserDelivery[]} items */
function render(items) {
  if (items.length > 0) return table(["Broadcast", "Outcome", "Device", "Why"], items.map(row));
  return empty("No deliveries", "A broadcast appears once it has started, if the user is in it.");
}

/** @param {string} path The user's. @param {AbortSignal} signal */
export function userDeliveries(path, signal) {
  const list = new PagedList({ path: `${path}/deliveries`, limit: 10, render, signal });
  list.keepFresh(REFRESH_MS);
  return card("Deliveries", list.element);
}
