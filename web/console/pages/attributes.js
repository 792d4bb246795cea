// The attributes: each name, its type and how many have it.

import { Alert } from "../lib/alert.js";
import { api, nullIfMissing, pathIn } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { latestOnly } from "../lib/timing.js";
import { typeName } from "../lib/values.js";
import { button, empty, pageHeader, rowButton, table } from "../lib/widgets.js";
import { declareAttribute, editDeclaration } from "../parts/declaration.js";
import { PagedList } from "../parts/paged-list.js";

/** @import { Attribute, Page } from "../lib/types.js" */
/** @typedef {{ users: number, subscriptions: number }} Holders */

const COLUMNS = ["Name", "Type", "#Users", "#Subscriptions", ""];

/** @param {Attribute} attribute */
function typeCell({ declared, types }) {
  const stored = types.map(typeName).join(", ");
  if (!declared) return [stored, h("small", {}, "Not declared")];
  const differs = types.some((type) => type !== declared);
  return [typeName(declared), h("small", {}, differs ? `Declared; stored as ${stored.toLowerCase()}` : "Declared")];
}

/** @param {Attribute} attribute @param {Holders | undefined} holders */
function row(attribute, holders) {
  const { name, declared } = attribute;
  const label = declared ? "Change type" : "Declare type";
  return [
    h("strong", {}, name),
    typeCell(attribute),
    holders ? number(holders.users) : "Counting…",
    holders ? number(holders.subscriptions) : "Counting…",
    may("admin") && rowButton(label, name, () => editDeclaration(attribute), declared),
  ];
}

/** @type {Page} */
export function attributesPage({ signal }) {
  const alert = new Alert();
  const nextSignal = latestOnly(signal);
  /** @type {Map<string, Holders>} */
  const holdersByName = new Map();

  /** @param {Attribute[]} items */
  const rows = (items) => table(COLUMNS, items.map((item) => row(item, holdersByName.get(item.name))));

  /**
   * A count can read every record, so they are asked for one by one, after the names are shown.
   * @param {Attribute[]} items
   */
  function countHolders(items) {
    const latest = nextSignal();
    alert.persist(latest, async () => {
      for (const { name } of items.filter((item) => !holdersByName.has(item.name))) {
        const holders = await api("GET", pathIn("attributes", name), { signal: latest }).catch(nullIfMissing);
        holdersByName.set(name, holders ?? { users: 0, subscriptions: 0 });
        const shown = list.element.querySelector("table");
        if (shown) fill(shown, [...rows(items).childNodes]);
      }
    });
  }

  /** @param {Attribute[]} items */
  function render(items) {
    countHolders(items);
    if (items.length > 0) return rows(items);
    return empty("Nobody has an attribute", "Your backend sets them, or an import does.");
  }

  /** @type {PagedList<Attribute>} */
  const list = new PagedList({ path: "attributes", limit: 20, render, signal });
  list.load();
  return [
    pageHeader("Attributes", "What is known of users and devices. Segments choose by it, and templates print it.",
      may("admin") && button("Declare an attribute", declareAttribute)),
    alert.element,
    h("section", { class: "card" }, list.element),
  ];
}
