// Finds a user by their id.

import { go } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { parseName } from "../lib/typed.js";
import { field, pageHeader, textInput } from "../lib/widgets.js";

/** @import { Page } from "../lib/types.js" */

/** @type {Page} */
export function usersPage() {
  const user = textInput("user", { type: "search", required: true });

  /** @param {Event} event */
  function find(event) {
    event.preventDefault();
    go("#/users", { user: parseName(user.value) });
  }

  return [
    pageHeader("Users", "The people behind the devices, by the ids that your backend gives them."),
    h("form", { class: "card", onsubmit: find },
      h("div", { class: "filters" }, field("User id", user), h("button", { class: "primary" }, "Find"))),
  ];
}
