import { api, nullIfMissing, pathIn } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { categoryRules } from "../lib/format.js";
import { Problem } from "../lib/problem.js";
import { may } from "../lib/rights.js";
import { button, empty, field, pageHeader, table } from "../lib/widgets.js";
import { PagedList } from "../parts/paged-list.js";

/** @import { Category, Page } from "../lib/types.js" */

/** @param {Category} [known] Without it, one is made. */
function edit(known) {
  /** @type {(name: string, value: string | number | undefined, more?: Record<string, string>) => HTMLInputElement} */
  const input = (name, value, more) => h("input", { name, value, autocomplete: "off", autocapitalize: "off", ...more });
  const name = input("name", "");
  const limit = input("cap.limit", known?.cap?.limit, { inputmode: "numeric", placeholder: "No cap" });
  const per = input("cap.per", known?.cap?.per ?? "24h");
  const from = input("quiet_hours.from", known?.quiet_hours?.from, { type: "time" });
  const until = input("quiet_hours.until", known?.quiet_hours?.until, { type: "time" });

  function read() {
    const most = limit.value.trim();
    if (!/^\d{0,3}$/.test(most)) throw new Problem("", { code: "invalid_cap", field: limit.name });
    return {
      cap: most ? { limit: Number(most), per: per.value.trim() } : null,
      quiet_hours: from.value || until.value ? { from: from.value, until: until.value } : null,
    };
  }
  /** An earlier try whose answer was lost may have made it. */
  let tried = "";
  return ask({
    title: known ? `Edit ${known.name}` : "New category",
    text: "It also holds for broadcasts that are under way.",
    verb: "Save",
    content: [
      !known && field("Name", name),
      h("div", { class: "condition" },
        field("At most", limit, "Broadcasts to one user."), field("Within", per, "Such as 24h or 7d.")),
      h("div", { class: "condition" },
        field("Quiet from", from, "On each reader's clock."), field("Quiet until", until)),
    ],
    async act() {
      const own = known?.name ?? name.value.trim();
      if (!own) throw new Problem("Name the category.", { field: "name" });
      const [path, body] = [pathIn("categories", own), read()];
      if (!known && own !== tried && (await api("GET", path).catch(nullIfMissing))) {
        throw new Problem("This name is taken. Edit that one.", { field: "name" });
      }
      tried = own;
      await api("PUT", path, { body });
    },
  });
}

/** @param {Category} category */
function remove({ name }) {
  return ask({
    title: `Delete ${name}?`,
    text: "A send that names it is then refused. Those who have muted it keep that, in case it is made again.",
    verb: "Delete",
    danger: true,
    act: () => api("DELETE", pathIn("categories", name)).catch(nullIfMissing),
  });
}

/** @type {Page} */
export function categoriesPage({ signal }) {
  /** @param {Category} item */
  function row(item) {
    const action = (/** @type {string} */ label, /** @type {typeof remove} */ act) =>
      button(label, () => act(item).then(() => list.load()), {
        class: "small", "aria-label": `${label}: ${item.name}`, "data-key": JSON.stringify(item),
      });
    return [
      h("a", { href: `#/broadcasts?${new URLSearchParams({ kind: "", category: item.name })}` }, item.name),
      ...categoryRules(item).map((rule) => rule ?? "None"),
      may("admin") && [action("Edit", edit), action("Delete", remove)],
    ];
  }
  /** @param {Category[]} items */
  function render(items) {
    if (items.length > 0) return table(["Name", "Cap", "Quiet hours", ""], items.map(row));
    return empty("No categories yet", "Make one for each kind of message that a reader may want less of.");
  }
  /** @type {PagedList<Category>} */
  const list = new PagedList("categories", () => ({ limit: 50 }), render, signal);
  list.load();
  return [
    pageHeader("Categories", "Kinds of message that readers can mute, with their caps and quiet hours.",
      may("admin") && button("New category", () => edit().then(() => list.load()))),
    h("section", { class: "card" }, list.element),
  ];
}
