// Broadcasts as rows, for the history and for the search's results.

import { h } from "../lib/dom.js";
import { audienceText, dotted, number, startText, titleOf } from "../lib/format.js";
import { table } from "../lib/widgets.js";
import { outcomeBar } from "./charts.js";
import { broadcastLink } from "./links.js";
import { stateBadge } from "./state-badge.js";

/** @import { Broadcast } from "../lib/types.js" */

const COLUMNS = ["Broadcast", "State", "Outcomes", "#Success", "#Failed", "#Cancelled", "#Start"];

/** @param {Broadcast} broadcast */
function row(broadcast) {
  const { stats } = broadcast;
  const about = dotted([
    broadcast.retry_of && "Retry",
    broadcast.replaces && "Correction",
    broadcast.retries.length > 0 && "Retried",
    broadcast.replaced_by && "Replaced",
    broadcast.name,
    broadcast.category,
    broadcast.reference,
    audienceText(broadcast.audience),
  ]);
  return [
    [broadcastLink(broadcast.id, titleOf(broadcast), { class: "title" }), h("small", { class: "clipped" }, about)],
    stateBadge(broadcast),
    outcomeBar(stats),
    number(stats.success),
    number(stats.failed),
    number(stats.cancelled),
    h("time", { class: "muted", datetime: broadcast.first_due_at ?? broadcast.send_at }, startText(broadcast)),
  ];
}

/** @param {Broadcast[]} broadcasts */
export const broadcastTable = (broadcasts) => table(COLUMNS, broadcasts.map(row));
