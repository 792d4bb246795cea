// A broadcast's recipients, each with what the provider said.

import { h } from "../lib/dom.js";
import {
  CANCELLATIONS, CAUSES, CHANNELS, REASONS, moment, number, providerAnswer, reported, words,
} from "../lib/format.js";
import { badge, card, empty, select, table } from "../lib/widgets.js";
import { exportForm } from "./export-form.js";
import { Filters } from "./filters.js";
import { subscriptionLink, userLink } from "./links.js";
import { PagedList } from "./paged-list.js";

/** @import { Broadcast, Delivery } from "../lib/types.js" */

const COLUMNS = ["Subscription", "Destination", "Outcome", "#Attempts", "Provider's answer"];
const REPORTS = { "": "Any", received: "Received", clicked: "Clicked", none: "Nothing" };

/** @param {Delivery} delivery */
function outcomeCell(delivery) {
  const { outcome, reason, waiting, due_at: due, at } = delivery;
  if (outcome !== "pending") {
    return [
      badge(outcome, words(reason ?? outcome)),
      h("small", {}, at && moment(at)),
      h("small", {}, reported(delivery)),
    ];
  }
  return [
    badge(outcome),
    h("small", {}, waiting && CAUSES[waiting]),
    h("small", {}, reason && `Last attempt: ${words(reason)}`),
    h("small", {}, due && `Due ${moment(due)}`),
  ];
}

/** @param {Delivery} delivery */
function row(delivery) {
  const { subscription, recipient = 0, user, destination, variant } = delivery;
  return [
    [
      subscription ? subscriptionLink(subscription) : `Address ${number(recipient + 1)} of the request`,
      user ? h("small", { class: "value" }, "User ", userLink(user)) : null,
    ],
    [destination, h("small", {}, variant && `Variant ${variant}`)],
    outcomeCell(delivery),
    number(delivery.attempts),
    h("code", { class: "prose" }, providerAnswer(delivery) || "–"),
  ];
}

/** @param {Delivery[]} items */
function render(items) {
  return items.length > 0 ? table(COLUMNS, items.map(row)) : empty("No deliveries match");
}

/** @param {string} name @param {string[]} values */
function menuOf(name, values) {
  return select(name, { "": "Any", ...Object.fromEntries(values.map((value) => [value, words(value)])) });
}

/** @param {Broadcast} broadcast @param {AbortSignal} signal */
export function deliveries({ id, track: isTracked }, signal) {
  const path = `broadcasts/${id}/deliveries`;
  const filters = new Filters({
    Outcome: menuOf("outcome", ["success", "failed", "cancelled", "pending"]),
    Reason: menuOf("reason", [...Object.keys(REASONS), ...Object.keys(CANCELLATIONS)]),
    Channel: select("channel", { "": "Any", ...CHANNELS }),
    ...(isTracked && { Reported: select("engagement", REPORTS) }),
  }, signal);
  const list = new PagedList({ path, limit: 10, filters, render, signal });
  const form = exportForm({
    owner: id,
    subject: "deliveries",
    path: `${path}/export`,
    query: (format) => ({ ...filters.values, format }),
  });
  const exporting = h("details", {},
    h("summary", {}, "Export", h("small", {}, "All pages, with these filters")),
    h("div", { class: "stack tight" }, form));
  return {
    element: card("Deliveries", filters.element, list.element, exporting),
    load: () => list.load(),
    /** @param {string} reason */
    showReason(reason) {
      filters.replace({ outcome: reason in CANCELLATIONS ? "cancelled" : "failed", reason });
      list.element.focus();
    },
  };
}
