// The buttons that pause, resume, slow down, cancel, correct and retry a broadcast.

import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { maySteer } from "../lib/rights.js";
import { pause } from "../lib/timing.js";
import { parseRate } from "../lib/typed.js";
import { button, field, oneAtATime } from "../lib/widgets.js";
import { askToRetry, retriable } from "./retry.js";

/** @import { Broadcast } from "../lib/types.js" */

/** A press that comes this soon after the button changed its meaning was meant for the old one. */
const SETTLE_MS = 500;

/**
 * @param {string} path The broadcast's.
 * @param {AbortSignal} signal
 * @param {(broadcast: Broadcast) => void} changed
 */
export function steering(path, signal, changed) {
  const [alert, element] = [new Alert(), h("div", { class: "actions" })];
  /** @type {Broadcast} */
  let shown;

  /** @param {string} method @param {string} action @param {object} [body] */
  const steer = async (method, action, body) => changed(await api(method, path + action, { body, signal }));

  const cancel = () => ask({
    title: "Cancel this broadcast?",
    text: "Whoever has not been sent to yet will not be. It cannot be resumed.",
    verb: "Cancel broadcast",
    danger: true,
    act: () => steer("POST", "/cancel"),
  }).then((done) => done && document.querySelector("h1")?.focus());

  function changeRate() {
    const rate = h("input", { inputmode: "decimal", value: shown.rate ?? "", placeholder: "No limit" });
    return ask({
      title: "Change the rate",
      text: "It holds for this broadcast, over all destinations and nodes.",
      verb: "Set rate",
      content: [field("Messages a second", rate, "Empty means no limit.")],
      act: () => steer("PATCH", "", { rate: parseRate(rate.value) }),
    });
  }

  const toggle = h("button", { type: "button" });
  toggle.addEventListener("click", oneAtATime(toggle, async () => {
    const action = shown.state === "paused" ? "/resume" : "/pause";
    await alert.attempt(() => steer("POST", action), "See the broadcast's state before you try again.");
    await pause(SETTLE_MS);
  }));
  const running = [toggle, button("Change rate", changeRate), button("Cancel", cancel, { class: "danger" })];

  const retry = button("Retry the failed", () => askToRetry(shown));

  return {
    element,
    alert: alert.element,
    /** @param {Broadcast} broadcast */
    show(broadcast) {
      if (!maySteer(broadcast)) return;
      const correct = `#/compose/${broadcast.id}`;
      if (!shown) element.append(...running, h("a", { class: "button", href: correct }, "Send a correction"));
      if (broadcast.state !== shown?.state) alert.show("");
      shown = broadcast;
      fill(toggle, broadcast.state === "paused" ? "Resume" : "Pause");
      if (broadcast.finished_at) for (const control of running) control.remove();
      if (broadcast.finished_at && retriable(broadcast).length > 0 && !retry.isConnected) element.prepend(retry);
    },
  };
}
