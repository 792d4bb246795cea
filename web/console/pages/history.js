// The broadcasts, newest first.

import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { parseName } from "../lib/typed.js";
import { empty, pageHeader, select, textInput } from "../lib/widgets.js";
import { broadcastTable } from "../parts/broadcast-table.js";
import { Filters } from "../parts/filters.js";
import { PagedList } from "../parts/paged-list.js";
import { tryIt } from "../parts/try-it.js";

/** @import { Broadcast, Page } from "../lib/types.js" */

const REFRESH_MS = 2000;
const KINDS = { campaign: "Campaigns", personal: "Personal sends", all: "All" };
const STATES = ["scheduled", "sending", "paused", "finished", "cancelled"];

/** Without `max`, the year would take six digits. @param {string} name */
const dayInput = (name) => h("input", { name, type: "date", max: "9998-12-31" });

/** The beginning of a day on this browser's calendar. @param {string} date @param {number} daysLater */
function midnight(date, daysLater) {
  const time = new Date(`${date}T00:00`);
  time.setDate(time.getDate() + daysLater);
  return Number.isNaN(time.getTime()) ? "" : time.toISOString();
}

/** @type {Page} */
export function historyPage(visit) {
  const { account, signal } = visit;
  const filters = new Filters({
    Kind: select("kind", KINDS),
    State: select("state", { "": "Any", ...Object.fromEntries(STATES.map((name) => [name, words(name)])) }),
    Category: textInput("category", { type: "search" }),
    "Name or title": textInput("q", { type: "search" }),
    Reference: textInput("reference", { type: "search" }),
    From: dayInput("from"),
    To: dayInput("to"),
  }, signal);

  function query() {
    const { kind, state, category, q, reference, from, to } = filters.values;
    return {
      kind: kind === "all" ? "" : kind,
      state,
      category: category.trim(),
      q: q.trim(),
      reference: parseName(reference),
      since: midnight(from, 0),
      until: midnight(to, 1),
    };
  }

  /** @param {Broadcast[]} items */
  function render(items) {
    if (items.length > 0) return broadcastTable(items);
    const { kind, reference } = filters.values;
    // Most sends with a reference are personal, and the list opens on campaigns.
    const advice = reference && kind === "campaign" && "To look among the personal sends too, choose the kind “All”.";
    if (filters.isNarrowed) return empty("No broadcasts match", advice);
    return empty("No campaigns yet", "Compose one, or look at the personal sends.");
  }

  const list = new PagedList({ path: "broadcasts", limit: 20, filters, query, render, signal });
  list.keepFresh(REFRESH_MS);
  const compose = may("send") && h("a", { class: "button", href: "#/compose" }, "New broadcast");
  const mayTry = may("send") && may("register") && !account.grant?.categories;
  return [
    pageHeader("Broadcasts", `What this ${may("read") ? "app" : "key"} has sent, newest first.`, compose),
    mayTry && tryIt(visit),
    h("section", { class: "card" }, filters.element, list.element),
  ];
}
