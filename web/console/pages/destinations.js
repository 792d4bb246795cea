// The destinations: whether each is ready, and the buttons that hold it or change its rate.

import { api } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { moment, number, rateNumber } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { parseRate } from "../lib/typed.js";
import { badge, field, pageHeader, rowButton, table, textInput } from "../lib/widgets.js";
import { PagedList } from "../parts/paged-list.js";

/** @import { Destination, Page } from "../lib/types.js" */

const REFRESH_MS = 1000;
const COLUMNS = ["Destination", "State", "#Rate", "#In flight", "#Connections", ""];

/** @type {Record<string, string>} */
const BREAKER_STATES = { closed: "Ready", open: "Breaker open", half_open: "Probing" };

/** @param {number} rate */
const rateText = (rate) => (rate ? `${rateNumber(rate)}/s` : "No limit");

/** A closed breaker is not ready while the provider throttles or fails. @param {Destination} destination */
function stateBadge({ state, held, paused_until: pause, outage_since: outage }) {
  if (held) return badge("held");
  if (state === "closed" && pause) return badge("throttled");
  if (state === "closed" && outage) return badge("failing");
  return badge(state, BREAKER_STATES[state]);
}

/** @param {Destination} destination */
function stateCell(destination) {
  const { held, paused_until: pause, outage_since: outage } = destination;
  return [
    stateBadge(destination),
    outage && !held && h("small", {}, `Since ${moment(outage)}`),
    pause && h("small", {}, `The provider asked for a pause until ${new Date(pause).toLocaleTimeString()}`),
  ];
}

/** @param {string} name @param {object} body */
function change(name, body) {
  return api("PATCH", `destinations/${encodeURIComponent(name)}`, { body });
}

/** @param {Destination} destination */
function changeRate({ name, rate, configured_rate: usual }) {
  const input = textInput("rate", { inputmode: "decimal", value: rate === usual ? "" : rate });
  return ask({
    title: `Rate of ${name}`,
    text: "It holds on all nodes at once, without a restart.",
    verb: "Set rate",
    content: [field("Requests a second", input, `0 means no limit. Empty means the setting: ${rateText(usual)}.`)],
    act: () => change(name, { rate: parseRate(input.value, { zero: true }) }),
  });
}

/** @param {Destination} destination */
function toggleHold({ name, held }) {
  const text = held
    ? "Whatever has been waiting is sent now."
    : "Nothing is sent there, from any node, until you release it. Messages wait, and nobody is given up.";
  const verb = held ? "Release" : "Hold";
  return ask({ title: `${verb} ${name}?`, text, verb, irreversible: held, act: () => change(name, { held: !held }) });
}

/** @param {Destination} destination */
function row(destination) {
  const { name, rate, held } = destination;
  return [
    h("strong", {}, name),
    stateCell(destination),
    [rateText(rate), rate !== destination.configured_rate && h("small", {}, "Overridden")],
    number(destination.in_flight),
    number(destination.connections),
    may("admin") && [
      rowButton("Change rate", name, () => changeRate(destination), rate),
      rowButton(held ? "Release" : "Hold", name, () => toggleHold(destination)),
    ],
  ];
}

/** @param {Destination[]} items */
const render = (items) => table(COLUMNS, items.map(row));

/** @type {Page} */
export function destinationsPage({ signal }) {
  const list = new PagedList({ path: "destinations", limit: 100, render, signal });
  list.keepFresh(REFRESH_MS);
  return [
    pageHeader("Destinations", "Each fails or throttles on its own. Calls and connections are those of one node."),
    h("section", { class: "card" }, list.element),
  ];
}
