// The dialogs that change subscriptions.

import { api, userPath } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { Problem } from "../lib/problem.js";
import { joinNames, parseName, parseNames } from "../lib/typed.js";
import { field } from "../lib/widgets.js";

/** @import { Subscription } from "../lib/types.js" */

/** @param {Subscription} subscription */
export function editTopics({ id, topics }) {
  const input = h("input", { value: joinNames(topics), autocomplete: "off" });
  return ask({
    title: "Edit topics",
    text: `Of the subscription ${id}.`,
    verb: "Save",
    content: [field("Topic names", input, "With commas between them.")],
    act() {
      const wanted = parseNames(input.value);
      // As a difference, which keeps what the device has changed meanwhile.
      const body = {
        add_topics: wanted.filter((topic) => !topics.includes(topic)),
        remove_topics: topics.filter((topic) => !wanted.includes(topic)),
      };
      return api("PATCH", `subscriptions/${id}`, { body });
    },
  });
}

/** @param {Subscription} subscription */
export function remove({ id }) {
  return ask({
    title: "Delete this subscription?",
    text: `${id} gets nothing more, unless its device registers again.`,
    verb: "Delete",
    danger: true,
    act: () => api("DELETE", `subscriptions/${id}`),
  });
}

/** @param {string} suggestion @returns {Promise<string>} What was erased, in words; empty if nothing was. */
export async function eraseUser(suggestion) {
  const input = h("input", { value: suggestion, autocomplete: "off" });
  let report = "";
  await ask({
    title: "Erase a user",
    text: "This deletes all of the user's subscriptions, attributes, mutes and history. It cannot be undone.",
    verb: "Erase",
    danger: true,
    content: [field("User id", input)],
    async act() {
      const user = parseName(input.value);
      if (!user) throw new Problem("Name the user to erase.");
      const { deleted, had_record: hadRecord } = await api("DELETE", userPath(user));
      if (deleted === 0 && !hadRecord) throw new Problem(`Nobody has the id “${user}”. Nothing was erased.`);
      const what = counted(deleted, "subscription") + (hadRecord ? " and the attributes" : "");
      report = `Deleted ${what} of the user “${user}”.`;
    },
  });
  return report;
}
