import { poll } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { audienceText, moment, number, titleOf } from "../lib/format.js";
import { badge, empty, pageHeader, table } from "../lib/widgets.js";
import { outcomeBar } from "../parts/charts.js";
import { PagedList } from "../parts/paged-list.js";
import { tryIt } from "../parts/try-it.js";

/** @import { Broadcast, Page } from "../lib/types.js" */

/** @param {Broadcast[]} items */
function render(items) {
  if (items.length === 0) return empty("No broadcasts yet", "Send this browser a test, or compose the first one.");
  return table(["Broadcast", "State", "Outcomes", "#Success", "#Failed", "#Start"], items.map((item) => [
    [
      h("a", { class: "title", href: `#/broadcasts/${item.id}` }, titleOf(item)),
      h("small", { class: "clipped" }, audienceText(item.audience)),
    ],
    badge(item.state),
    outcomeBar(item.stats),
    number(item.stats.success),
    number(item.stats.failed),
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
