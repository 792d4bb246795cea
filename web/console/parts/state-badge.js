import { badge } from "../lib/widgets.js";

/** @import { Broadcast } from "../lib/types.js" */

/** "Finished" reads as success, so it is kept for a broadcast that had some. @param {Broadcast} broadcast */
export function stateBadge({ state, stats }) {
  if (state !== "finished") return badge(state);
  if (stats.total === 0) return badge("no_recipients");
  if (stats.success === 0) return badge("nobody_reached");
  return badge(stats.failed > stats.success ? "mostly_failed" : state);
}
