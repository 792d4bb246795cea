// The categories, with their caps and quiet hours.

import { Alert } from "../lib/alert.js";
import { h } from "../lib/dom.js";
import { dataChanged } from "../lib/events.js";
import { categoryRules, dotted } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { button, empty, pageHeader, rowButton, table } from "../lib/widgets.js";
import { deleteCategory, editCategory, makeCategory } from "../parts/category-dialogs.js";
import { PagedList } from "../parts/paged-list.js";

/** @import { Category, Page } from "../lib/types.js" */

/** @type {Page} */
export function categoriesPage({ signal }) {
  const alert = new Alert();
  dataChanged.listen(signal, () => alert.clear());
  let isOpening = false;
  /** @type {Category[]} */
  let listed = [];

  /**
   * The dialog opens only once the category is read, and a second press meanwhile must not open another.
   * @param {string} name
   */
  async function edit(name) {
    if (isOpening) return;
    isOpening = true;
    await alert.attempt(() => editCategory(name, listed, signal));
    isOpening = false;
    if (alert.isShown) list.load();
  }

  /** @param {Category} category */
  function row(category) {
    const { name, title, description, parent } = category;
    const { cap, quietHours } = categoryRules(category);
    return [
      [
        h("a", { href: `#/broadcasts?${new URLSearchParams({ kind: "all", category: name })}` }, name),
        h("small", {}, dotted([title, description])),
      ],
      h("span", { class: "value" }, parent ?? "None"),
      cap ?? "None",
      quietHours ?? "None",
      may("admin") && [
        rowButton("Edit", name, () => edit(name)),
        rowButton("Delete", name, () => deleteCategory(name)),
      ],
    ];
  }

  /** @param {Category[]} items */
  function render(items) {
    listed = items;
    if (items.length > 0) return table(["Name", "Parent", "Cap", "Quiet hours", ""], items.map(row));
    return empty("No categories yet", "Make one for each kind of message that a reader may want less of.");
  }

  /** @type {PagedList<Category>} */
  const list = new PagedList({ path: "categories", limit: 50, render, signal });
  list.load();
  return [
    pageHeader("Categories", "Kinds of message that readers can mute, with their caps and quiet hours.",
      may("admin") && button("New category", () => makeCategory(listed))),
    alert.element,
    h("section", { class: "card" }, list.element),
  ];
}
