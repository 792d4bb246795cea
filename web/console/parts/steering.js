// The buttons that pause, resume, slow down, cancel, correct, retry and follow up a broadcast.

import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { dataChanged } from "../lib/events.js";
import { rememberFocus } from "../lib/focus.js";
import { maySteer } from "../lib/rights.js";
import { pause } from "../lib/timing.js";
import { parseRate } from "../lib/typed.js";
import { button, field, oneAtATime, textInput } from "../lib/widgets.js";
import { followUpLinks } from "./follow-ups.js";
import { askToRetry, isWorthRetrying } from "./retry.js";

/** @import { Broadcast } from "../lib/types.js" */
/** @import { Retries } from "./family.js" */

/** A press that comes this soon after the button changed its meaning was meant for the old one. */
const SETTLE_MS = 500;

/** @param {string} path */
function askToCancel(path) {
  return ask({
    title: "Cancel this broadcast?",
    text: "Whoever has not been sent to yet will not be. It cannot be resumed.",
    verb: "Cancel broadcast",
    danger: true,
    act: () => api("POST", `${path}/cancel`),
  });
}

/** @param {string} path @param {number | null} rate */
function askForRate(path, rate) {
  const input = textInput("rate", { inputmode: "decimal", value: rate ?? "", placeholder: "No limit" });
  return ask({
    title: "Change the rate",
    text: "It holds for this broadcast, over all destinations and nodes.",
    verb: "Set rate",
    content: [field("Messages a second", input, "Empty means no limit.")],
    act: () => api("PATCH", path, { body: { rate: parseRate(input.value) } }),
  });
}

/** @param {string} path The broadcast's. @param {Retries} retries */
export function steering(path, retries) {
  const alert = new Alert();
  const element = h("div", { class: "actions" });
  /** @type {Broadcast} */
  let shown;

  async function togglePause() {
    const action = shown.state === "paused" ? "resume" : "pause";
    await alert.attempt(() => api("POST", `${path}/${action}`));
    dataChanged.announce();
    await pause(SETTLE_MS);
  }

  const toggle = h("button", { type: "button" });
  toggle.addEventListener("click", oneAtATime(toggle, togglePause));
  const whileRunning = [
    toggle,
    button("Change rate", () => askForRate(path, shown.rate)),
    button("Cancel", () => askToCancel(path), { class: "danger" }),
  ];
  const retry = button("Retry the failed", () => askToRetry(shown, retries.reached));
  const correct = h("a", { class: "button" }, "Send a correction");
  const followUps = followUpLinks();

  /** Leaves the controls that stay in place, so that they keep the focus. @param {HTMLElement[]} wanted */
  function offer(wanted) {
    const restoreFocus = rememberFocus();
    for (const control of [...whileRunning, retry, correct, ...followUps.all]) {
      if (!wanted.includes(control)) control.remove();
    }
    for (const [index, control] of wanted.entries()) {
      if (control.parentNode !== element) element.insertBefore(control, element.children[index] ?? null);
    }
    restoreFocus();
  }

  return {
    element,
    alert: alert.element,
    /** @param {Broadcast} broadcast */
    show(broadcast) {
      if (!maySteer(broadcast)) return;
      if (broadcast.state !== shown?.state) alert.clear();
      shown = broadcast;
      fill(toggle, broadcast.state === "paused" ? "Resume" : "Pause");
      correct.href = `#/compose/${broadcast.id}`;
      /** @type {HTMLElement[]} */
      const wanted = broadcast.finished_at ? [] : [...whileRunning];
      if (isWorthRetrying(broadcast, retries.reached) && !retries.isUnderWay) wanted.push(retry);
      // A copy of a replaced broadcast would bring the wrong text back. An activity is corrected by an update.
      if (!broadcast.replaced_by && !broadcast.live_activity) wanted.push(correct);
      offer([...wanted, ...followUps.offeredFor(broadcast)]);
    },
  };
}
