import { api, poll } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { moment, number } from "../lib/format.js";
import { badge, button, field, pageHeader, table } from "../lib/widgets.js";
import { PagedList } from "../parts/paged-list.js";

/** @import { Destination, Page } from "../lib/types.js" */

/** The breaker's states. @type {Record<string, string>} */
const HEALTH = { closed: "Ready", open: "Breaker open", half_open: "Probing" };

/** @param {number} rate */
const rateText = (rate) => (rate ? `${number(rate)}/s` : "No limit");

/** @param {Destination} destination */
function condition({ state, held, paused_until: pause, outage_since: outage }) {
  return [
    held ? badge("held") : badge(state, HEALTH[state]),
    outage && !held && h("small", {}, `Failing since ${moment(outage)}`),
    pause && h("small", {}, `Throttled until ${new Date(pause).toLocaleTimeString()}`),
  ];
}

/** @type {Page} */
export function destinationsPage({ signal }) {
  /** @param {string} name @param {object} body */
  async function change(name, body) {
    await api("PATCH", `destinations/${encodeURIComponent(name)}`, { body });
    await list.load();
  }

  /** @param {Destination} destination */
  function changeRate({ name, rate, configured_rate: usual }) {
    const input = h("input", { type: "number", step: "any", value: rate === usual ? "" : rate });
    return ask({
      title: `Rate of ${name}`,
      text: "It holds on all nodes at once, without a restart.",
      verb: "Set rate",
      fields: [field("Requests a second", input, `0 means no limit. Empty means the setting: ${rateText(usual)}.`)],
      act: () => change(name, { rate: input.value ? input.valueAsNumber : null }),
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
      [action("Change rate", changeRate), action(item.held ? "Release" : "Hold", toggleHold)],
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
