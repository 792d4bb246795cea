// Finding a user, and the attributes that are in use.

import { h } from "../lib/dom.js";
import { may } from "../lib/rights.js";
import { go } from "../lib/session.js";
import { parseName } from "../lib/typed.js";
import { TYPE_NAMES } from "../lib/values.js";
import { card, empty, field, pageHeader, table } from "../lib/widgets.js";
import { PagedList } from "../parts/paged-list.js";
import { userAddress } from "../parts/links.js";

/** @import { Page } from "../lib/types.js" */

/** @param {{ name: string, types: string[] }[]} items */
function render(items) {
  if (items.length === 0) return empty("Nobody has an attribute", "Your backend sets them, or an import does.");
  const rows = items.map(({ name, types }) => [name, types.map((type) => TYPE_NAMES[type]).join(", ")]);
  return table(["Name", "Types"], rows);
}

/** @type {Page} */
export function usersPage({ signal }) {
  const user = h("input", { type: "search", autocomplete: "off", autocapitalize: "off", required: true });
  /** @param {Event} event */
  function find(event) {
    event.preventDefault();
    go(userAddress(parseName(user.value)));
  }
  const list = new PagedList("attributes", () => ({ limit: 50 }), render, signal);
  if (may("send")) list.load();
  return [
    pageHeader("Users", "The people behind the devices, by the ids that your backend gives them."),
    h("form", { class: "card", onsubmit: find },
      h("div", { class: "filters" }, field("User id", user), h("button", { class: "primary" }, "Find"))),
    ...(may("send") ? [card("Attributes in use", list.element)] : []),
  ];
}
