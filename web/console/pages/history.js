import { h } from "../lib/dom.js";
import { audienceText, moment, number, titleOf } from "../lib/format.js";
import { poll } from "../lib/timing.js";
import { empty, pageHeader, table } from "../lib/widgets.js";
import { outcomeBar } from "../parts/charts.js";
import { PagedList } from "../parts/paged-list.js";
import { stateBadge } from "../parts/state-badge.js";
import { tryIt } from "../parts/try-it.js";

/** @import { Broadcast, Page } from "../lib/types.js" */

/** @param {Broadcast[]} items */
function render(items) {
  if (items.length === 0) return empty("No broadcasts yet", "Send this browser a test, or compose the first one.");
  const columns = ["Broadcast", "State", "Outcomes", "#Success", "#Failed", "#Cancelled", "#Start"];
  return table(columns, items.map((item) => [
    [
      h("a", { class: "title", href: `#/broadcasts/${item.id}` }, titleOf(item)),
      h("small", { class: "clipped" }, audienceText(item.audience)),
    ],
    stateBadge(item),
    outcomeBar(item.stats),
    number(item.stats.success),
    number(item.stats.failed),
    number(item.stats.cancelled),
    h("time", { class: "muted", datetime: item.send_at }, moment(item.send_at)),
  ]));
}

/** @type {Page} */
export function historyPage(visit) {
  const list = new PagedList("broadcasts", () => ({ limit: 20 }), render, visit.signal);
  poll(visit.signal, 2000, () => list.load());
  const compose = h("a", { class: "button", href: "#/compose" }, "New broadcast");
  return [
    pageHeader("Broadcasts", "What this app has sent, newest first.", compose),
    tryIt(visit),
    h("section", { class: "card" }, list.element),
  ];
}
