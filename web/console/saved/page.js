// The page of one stored template or saved segment: a form for an admin, and a view for any other key.

import { discardButton } from "../compose/discard.js";
import { Draft } from "../compose/draft.js";
import { Alert } from "../lib/alert.js";
import { pathIn } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { Problem } from "../lib/problem.js";
import { may } from "../lib/rights.js";
import { readVersion } from "../lib/versions.js";
import { empty, pageHeader } from "../lib/widgets.js";
import { useLink } from "./actions.js";
import { editorForm, startEdit } from "./editor.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Visit } from "../lib/types.js" */
/** @import { SavedKind } from "./kind.js" */

const UNSAVED = "This has changes of yours that are not saved. Discard the draft to see what is stored.";

/** @param {SavedKind} kind @param {Visit} visit @param {string} name @param {(version: any) => Child[]} render */
function whenRead({ list, noun }, { signal }, name, render) {
  const alert = new Alert();
  const content = h("div", { class: "stack" }, empty("Loading…"));
  alert.persist(signal, async () => {
    const version = await readVersion(pathIn(list, name), signal);
    fill(content);
    if (!version) throw new Problem(`This app has no such ${noun}. Somebody may have deleted it.`);
    fill(content, render(version));
  });
  return [alert.element, content];
}

/**
 * @param {SavedKind} kind
 * @param {Visit} visit
 * @param {(stored: any) => Child[]} view What a key that may not edit it is shown.
 * @returns {Child[]}
 */
export function savedPage(kind, visit, view) {
  const name = visit.query.get("name") ?? "";
  const title = name ? `${words(kind.noun)} ${name}` : `New ${kind.noun}`;
  const back = h("a", { href: `#/${kind.list}` }, `All ${kind.list}`);
  if (!may("admin")) {
    if (!name) return [pageHeader("Not for this key", [`Only an admin key can make a ${kind.noun}. `, back])];
    const actions = h("div", { class: "actions" });
    const content = whenRead(kind, visit, name, ({ value }) => {
      fill(actions, useLink(kind, value));
      return view(value);
    });
    return [pageHeader(title, back, actions), ...content];
  }

  const draft = new Draft(visit.account.name, `${kind.noun} ${name}`);
  const header = pageHeader(title, back, discardButton(draft));
  if (!name) {
    if (draft.isEmpty) kind.copy(draft, null);
    return [header, editorForm(kind, visit, draft, name)];
  }
  if (draft.basis) return [header, h("p", { class: "remark" }, UNSAVED), editorForm(kind, visit, draft, name)];
  const content = whenRead(kind, visit, name, (version) => {
    startEdit(kind, draft, version);
    return [editorForm(kind, visit, draft, name)];
  });
  return [header, ...content];
}
