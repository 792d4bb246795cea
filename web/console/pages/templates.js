// The stored templates.

import { h } from "../lib/dom.js";
import { titleOf } from "../lib/format.js";
import { empty, pageHeader, table } from "../lib/widgets.js";
import { savedLink } from "../parts/links.js";
import { PagedList } from "../parts/paged-list.js";
import { newLink, rowActions } from "../saved/actions.js";
import { TEMPLATE } from "../saved/template-kind.js";

/** @import { Page, Template } from "../lib/types.js" */

/** @param {Template} template */
function row(template) {
  return [
    savedLink("templates", template.name),
    h("span", { class: "prose" }, titleOf(template)),
    h("span", { class: "value" }, template.category ?? "None"),
    h("span", { class: "value" }, Object.keys(template.locales ?? {}).join(", ") || "–"),
    rowActions(TEMPLATE, template),
  ];
}

/** @param {Template[]} items */
function render(items) {
  if (items.length > 0) return table(["Name", "Title", "Category", "Languages", ""], items.map(row));
  return empty("No templates yet", "With one, a backend sends a name and the values, and the wording lives here.");
}

/** @type {Page} */
export function templatesPage({ signal }) {
  const list = new PagedList({ path: "templates", limit: 50, render, signal });
  list.load();
  return [
    pageHeader("Templates", "Stored messages that a send asks for by name.", newLink(TEMPLATE)),
    h("section", { class: "card" }, list.element),
  ];
}
