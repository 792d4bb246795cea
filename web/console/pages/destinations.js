import { api } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { moment, number } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { poll } from "../lib/timing.js";
import { parseRate } from "../lib/typed.js";
import { badge, button, field, pageHeader, table } from "../lib/widgets.js";
import { PagedList } from "../parts/paged-list.js";

/** @import { Destination, Page } from "../lib/types.js" */

/** The breaker's states. @type {Record<string, string>} */
const HEALTH = { closed: "Ready", open: "Breaker open", half_open: "Probing" };

/** @param {number} rate */
const rateText = (rate) => (rate ? `${number(rate)}/s` : "No limit");

/** A closed breaker is not ready while the provider throttles or fails. @param {Destination} destination */
function stateBadge({ state, held, paused_until: pause, outage_since: outage }) {
  if (held) return badge("held");
  if (state === "closed" && pause) return badge("throttled");
  if (state === "closed" && outage) return badge("failing");
  return badge(state, HEALTH[state]);
}

/** @param {Destination} destination */
function condition(destination) {
  const { held, paused_until: pause, outage_since: outage } = destination;
  return [
    stateBadge(destination),
    outage && !held && h("small", {}, `Since ${moment(outage)}`),
    pause && h("small", {}, `The provider asked for a pause until ${new Date(pause).toLocaleTimeString()}`),
  ];
}

/** @type {Page} */
export function destinationsPage({ signal }) {
  /** @param {string} name @param {object} body */
  async function change(name, body) {
    await api("PATCH", `destinations/${encodeURIComponent(name)}`, { body });
    list.load();
  }

  /** @param {Destination} destination */
  function changeRate({ name, rate, configured_rate: usual }) {
    const input = h("input", { inputmode: "decimal", autocomplete: "off", value: rate === usual ? "" : rate });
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
    return ask({ title: `${verb} ${name}?`, text, verb, act: () => change(name, { held: !held }) });
  }

  /** @param {Destination} item */
  function row(item) {
    /** @param {string} label @param {typeof toggleHold} act */
    const action = (label, act) =>
      button(label, () => act(latest.get(item.name) ?? item), { class: "small", "data-key": item.name });
    latest.set(item.name, item);
    return [
      h("strong", {}, item.name),
      condition(item),
      [rateText(item.rate), item.rate !== item.configured_rate && h("small", {}, "Overridden")],
      number(item.in_flight),
      number(item.connections),
      may("admin") && [action("Change rate", changeRate), action(item.held ? "Release" : "Hold", toggleHold)],
    ];
  }

  /** Buttons outlive a redrawing, so they look their destination up. @type {Map<string, Destination>} */
  const latest = new Map();
  const columns = ["Destination", "State", "#Rate", "#In flight", "#Connections", ""];
  /** @type {PagedList<Destination>} */
  const list = new PagedList("destinations", () => ({}), (items) => table(columns, items.map(row)), signal);
  poll(signal, 1000, () => list.load());
  return [
    pageHeader("Destinations", "Each fails or throttles on its own. Calls and connections are those of one node."),
    h("section", { class: "card" }, list.element),
  ];
}
