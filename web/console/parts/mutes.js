// The categories that a user or a subscription is not sent.

import { api } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { may } from "../lib/rights.js";
import { changedNames, joinNames, parseNames, withName } from "../lib/typed.js";
import { button, card, field, textInput } from "../lib/widgets.js";
import { nameChips } from "./chips.js";

/** @param {string} path @param {string[]} muted */
async function edit(path, muted) {
  const input = textInput("muted", { value: joinNames(muted) });
  const open = new AbortController();
  const chips = nameChips("categories", open.signal, (name) => {
    input.value = withName(input.value, name);
  });
  await ask({
    title: "Edit mutes",
    text: "A mute holds at once, also for a broadcast that is under way.",
    verb: "Save",
    content: [field("Muted categories", input, "With commas between them."), ...chips],
    async act() {
      // Only the difference is sent, which keeps what the reader has muted meanwhile.
      const { added, removed } = changedNames(muted, parseNames(input.value));
      // Even an empty change would make a record for a user who has none.
      if (added.length === 0 && removed.length === 0) return;
      await api("PATCH", path, { body: { add_muted: added, remove_muted: removed } });
    },
  });
  open.abort();
}

/** @param {string} path Takes a PATCH of mutes. @param {string[]} muted */
export function mutesCard(path, muted) {
  const names = joinNames(muted);
  return card("Mutes",
    h("p", { class: names ? "value" : "muted" }, names || "None."),
    may("register") && h("div", {}, button("Edit mutes", () => edit(path, muted), { "data-key": names })));
}
