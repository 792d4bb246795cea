// The dialogs that erase a user, and the word on what went.

import { api, userPath } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { counted } from "../lib/format.js";
import { showNotice } from "../lib/notice.js";
import { Problem, mayHaveArrived } from "../lib/problem.js";
import { parseName } from "../lib/typed.js";
import { field, textInput } from "../lib/widgets.js";

const QUESTION = {
  text: "This deletes all of the user's subscriptions, attributes, mutes and history. It cannot be undone.",
  verb: "Erase",
  danger: true,
};

/** @param {{ deleted: number, had_record?: boolean, had_history?: boolean }} erasure */
function whatWent(erasure) {
  const parts = [];
  if (erasure.deleted > 0) parts.push(counted(erasure.deleted, "subscription"));
  if (erasure.had_record) parts.push("the attributes", "the mutes");
  if (erasure.had_history) parts.push("the history");
  return new Intl.ListFormat("en-GB").format(parts);
}

/** @param {string} user @param {Set<string>} unanswered The users whom a try without an answer may have erased. */
async function erase(user, unanswered) {
  const erasure = await api("DELETE", userPath(user)).catch((error) => {
    if (mayHaveArrived(error)) unanswered.add(user);
    throw error;
  });
  const went = whatWent(erasure);
  if (went) {
    showNotice(`Erased ${went} of the user “${user}”.`);
  } else if (unanswered.has(user)) {
    showNotice(`Nothing is left of the user “${user}”.`);
  } else {
    throw new Problem(`Nobody has the id “${user}”. Nothing was erased.`, { field: "user" });
  }
}

/** @param {string} user */
export function eraseUser(user) {
  const unanswered = new Set();
  return ask({ ...QUESTION, title: `Erase the user “${user}”?`, act: () => erase(user, unanswered) });
}

/** Asks whom to erase. @param {string} suggestion */
export function eraseAnyUser(suggestion) {
  const input = textInput("user", { value: suggestion, autofocus: true });
  const unanswered = new Set();
  return ask({
    ...QUESTION,
    title: "Erase a user",
    content: [field("User id", input)],
    async act() {
      const user = parseName(input.value);
      if (!user) throw new Problem("Name the user to erase.", { field: "user" });
      await erase(user, unanswered);
    },
  });
}
