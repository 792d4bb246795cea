// Asks which of a broadcast's failures to send again.

import { api } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { number, words } from "../lib/format.js";
import { Problem } from "../lib/problem.js";
import { go } from "../lib/session.js";

/** @import { Broadcast } from "../lib/types.js" */

const DEAD = ["gone", "invalid_address"];

/** @param {Broadcast} broadcast */
export const retriable = ({ stats }) => Object.entries(stats.failures).filter(([reason]) => !DEAD.includes(reason));

/** @param {Broadcast} broadcast */
export function askToRetry(broadcast) {
  const choices = retriable(broadcast).map(([reason, count]) => ({
    reason,
    label: `${words(reason)} (${number(count)})`,
    // These may have got it, and were sent at most once on purpose.
    box: h("input", { type: "checkbox", checked: reason !== "unknown" }),
  }));
  return ask({
    title: "Retry the failed?",
    text: "A new broadcast sends them the same message now. Whom an earlier retry has reached is left out.",
    verb: "Retry",
    content: [h("fieldset", { class: "checks", "aria-label": "Reasons" },
      choices.map(({ box, label }) => h("label", {}, box, label)))],
    async act() {
      const reasons = choices.filter(({ box }) => box.checked).map(({ reason }) => reason);
      if (reasons.length === 0) throw new Problem("Choose at least one reason.");
      const retry = await api("POST", `broadcasts/${broadcast.id}/retry`, { body: { reasons } });
      go(`#/broadcasts/${retry.id}`);
    },
  });
}
