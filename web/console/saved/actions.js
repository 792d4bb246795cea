// What can be done with a stored template or a saved segment, apart from editing it.

import { api, nullIfMissing, pathIn } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { showNotice } from "../lib/notice.js";
import { may } from "../lib/rights.js";
import { rowButton } from "../lib/widgets.js";

/** @import { Attributes } from "../lib/dom.js" */
/** @import { SavedKind } from "./kind.js" */

/** @param {SavedKind} kind @param {string} name */
function askToDelete({ list, noun }, name) {
  return ask({
    title: `Delete ${name}?`,
    text: "A send that names it is then refused. Broadcasts that were accepted with it go on.",
    verb: "Delete",
    danger: true,
    async act() {
      await api("DELETE", pathIn(list, name)).catch(nullIfMissing);
      showNotice(`The ${noun} “${name}” is deleted.`);
    },
  });
}

/**
 * Leads to the composer, if the key may send with it.
 * @param {SavedKind} kind
 * @param {{ name: string }} stored
 * @param {Attributes} [attributes]
 */
export function useLink(kind, stored, attributes) {
  const href = `#/compose?${new URLSearchParams({ [kind.noun]: stored.name })}`;
  return kind.mayUse(stored) && h("a", { class: "button", href, ...attributes }, "Use");
}

/** @param {SavedKind} kind @param {{ name: string }} stored */
export function rowActions(kind, stored) {
  const { name } = stored;
  return [
    useLink(kind, stored, { class: "button small", "aria-label": `Use: ${name}` }),
    may("admin") && rowButton("Delete", name, () => askToDelete(kind, name)),
  ];
}

/** @param {SavedKind} kind */
export function newLink({ list, noun }) {
  return may("admin") && h("a", { class: "button", href: `#/${list}/new` }, `New ${noun}`);
}
