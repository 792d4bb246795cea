// What surrounds every page: the navigation and the choice of app.

import { h, icon } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { openSections } from "../lib/rights.js";
import { accounts, go, signOut, useAccount } from "../lib/session.js";
import { button, field, select } from "../lib/widgets.js";

/** @import { Account } from "../lib/types.js" */

export function brand() {
  return h("div", { class: "brand" }, h("img", { src: "icon.svg", alt: "", width: 28, height: 28 }), "Fanfare");
}

/** @param {Account} account @param {string} section @param {Node[]} content */
export function shell(account, section, content) {
  const names = accounts().map(({ name }) => name).sort();
  const chooser = select("app", Object.fromEntries(names.map((name) => [name, name])), account.name);
  chooser.addEventListener("change", () => {
    useAccount(accounts().find(({ name }) => name === chooser.value) ?? account);
    // Without the id or the filters, which belong to the other app.
    go(`#/${section}`);
  });
  const links = openSections().map((name) =>
    h("a", { href: `#/${name}`, "aria-current": name === section && "page" }, icon(name), words(name)));
  return h("div", { class: "shell" },
    h("aside", {},
      brand(),
      field("App", chooser),
      h("nav", { "aria-label": "Pages" }, links),
      h("footer", {},
        account.grant?.id && h("small", { class: "value" }, `Key: ${account.grant.name}`),
        h("a", { href: "#/sign-in" }, "Add an app"),
        button("Sign out", signOut, { class: "link" }),
        h("small", {}, `v${account.version}`))),
    h("main", { class: "stack" }, content));
}
