import { h } from "../lib/dom.js";
import { audienceText, moment, number, titleOf, words } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { poll } from "../lib/timing.js";
import { empty, field, pageHeader, select, table } from "../lib/widgets.js";
import { outcomeBar } from "../parts/charts.js";
import { PagedList } from "../parts/paged-list.js";
import { stateBadge } from "../parts/state-badge.js";
import { tryIt } from "../parts/try-it.js";

/** @import { Broadcast, Page } from "../lib/types.js" */

const KINDS = { campaign: "Campaigns", personal: "Personal sends", "": "All" };
const STATES = ["scheduled", "sending", "paused", "finished", "cancelled"];
const COLUMNS = ["Broadcast", "State", "Outcomes", "#Success", "#Failed", "#Cancelled", "#Start"];

/** @param {Broadcast} item */
function row(item) {
  const about = [item.retry_of && "Retry", item.name, item.category, audienceText(item.audience)];
  return [
    [
      h("a", { class: "title", href: `#/broadcasts/${item.id}` }, titleOf(item)),
      h("small", { class: "clipped" }, about.filter(Boolean).join(" · ")),
    ],
    stateBadge(item),
    outcomeBar(item.stats),
    number(item.stats.success),
    number(item.stats.failed),
    number(item.stats.cancelled),
    h("time", { class: "muted", datetime: item.send_at }, moment(item.send_at)),
  ];
}

/** The beginning of a day on this browser's calendar. @param {string} date @param {number} daysLater */
function midnight(date, daysLater) {
  const time = new Date(`${date}T00:00`);
  time.setDate(time.getDate() + daysLater);
  return Number.isNaN(time.getTime()) ? "" : time.toISOString();
}

/** @type {Page} */
export function historyPage(visit) {
  const { query, signal } = visit;
  const input = (/** @type {string} */ name, /** @type {string} */ type) =>
    h("input", { name, type, value: query.get(name) ?? "", max: type === "date" && "9998-12-31" });
  const kind = select("kind", KINDS, query.get("kind") ?? "campaign");
  const states = Object.fromEntries(STATES.map((name) => [name, words(name)]));
  const state = select("state", { "": "Any", ...states }, query.get("state"));
  const [category, name] = [input("category", "search"), input("name", "search")];
  const [from, to] = [input("from", "date"), input("to", "date")];
  const controls = [kind, state, category, name, from, to];

  const read = () => ({
    kind: kind.value, state: state.value, category: category.value.trim(), name: name.value.trim(),
    since: midnight(from.value, 0), until: midnight(to.value, 1), limit: 20,
  });
  // The list refreshes itself, and must not follow a name that is half typed.
  let filters = read();

  /** @param {Broadcast[]} items */
  function render(items) {
    if (items.length > 0) return table(COLUMNS, items.map(row));
    if (controls.slice(1).some(({ value }) => value)) return empty("No broadcasts match", "A name must be whole.");
    if (kind.value === "campaign") return empty("No campaigns yet", "Compose one, or look at the personal sends.");
    return empty("No broadcasts yet", "Send this browser a test, or compose the first one.");
  }
  const list = new PagedList("broadcasts", () => filters, render, signal);

  /** @param {Event} event */
  function applyFilters(event) {
    event.preventDefault();
    const typed = controls.filter((one) => one.value || one === kind).map((one) => [one.name, one.value]);
    history.replaceState(null, "", `#/broadcasts?${new URLSearchParams(typed)}`);
    filters = read();
    list.restart();
  }

  poll(signal, 2000, () => list.load());
  const compose = may("send") && h("a", { class: "button", href: "#/compose" }, "New broadcast");
  return [
    pageHeader("Broadcasts", `What this ${may("read") ? "app" : "key"} has sent, newest first.`, compose),
    ...(may("send") && may("register") && !visit.account.grant?.categories ? [tryIt(visit)] : []),
    h("section", { class: "card" },
      h("form", { class: "filters", onsubmit: applyFilters, onchange: applyFilters },
        field("Kind", kind), field("State", state), field("Category", category), field("Name", name),
        field("From", from), field("To", to), h("button", {}, "Filter")),
      list.element),
  ];
}
