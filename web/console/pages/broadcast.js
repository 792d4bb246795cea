import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { latestOnly, pause, poll } from "../lib/timing.js";
import { card, pageHeader, table } from "../lib/widgets.js";
import { outcomeBar, outcomeChart } from "../parts/charts.js";
import { deliveries } from "../parts/deliveries.js";
import { funnelCard, variantsCard } from "../parts/engagement.js";
import { messageDetails } from "../parts/message-details.js";
import { stateBadge } from "../parts/state-badge.js";
import { steering } from "../parts/steering.js";
import { warningList } from "../parts/warnings.js";

/** @import { Broadcast, Page } from "../lib/types.js" */

const REFRESH_MS = 500;
/** Receipts go on arriving after the end. */
const ENDED_REFRESH_MS = 3000;

const { counted, duration, moment, number, words } = format;

/** @param {Broadcast} broadcast */
function progress({ state, stats, send_at: start, finished_at: end }) {
  if (state === "scheduled") return `Starts ${moment(start)}`;
  if (state === "paused" && stats.total === 0) return `Not started; due ${moment(start)}`;
  if (!end) return `${format.percent(stats.total - stats.pending, stats.total)} done`;
  const seconds = (Date.parse(end) - Date.parse(start)) / 1000;
  return seconds < 0 ? "Never started" : `${counted(stats.attempts, "call")} in ${duration(seconds)}`;
}

/** @param {Broadcast} broadcast */
function channelTable({ channels }) {
  const rows = Object.entries(channels).map(([channel, stats]) => [
    h("strong", {}, format.channelName(channel)),
    outcomeBar(stats),
    ...[stats.total, stats.success, stats.failed, stats.gone_410, stats.cancelled, stats.pending].map(number),
  ]);
  return table(["Channel", "Outcomes", "#Total", "#Success", "#Failed", "#Gone", "#Cancelled", "#Pending"], rows);
}

/** @param {Record<string, number>} counts By reason. @param {(reason: string) => unknown} show */
function reasonList(counts, show) {
  const reasons = Object.entries(counts).sort(([, one], [, other]) => other - one);
  if (reasons.length === 0) return h("p", { class: "muted" }, "None.");
  return h("div", { class: "reasons" }, reasons.map(([reason, count]) =>
    h("button", { type: "button", "data-key": reason, onclick: () => show(reason) },
      h("strong", {}, words(reason)), " ",
      h("span", { class: "muted" }, format.REASONS[reason] ?? format.CANCELLATIONS[reason]), " ",
      h("strong", {}, number(count)))));
}

/** A line for each cause. @param {Broadcast} broadcast */
function waitingCard({ waiting = [] }) {
  const lines = Object.entries(format.CAUSES).map(([cause, text]) => {
    const own = waiting.filter((one) => one.cause === cause);
    const until = own.flatMap((one) => one.until ?? []).sort().at(-1);
    const where = own.map((one) => one.destination).join(", ");
    return where && h("li", {}, text, until && `, until ${moment(until)}`, " ", h("small", {}, where));
  });
  return waiting.length > 0 && card("Waiting for", h("ul", { class: "waiting" }, lines));
}

/** @type {Page} */
export function broadcastPage({ id, signal }) {
  const path = `broadcasts/${encodeURIComponent(id)}`;
  const nextSignal = latestOnly(signal);
  const controls = steering(path, signal, (steered) => {
    // A read that left before the change would show the old state again.
    nextSignal();
    alert.show("");
    render(steered);
  });
  const [alert, summary, warned] = [new Alert(), h("span", { class: "summary" }, "Loading…"), h("div")];
  const header = pageHeader("Broadcast", summary, controls.element);
  const heading = /** @type {HTMLElement} */ (header.querySelector("h1"));
  const overview = h("div", { class: "columns" });
  const recipients = deliveries(path, signal);
  /** @type {Broadcast | undefined} */
  let shown;

  /** @param {Broadcast} broadcast */
  function render(broadcast) {
    const { stats, audience } = broadcast;
    const hadFocus = controls.element.contains(document.activeElement);
    if (!shown) keepDeliveriesLive(broadcast);
    shown = broadcast;
    document.title = `${format.titleOf(broadcast)} · Fanfare`;
    fill(heading, format.titleOf(broadcast));
    fill(summary,
      h("span", { role: "status" }, stateBadge(broadcast)),
      broadcast.retry_of && "Retry · ",
      `${format.audienceText(audience)} · ${progress(broadcast)}`);
    controls.show(broadcast);
    if (hadFocus && !controls.element.contains(document.activeElement)) heading.focus();
    fill(warned, warningList(broadcast.warnings));
    fill(overview,
      h("div", { class: "stack" },
        card("Outcomes", outcomeChart(stats), stats.total > 0 && channelTable(broadcast)),
        h("div", {}, waitingCard(broadcast)),
        funnelCard(broadcast),
        variantsCard(broadcast),
        card("Failures by reason", reasonList(stats.failures, recipients.showReason)),
        Object.keys(stats.cancellations).length > 0
          && card("Cancellations by reason", reasonList(stats.cancellations, recipients.showReason))),
      card("Message", messageDetails(broadcast)));
  }

  /** Apart from the figures, since a filtered list can be slow, and only when they move. @param {Broadcast} first */
  function keepDeliveriesLive(first) {
    let listed = "";
    recipients.reveal(first.track);
    poll(signal, REFRESH_MS, async () => {
      const { stats, engagement, finished_at: end, track } = shown ?? first;
      if (listed !== JSON.stringify([stats, engagement])) await recipients.load();
      listed = JSON.stringify([stats, engagement]);
      return !end || track;
    });
  }

  recipients.element.hidden = true;
  alert.element.classList.add("pinned");
  poll(signal, REFRESH_MS, async () => {
    const signal = nextSignal();
    await alert.persist(signal, async () => render(await api("GET", path, { signal })));
    if (!shown) fill(summary);
    if (shown?.finished_at && shown.track) await pause(ENDED_REFRESH_MS);
    return Boolean(shown && (!shown.finished_at || shown.track));
  });
  return [header, alert.element, controls.alert, warned, overview, recipients.element];
}
