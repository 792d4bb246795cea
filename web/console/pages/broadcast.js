// One broadcast, kept up to date: its outcomes, what it waits for, its message and its deliveries.

import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { dataChanged } from "../lib/events.js";
import * as format from "../lib/format.js";
import { Problem, hasCode, isAbort, isPassing } from "../lib/problem.js";
import { latestOnly, poll } from "../lib/timing.js";
import { card, mutedText, pageHeader, table } from "../lib/widgets.js";
import { outcomeBar, outcomeChart } from "../parts/charts.js";
import { deliveries } from "../parts/deliveries.js";
import { funnelCard, variantsCard } from "../parts/engagement.js";
import { Retries, familyLinks } from "../parts/family.js";
import { messageDetails } from "../parts/message-details.js";
import { stateBadge } from "../parts/state-badge.js";
import { steering } from "../parts/steering.js";
import { warningList } from "../parts/warnings.js";

/** @import { Broadcast, Page } from "../lib/types.js" */

const REFRESH_MS = 500;
/** Receipts, retries and corrections go on arriving after the end. */
const ENDED_REFRESH_MS = 3000;

const { counted, duration, moment, number, words } = format;

/** @param {Broadcast} broadcast */
function progress(broadcast) {
  const { state, stats, finished_at: end } = broadcast;
  if (state === "scheduled") return `Starts ${format.startText(broadcast)}`;
  if (state === "paused" && stats.total === 0) return `Not started; due ${format.startText(broadcast)}`;
  if (!end) return `${format.percent(stats.total - stats.pending, stats.total)} done`;
  const seconds = (Date.parse(end) - Date.parse(broadcast.first_due_at ?? broadcast.send_at)) / 1000;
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
  if (reasons.length === 0) return mutedText("None.");
  return h("div", { class: "reasons" }, reasons.map(([reason, count]) =>
    h("button", { type: "button", "data-key": reason, onclick: () => show(reason) },
      h("strong", {}, words(reason)), " ",
      h("span", { class: "muted" }, format.REASONS[reason] ?? format.CANCELLATIONS[reason]), " ",
      h("strong", {}, number(count)))));
}

/** @param {Broadcast} broadcast */
function waitingCard({ waiting = [] }) {
  if (waiting.length === 0) return null;
  const lines = Object.entries(format.CAUSES).map(([cause, text]) => {
    const waits = waiting.filter((wait) => wait.cause === cause);
    if (waits.length === 0) return null;
    const until = waits.flatMap((wait) => wait.until ?? []).sort().at(-1);
    const destinations = waits.map((wait) => wait.destination).join(", ");
    return h("li", {}, text, until && `, until ${moment(until)}`, " ", h("small", {}, destinations));
  });
  return card("Waiting for", h("ul", { class: "waiting" }, lines));
}

/** @param {Broadcast} broadcast @param {Retries} retries @param {(reason: string) => unknown} showReason */
function overviewCards(broadcast, retries, showReason) {
  const { stats } = broadcast;
  const hasCancellations = Object.keys(stats.cancellations).length > 0;
  return [
    h("div", { class: "stack" },
      card("Outcomes", outcomeChart(stats), stats.total > 0 && channelTable(broadcast)),
      h("div", {}, waitingCard(broadcast)),
      funnelCard(broadcast),
      variantsCard(broadcast),
      card("Failures by reason", reasonList(stats.failures, showReason), retries.summary(broadcast)),
      hasCancellations && card("Cancellations by reason", reasonList(stats.cancellations, showReason))),
    card("Message", messageDetails(broadcast)),
  ];
}

/** @type {Page} */
export function broadcastPage({ id, signal }) {
  const path = `broadcasts/${encodeURIComponent(id)}`;
  const alert = new Alert();
  const retries = new Retries();
  const controls = steering(path, retries);
  const summary = h("span", { class: "summary" }, "Loading…");
  const header = pageHeader("Broadcast", summary, controls.element);
  const heading = /** @type {HTMLElement} */ (header.querySelector("h1"));
  const remarks = h("div", { class: "stack tight" });
  const overview = h("div", { class: "columns" });
  const nextSignal = latestOnly(signal);
  /** @type {Broadcast | undefined} */
  let shown;
  /** @type {ReturnType<typeof deliveries>} */
  let recipients;
  let isRefused = false;

  /** A filtered list can be slow, so it is read apart from the figures, and only when they move. */
  function keepDeliveriesLive() {
    let listed = "";
    poll(signal, REFRESH_MS, async () => {
      const causes = shown?.waiting?.map(({ cause }) => cause);
      const figures = JSON.stringify([shown?.state, shown?.stats, shown?.engagement, causes]);
      if (figures !== listed) await recipients.load();
      listed = figures;
    });
  }

  /** @param {Broadcast} broadcast */
  function render(broadcast) {
    const isFirst = !shown;
    shown = broadcast;
    if (isFirst) {
      recipients = deliveries(broadcast, signal);
      overview.after(recipients.element);
      keepDeliveriesLive();
    }
    document.title = `${format.titleOf(broadcast)} · Fanfare`;
    fill(heading, format.titleOf(broadcast));
    fill(summary,
      h("span", { role: "status" }, stateBadge(broadcast)),
      format.dotted([broadcast.retry_of && "Retry", format.audienceText(broadcast.audience), progress(broadcast)]));
    controls.show(broadcast);
    fill(remarks, familyLinks(broadcast), warningList(broadcast.warnings));
    fill(overview, overviewCards(broadcast, retries, recipients.showReason));
  }

  /** @param {AbortSignal} signal */
  async function read(signal) {
    try {
      /** @type {Broadcast} */
      const broadcast = await api("GET", path, { signal });
      await retries.read(broadcast, signal);
      render(broadcast);
    } catch (error) {
      if (isAbort(error) || isPassing(error)) throw error;
      isRefused = true;
      if (!shown) fill(summary);
      throw hasCode(error, "not_found") ? new Problem("This app has no such broadcast. Old ones are purged.") : error;
    }
  }

  /** Replaces a read that is under way, which could show the state before a change again. */
  function load() {
    const latest = nextSignal();
    return alert.persist(latest, () => read(latest));
  }

  const interval = () => (shown?.finished_at && !retries.isUnderWay ? ENDED_REFRESH_MS : REFRESH_MS);
  dataChanged.listen(signal, load);
  poll(signal, interval, async () => {
    await load();
    return !isRefused;
  });
  return [header, alert.element, controls.alert, remarks, overview];
}
