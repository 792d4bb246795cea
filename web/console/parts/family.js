// A broadcast's retries and corrections, and what the retries made of its failures.

import { api, nullIfUnreadable } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, dotted, moment, number } from "../lib/format.js";
import { broadcastLink } from "./links.js";
import { stateBadge } from "./state-badge.js";

/** @import { Broadcast } from "../lib/types.js" */

export class Retries {
  /** By id, oldest first. One that the key may not read is null. @type {Map<string, Broadcast | null>} */
  #byId = new Map();

  /** Reads those that are new or unfinished. @param {Broadcast} broadcast @param {AbortSignal} signal */
  async read(broadcast, signal) {
    for (const id of broadcast.retries) {
      const known = this.#byId.get(id);
      if (known === null || known?.finished_at) continue;
      this.#byId.set(id, await api("GET", `broadcasts/${id}`, { signal }).catch(nullIfUnreadable));
    }
  }

  get #readable() {
    return [...this.#byId.values()].filter((retry) => retry !== null);
  }

  get isUnderWay() {
    return this.#readable.some((retry) => !retry.finished_at);
  }

  /** A retry leaves out whom an earlier one reached, so nobody is counted twice. */
  get reached() {
    return this.#readable.reduce((sum, retry) => sum + retry.stats.success, 0);
  }

  /** @param {Broadcast} broadcast */
  summary({ stats }) {
    if (this.#byId.size === 0) return null;
    const lines = [...this.#byId].map(([id, retry], index) =>
      h("li", {}, broadcastLink(id, `Retry ${index + 1}`), " ", retry ? result(retry) : "This key cannot read it."));
    const total = `Retries have since reached ${number(this.reached)} of the ${number(stats.failed)} who failed.`;
    return h("div", { class: "stack tight retries" },
      h("strong", {}, total),
      h("ul", { class: "waiting", "aria-label": "Retries" }, lines));
  }
}

/** @param {Broadcast} retry */
function result(retry) {
  const { total, success, failed, cancelled, pending } = retry.stats;
  const figures = dotted([
    moment(retry.created_at),
    counted(total, "recipient"),
    `${number(success)} reached`,
    failed > 0 && `${number(failed)} failed again`,
    cancelled > 0 && `${number(cancelled)} cancelled`,
    pending > 0 && `${number(pending)} pending`,
  ]);
  return [stateBadge(retry), h("small", {}, figures)];
}

/** The links to the broadcasts that this one follows, and to the one that replaced it. @param {Broadcast} broadcast */
export function familyLinks(broadcast) {
  const { replaced_by: successor, replaces, retry_of: retried } = broadcast;
  const { after } = broadcast.audience;
  // A later broadcast of the same reference or activity replaces this one too, without being a correction.
  const successorText = broadcast.reference || broadcast.live_activity ? "a later broadcast" : "a correction";
  return [
    successor && h("p", { class: "caution" }, "This was replaced by ", broadcastLink(successor, successorText), "."),
    after && h("p", { class: "remark" },
      `This is only for those who ${after.clicked ? "clicked" : "did not click"} `,
      broadcastLink(after.broadcast, "the broadcast that it follows"), "."),
    replaces && h("p", { class: "remark" }, "This corrects ", broadcastLink(replaces, "an earlier broadcast"), "."),
    retried && h("p", { class: "remark" },
      "This is a retry, sent only to those who failed in ", broadcastLink(retried, "an earlier broadcast"), "."),
  ];
}
