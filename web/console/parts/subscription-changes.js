// The dialogs that change a subscription.

import { api, nullIfMissing } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { showNotice } from "../lib/notice.js";
import { changedNames, joinNames, parseNames } from "../lib/typed.js";
import { field, textInput } from "../lib/widgets.js";

/** @import { Subscription } from "../lib/types.js" */

/** @param {Subscription} subscription */
export function editTopics({ id, topics }) {
  const input = textInput("topics", { value: joinNames(topics) });
  return ask({
    title: "Edit topics",
    text: `Of the subscription ${id}.`,
    verb: "Save",
    content: [field("Topic names", input, "With commas between them.")],
    async act() {
      // Only the difference is sent, which keeps what the device has changed meanwhile.
      const { added, removed } = changedNames(topics, parseNames(input.value));
      if (added.length === 0 && removed.length === 0) return;
      await api("PATCH", `subscriptions/${id}`, { body: { add_topics: added, remove_topics: removed } });
    },
  });
}

/** @param {Subscription} subscription */
export function deleteSubscription({ id }) {
  return ask({
    title: "Delete this subscription?",
    text: `${id} gets nothing more, unless its device registers again.`,
    verb: "Delete",
    danger: true,
    async act() {
      await api("DELETE", `subscriptions/${id}`).catch(nullIfMissing);
      showNotice("The subscription is deleted.");
    },
  });
}
