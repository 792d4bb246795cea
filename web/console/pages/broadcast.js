import { Problem, api, latestOnly, poll } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { Alert, badge, button, card, facts, field, pageHeader, table } from "../lib/widgets.js";
import { outcomeBar, outcomeChart } from "../parts/charts.js";
import { deliveries } from "../parts/deliveries.js";
import { preview } from "../parts/preview.js";

/** @import { Broadcast, Page } from "../lib/types.js" */

const { counted, duration, moment, number, words } = format;

/** @param {Broadcast} broadcast */
function progress({ state, stats, send_at: start, finished_at: end }) {
  if (state === "scheduled") return `Starts ${moment(start)}`;
  if (!end) return `${format.percent(stats.total - stats.pending, stats.total)} done`;
  const seconds = (Date.parse(end) - Date.parse(start)) / 1000;
  return seconds < 0 ? "Never started" : `${counted(stats.attempts, "call")} in ${duration(seconds)}`;
}

/** @param {Broadcast} broadcast */
function channelTable({ channels }) {
  const rows = Object.entries(channels).map(([channel, stats]) => [
    h("strong", {}, format.channelName(channel)),
    outcomeBar(stats),
    ...[stats.total, stats.success, stats.failed, stats.gone_410, stats.pending].map(number),
  ]);
  return table(["Channel", "Outcomes", "#Total", "#Success", "#Failed", "#Gone", "#Pending"], rows);
}

/** @param {Broadcast} broadcast @param {(reason: string) => unknown} show */
function failureList({ stats }, show) {
  const failures = Object.entries(stats.failures).sort(([, one], [, other]) => other - one);
  if (failures.length === 0) return h("p", { class: "muted" }, "None.");
  return h("div", { class: "reasons" }, failures.map(([reason, count]) =>
    h("button", { type: "button", "data-key": reason, onclick: () => show(reason) },
      h("strong", {}, words(reason)), " ",
      h("span", { class: "muted" }, format.REASONS[reason]), " ",
      h("strong", {}, number(count)))));
}

/** @param {Broadcast} broadcast */
function details(broadcast) {
  const { id, expires_at: expiry, rate, replaces, data } = broadcast;
  return [
    preview(broadcast.notification, "No notification is shown."),
    facts([
      ["Start", moment(broadcast.send_at)],
      ["Local time", broadcast.local_time],
      ["Expires", expiry && moment(expiry)],
      ["Rate", rate ? `${number(rate)} a second` : "No limit"],
      ["Priority", words(broadcast.priority)],
      ["Time to live", duration(broadcast.ttl)],
      ["Delivery", words(broadcast.delivery)],
      ["Collapse key", broadcast.collapse_key],
      ["Replaces", replaces && h("a", { href: `#/broadcasts/${replaces}` }, "An earlier broadcast")],
      ["Id", h("code", {}, id)],
    ]),
    data && h("pre", { tabindex: 0 }, JSON.stringify(data, null, 2)),
  ];
}

/** The compose page, filled in to replace this broadcast. @param {Broadcast} broadcast */
function correctionLink({ id, audience, notification, data }) {
  const start = new URLSearchParams({ replaces: id });
  // Users and addresses are not kept, and the topics alone would be a wider audience.
  if (audience.all) start.set("to", "all");
  else if (typeof audience.user_count === "number") start.set("to", "users");
  else if (typeof audience.subscription_count === "number") start.set("to", "subscriptions");
  else start.set("audience.topics", format.joinNames(audience.topics ?? []));
  start.set("audience.except_topics", format.joinNames(audience.except_topics ?? []));
  for (const channel of audience.channels ?? []) start.append("audience.channels", channel);
  for (const [name, value] of Object.entries(notification ?? {})) start.set(`notification.${name}`, value ?? "");
  if (data) start.set("data", JSON.stringify(data));
  return h("a", { class: "button", href: `#/compose?${start}` }, "Send a correction");
}

/** @type {Page} */
export function broadcastPage({ id, signal }) {
  const path = `broadcasts/${encodeURIComponent(id)}`;
  const [readAlert, actionAlert] = [new Alert(), new Alert()];
  const [summary, controls] = [h("span", { class: "summary" }), h("div", { class: "actions" })];
  const header = pageHeader("Broadcast", summary, controls);
  const heading = /** @type {HTMLElement} */ (header.querySelector("h1"));
  const overview = h("div", { class: "columns" });
  const recipients = deliveries(path, signal);
  const nextSignal = latestOnly(signal);
  /** @type {Broadcast | undefined} */
  let shown;

  /** @param {string} method @param {string} action @param {object} [body] */
  async function steer(method, action, body) {
    const steered = await api(method, path + action, { body, signal });
    // A read that left before the change would show the old state again.
    nextSignal();
    render(steered);
  }

  const togglePause = () => actionAlert.attempt(() => steer("POST", shown?.state === "paused" ? "/resume" : "/pause"));

  const cancel = () => ask({
    title: "Cancel this broadcast?",
    text: "Whoever has not been sent to yet will not be. It cannot be resumed.",
    verb: "Cancel broadcast",
    danger: true,
    act: () => steer("POST", "/cancel"),
  }).then((done) => done && heading.focus());

  function changeRate() {
    const rate = h("input", { type: "number", step: "any", value: shown?.rate ?? "", placeholder: "No limit" });
    return ask({
      title: "Change the rate",
      text: "It holds for this broadcast, over all destinations and nodes.",
      verb: "Set rate",
      fields: [field("Messages a second", rate, "Empty means no limit.")],
      act: () => steer("PATCH", "", { rate: rate.value ? rate.valueAsNumber : null }),
    });
  }

  /** @param {Broadcast} broadcast */
  function render(broadcast) {
    const { state, stats, audience } = broadcast;
    if (state !== shown?.state || (stats.total > 0 && shown.stats.total === 0)) recipients.load();
    shown = broadcast;
    recipients.element.hidden = false;
    document.title = `${format.titleOf(broadcast)} · Fanfare`;
    fill(heading, format.titleOf(broadcast));
    fill(summary,
      h("span", { role: "status" }, badge(state)), `${format.audienceText(audience)} · ${progress(broadcast)}`);
    const hadFocus = controls.contains(document.activeElement);
    fill(controls, broadcast.finished_at ? [] : [
      button(state === "paused" ? "Resume" : "Pause", togglePause, { "data-key": "pause" }),
      button("Change rate", changeRate, { "data-key": "rate" }),
      button("Cancel", cancel, { class: "danger" }),
    ], correctionLink(broadcast));
    if (hadFocus && !controls.contains(document.activeElement)) heading.focus();
    fill(overview,
      h("div", { class: "stack" },
        card("Outcomes", outcomeChart(stats), stats.total > 0 && channelTable(broadcast)),
        card("Failures by reason", failureList(broadcast, recipients.showReason))),
      card("Message", details(broadcast)));
  }

  recipients.element.hidden = true;
  poll(signal, 500, async () => {
    let missing = false;
    await readAlert.attempt(() => api("GET", path, { signal: nextSignal() }).then(render, (error) => {
      missing = error instanceof Problem && error.status === 404;
      throw error;
    }));
    return !missing && !shown?.finished_at;
  });
  return [header, readAlert.element, actionAlert.element, overview, recipients.element];
}
