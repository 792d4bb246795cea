// A broadcast's recipients, each with what the provider said.

import { h } from "../lib/dom.js";
import { CANCELLATIONS, CHANNELS, REASONS, moment, number, reported, words } from "../lib/format.js";
import { badge, card, empty, field, select, table } from "../lib/widgets.js";
import { pageLink } from "./links.js";
import { PagedList } from "./paged-list.js";

/** @import { Delivery } from "../lib/types.js" */

/** @param {Delivery[]} items */
function render(items) {
  if (items.length === 0) return empty("No deliveries match");
  return table(["Subscription", "Destination", "Outcome", "#Attempts", "Provider's answer"], items.map((item) => [
    item.subscription
      ? pageLink("subscriptions", `/${item.subscription}`, h("code", {}, item.subscription))
      : h("code", {}, `recipients[${item.recipient}]`),
          [item.destination, item.variant && h("small", {}, `Variant ${item.variant}`)],
    [
      badge(item.outcome, words(item.reason && item.outcome !== "pending" ? item.reason : item.outcome)),
      item.reason && item.outcome === "pending" && h("small", {}, `Last attempt: ${words(item.reason)}`),
      item.due_at && h("small", {}, `Due ${moment(item.due_at)}`),
      item.at && h("small", {}, moment(item.at)),
        h("small", {}, reported(item)),
    ],
    number(item.attempts),
    h("code", { class: "prose" }, [item.provider_status, item.provider_message].filter(Boolean).join(" ") || "–"),
  ]));
}

/** @param {string} path The broadcast's. @param {AbortSignal} signal */
export function deliveries(path, signal) {
  const named = (/** @type {string[]} */ names) => Object.fromEntries(names.map((name) => [name, words(name)]));
  const outcome = select("outcome", { "": "Any", ...named(["success", "failed", "cancelled", "pending"]) });
  const reason = select("reason", { "": "Any", ...named(Object.keys({ ...REASONS, ...CANCELLATIONS })) });
  const channel = select("channel", { "": "Any", ...CHANNELS });
  const engagement = select("engagement", { "": "Any", received: "Received", clicked: "Clicked", none: "Nothing" });
  const [controls, ifTracked] = [[outcome, reason, channel, engagement], field("Reported", engagement)];
  const query = () => ({ ...Object.fromEntries(controls.map(({ name, value }) => [name, value])), limit: 10 });
  const list = new PagedList(`${path}/deliveries`, query, render, signal);
  const element = card("Deliveries",
    h("div", { class: "filters", onchange: () => list.restart() },
      field("Outcome", outcome), field("Reason", reason), field("Channel", channel), ifTracked),
    list.element);
  return {
    element,
    load: () => list.load(),
    /** @param {boolean} isTracked */
    reveal(isTracked) {
      [element.hidden, ifTracked.hidden] = [false, !isTracked];
    },
    /** @param {string} name */
    showReason(name) {
      engagement.value = "";
      [outcome.value, reason.value, channel.value] = [name in CANCELLATIONS ? "cancelled" : "failed", name, ""];
      list.restart();
      list.element.focus();
    },
  };
}
