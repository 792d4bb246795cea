// The one banner that says that the service is away, however many parts of the page are waiting for it.

import { fill, h } from "./dom.js";
import { serviceRecovered } from "./events.js";

export const outageElement = h("p", { class: "alert pinned", role: "alert" });

/** Why each waiting read last failed, by the read's signal. @type {Map<AbortSignal, string>} */
const waiting = new Map();

function draw() {
  const [reason] = waiting.values();
  fill(outageElement, reason && `${reason} What you see may be out of date. Trying again…`);
}

/** @param {AbortSignal} read */
function forget(read) {
  waiting.delete(read);
  draw();
}

/** @param {AbortSignal} read @param {string} reason */
export function reportOutage(read, reason) {
  if (!waiting.has(read)) read.addEventListener("abort", () => forget(read));
  waiting.set(read, reason);
  draw();
}

/** @param {AbortSignal} read */
export function reportAnswer(read) {
  if (!waiting.has(read)) return;
  forget(read);
  if (waiting.size === 0) serviceRecovered.announce();
}
