// Asks which of a broadcast's failures to send again.

import { go } from "../lib/address.js";
import { api, newIdempotencyKey } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { moment, number, words } from "../lib/format.js";
import { Problem, hasCode } from "../lib/problem.js";
import { parseInstant } from "../lib/typed.js";
import { field } from "../lib/widgets.js";
import { plainly } from "../lib/wording.js";

/** @import { Broadcast } from "../lib/types.js" */

/** These addresses are switched off, so nothing can reach them. */
const DEAD = ["gone", "invalid_address"];

/** @param {Broadcast} broadcast */
const retriable = ({ stats }) => Object.entries(stats.failures).filter(([reason]) => !DEAD.includes(reason));

/** @param {Broadcast} broadcast @param {number} reached How many its earlier retries have reached. */
export function isWorthRetrying(broadcast, reached) {
  const failed = retriable(broadcast).reduce((sum, [, count]) => sum + count, 0);
  return Boolean(broadcast.finished_at) && !broadcast.replaced_by && failed > reached;
}

/** @param {string} reason @param {number} count */
function reasonChoice(reason, count) {
  // Those whose outcome is unknown may have got the message, and were sent it at most once on purpose.
  const isRisky = reason === "unknown";
  const box = h("input", { type: "checkbox", name: "reasons", value: reason, checked: !isRisky });
  const risk = h("small", {}, isRisky && "They may have got it already, and would then get it twice.");
  return h("label", {}, box, h("span", {}, `${words(reason)} (${number(count)})`, risk));
}

/** @param {string} expiry */
function expiryHint(expiry) {
  if (Date.parse(expiry) > Date.now()) return `Empty keeps ${moment(expiry)}.`;
  return `It expired ${moment(expiry)}, so a retry needs a new time.`;
}

/** @param {Broadcast} broadcast @param {number} reached How many its earlier retries have reached. */
export function askToRetry(broadcast, reached) {
  const choices = h("fieldset", { class: "checks upright", "aria-label": "Reasons" },
    retriable(broadcast).map(([reason, count]) => reasonChoice(reason, count)));
  const expiry = h("input", { name: "expires_at", type: "datetime-local", max: "9998-12-31T00:00" });
  const leftOut = reached > 0 ? ` The ${number(reached)} whom an earlier retry has reached are left out.` : "";
  const idempotencyKey = newIdempotencyKey();

  async function act() {
    const reasons = [...choices.querySelectorAll("input")].filter((box) => box.checked).map((box) => box.value);
    if (reasons.length === 0) throw new Problem("Choose at least one reason.", { field: "reasons" });
    const body = { reasons, expires_at: expiry.value ? parseInstant(expiry.value) : undefined };
    const headers = { "idempotency-key": idempotencyKey };
    try {
      const retry = await api("POST", `broadcasts/${broadcast.id}/retry`, { body, headers });
      go(`#/broadcasts/${retry.id}`);
    } catch (error) {
      if (hasCode(error, "broadcast_expired")) throw new Problem(plainly(error), { field: "expires_at" });
      if (hasCode(error, "idempotency_key_reused")) {
        throw new Problem("The try that got no answer did start a retry. Go back to see it.");
      }
      throw error;
    }
  }

  return ask({
    title: "Retry the failed?",
    text: `A new broadcast sends them the same message now.${leftOut}`,
    verb: "Retry",
    irreversible: true,
    content: [choices, broadcast.expires_at && field("Expires at", expiry, expiryHint(broadcast.expires_at))],
    act,
  });
}
