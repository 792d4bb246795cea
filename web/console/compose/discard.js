import { go } from "../lib/address.js";
import { ask } from "../lib/dialog.js";
import { button } from "../lib/widgets.js";

/** @import { Draft } from "./draft.js" */

/** @param {Draft} draft */
async function startAgain(draft) {
  const question = { title: "Discard this draft?", text: "What you have written is lost.", verb: "Discard" };
  if (!(await ask({ ...question, danger: true }))) return;
  draft.discard();
  go(location.hash);
}

/** @param {Draft} draft */
export const discardButton = (draft) => button("Discard draft", () => startAgain(draft));
