// What surrounds every page: the navigation, the choice of app and the search box.

import { go } from "../lib/address.js";
import { h, icon } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { noticeElement } from "../lib/notice.js";
import { outageElement } from "../lib/outage.js";
import { mayOpen, openSections } from "../lib/rights.js";
import { accounts, signOut, useAccount } from "../lib/session.js";
import { button, field, select } from "../lib/widgets.js";
import { searchBox } from "./search-box.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Account } from "../lib/types.js" */

export function brand() {
  return h("div", { class: "brand" }, h("img", { src: "icon.svg", alt: "", width: 28, height: 28 }), "Fanfare");
}

/** @param {Account} account @param {string} section */
function appChooser(account, section) {
  const names = accounts().map(({ name }) => name).sort();
  const chooser = select("app", Object.fromEntries(names.map((name) => [name, name])), account.name);
  chooser.addEventListener("change", () => {
    useAccount(accounts().find(({ name }) => name === chooser.value) ?? account);
    // The id and the filters are left behind, since they belong to the other app.
    go(`#/${section}`);
  });
  return field("App", chooser);
}

/** @param {Account} account @param {string} section @param {Child[]} content */
export function shell(account, section, content) {
  const links = openSections().map((name) =>
    h("a", { href: `#/${name}`, "aria-current": name === section && "page" }, icon(name), words(name)));
  return h("div", { class: "shell" },
    h("aside", {},
      brand(),
      appChooser(account, section),
      h("nav", { "aria-label": "Pages" }, links),
      h("footer", {},
        account.grant?.id && h("small", { class: "value" }, `Key: ${account.grant.name}`),
        h("a", { href: "#/sign-in" }, "Add an app"),
        button("Sign out", signOut, { class: "link" }),
        h("small", {}, `v${account.version}`))),
    h("div", { class: "content" },
      mayOpen("search") && searchBox(),
      h("main", { class: "stack" }, outageElement, noticeElement, content)));
}
