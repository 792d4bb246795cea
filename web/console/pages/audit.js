import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { empty, pageHeader, table } from "../lib/widgets.js";
import { pageLink } from "../parts/links.js";
import { PagedList } from "../parts/paged-list.js";

/** @import { Page } from "../lib/types.js" */
/** @typedef {{ at: string, key: string, key_id: string | null, action: string, target: string | null }} Entry */

/** @param {Entry} entry */
function row({ at, key, key_id: id, action, target }) {
  const shown = h("code", { class: "prose" }, target ?? "–");
  return [
    [h("strong", {}, action), h("small", {}, moment(at))],
    [key, h("small", { class: "value" }, id)],
    action.startsWith("broadcast.") ? pageLink("broadcasts", `/${target}`, shown) : shown,
  ];
}

/** @param {Entry[]} items */
function render(items) {
  if (items.length > 0) return table(["Action", "Key", "Target"], items.map(row));
  return empty("Nothing yet", "Campaigns, imports, exports, erasures and changes appear here.");
}

/** @type {Page} */
export function auditPage({ signal }) {
  const list = new PagedList("audit", () => ({ limit: 20 }), render, signal);
  list.load();
  return [
    pageHeader("Audit trail", "Who did what, newest first. Personal sends and registrations are left out."),
    h("section", { class: "card" }, list.element),
  ];
}
