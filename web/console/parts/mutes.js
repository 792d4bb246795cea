// The categories that a user or a subscription is not sent.

import { api } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { may } from "../lib/rights.js";
import { joinNames, parseNames } from "../lib/typed.js";
import { button, card, field } from "../lib/widgets.js";
import { nameChips } from "./chips.js";

/** @param {string} path @param {string[]} muted */
async function edit(path, muted) {
  const [input, closing] = [h("input", { value: joinNames(muted), autocomplete: "off" }), new AbortController()];
  const add = (/** @type {string} */ name) => (input.value = joinNames([...new Set([...parseNames(input.value), name])]));
  await ask({
    title: "Edit mutes",
    text: "A mute holds at once, also for a broadcast that is under way.",
    verb: "Save",
    content: [
      field("Muted categories", input, "With commas between them."),
      ...nameChips("categories", closing.signal, add).element,
    ],
    act() {
      const wanted = parseNames(input.value);
      // As a difference, which keeps what the reader has muted meanwhile.
      const body = {
        add_muted: wanted.filter((name) => !muted.includes(name)),
        remove_muted: muted.filter((name) => !wanted.includes(name)),
      };
      return api("PATCH", path, { body });
    },
  });
  closing.abort();
}

/** @param {string} path Takes a PATCH of mutes. @param {string[]} muted @param {() => void} reload */
export function mutesCard(path, muted, reload) {
  return card("Mutes",
    h("p", { class: muted.length > 0 ? "value" : "muted" }, joinNames(muted) || "None."),
    may("register") &&
      h("div", {}, button("Edit mutes", () => edit(path, muted).then(reload), { "data-key": joinNames(muted) })));
}
