import { fill, h } from "../lib/dom.js";
import { CHANNELS, channelName, moment } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { joinNames, parseName } from "../lib/typed.js";
import { badge, button, empty, field, pageHeader, select, table } from "../lib/widgets.js";
import { nameChips } from "../parts/chips.js";
import { PagedList } from "../parts/paged-list.js";
import { editTopics, eraseUser, remove } from "../parts/subscription-changes.js";
import { userLink } from "../parts/links.js";

/** @import { Page, Subscription } from "../lib/types.js" */

const STATUSES = { active: "Active", gone: "Gone", invalid: "Invalid" };

/** @type {Page} */
export function subscriptionsPage({ query, signal }) {
  const topic = h("input", { name: "topic", type: "search", value: query.get("topic") ?? "" });
  const user = h("input", { name: "user", type: "search", value: query.get("user") ?? "" });
  const channel = select("channel", { "": "Any", ...CHANNELS }, query.get("channel"));
  const status = select("status", { "": "Any", ...STATUSES }, query.get("status"));
  const address = h("input", { name: "address", type: "search" });
  const controls = [topic, user, channel, status, address];
  const filters = () => controls.map(({ name, value }) => [name, parseName(value)]);
  const notice = h("p", { class: "notice", role: "status" });

  /** @param {Subscription} item */
  function row(item) {
    const own = item.endpoint ?? item.token ?? item.fid;
    /** @param {string} label @param {typeof remove} change */
    const action = (label, change) => button(label, async () => {
      fill(notice);
      await change(item);
      refresh();
    }, {
      class: "small",
      "aria-label": `${label}: ${item.id}`,
      "data-key": joinNames(item.topics),
    });
    const place = [item.locale, item.timezone].filter(Boolean).join(" · ");
    const more = item.topics.length > 4 && h("small", {}, `and ${item.topics.length - 4} more`);
    return [
      [
        h("a", { href: `#/subscriptions/${item.id}` }, h("code", {}, item.id)),
        h("small", { class: "clipped", title: own }, own),
      ],
      channelName(item.channel),
      [item.user ? userLink(item.user) : "–", h("small", {}, place)],
      [item.topics.slice(0, 4).join(", ") || "–", more],
      h("span", { title: `Registered ${moment(item.registered_at)}` }, badge(item.status)),
      [may("register") && action("Topics", editTopics), action("Delete", remove)],
    ];
  }

  /** @param {Subscription[]} items */
  function render(items) {
    if (items.length > 0) return table(["Subscription", "Channel", "User", "Topics", "Status", ""], items.map(row));
    if (filters().some(([, value]) => value)) return empty("No subscriptions match");
    return empty("No subscriptions here", "Devices register through the API, the browser kit or an import.");
  }

  /** @type {PagedList<Subscription>} */
  const list = new PagedList("subscriptions", () => ({ ...Object.fromEntries(filters()), limit: 20 }), render, signal);

  /** @param {Event} [event] */
  function applyFilters(event) {
    event?.preventDefault();
    // An address is a secret, and stays out of the browser's history.
    const typed = controls.filter((control) => control.value && control !== address)
      .map(({ name, value }) => [name, value]);
    history.replaceState(null, "", `#/subscriptions?${new URLSearchParams(typed)}`);
    list.restart();
  }

  /** After every dialog, since a change whose answer was lost may have been made too. */
  function refresh() {
    list.load();
    chips.reload();
  }

  async function erase() {
    fill(notice);
    fill(notice, await eraseUser(user.value));
    refresh();
  }

  const chips = nameChips("topics", signal, (name) => {
    topic.value = joinNames([name]);
    applyFilters();
  });
  list.load();
  return [
    pageHeader("Subscriptions", "Devices and browsers, oldest first. Only active ones are sent to.",
      button("Erase a user", erase, { class: "danger" })),
    notice,
    h("section", { class: "card" },
      h("form", { class: "filters", onsubmit: applyFilters, onchange: applyFilters },
        field("Topic", topic), field("User", user), field("Channel", channel), field("Status", status),
        field("Token or endpoint", address), h("button", {}, "Filter")),
      chips.element,
      list.element),
  ];
}
