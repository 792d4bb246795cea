import { api } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { CHANNELS, channelName, counted, joinNames, moment, parseNames } from "../lib/format.js";
import { badge, button, empty, field, pageHeader, select, table } from "../lib/widgets.js";
import { PagedList } from "../parts/paged-list.js";
import { topicChips } from "../parts/topics.js";

/** @import { Page, Subscription } from "../lib/types.js" */

const STATUSES = { active: "Active", gone: "Gone", invalid: "Invalid" };

/** @param {Subscription} subscription */
function editTopics({ id, topics }) {
  const input = h("input", { value: joinNames(topics), autocomplete: "off" });
  return ask({
    title: "Edit topics",
    text: `Of the subscription ${id}.`,
    verb: "Save",
    fields: [field("Topic names", input, "With commas between them.")],
    act() {
      const wanted = parseNames(input.value);
      // As a difference, which keeps what the device has changed meanwhile.
      const body = {
        add_topics: wanted.filter((topic) => !topics.includes(topic)),
        remove_topics: topics.filter((topic) => !wanted.includes(topic)),
      };
      return api("PATCH", `subscriptions/${id}`, { body });
    },
  });
}

/** @param {Subscription} subscription */
function remove({ id }) {
  return ask({
    title: "Delete this subscription?",
    text: `${id} gets nothing more, unless its device registers again.`,
    verb: "Delete",
    danger: true,
    act: () => api("DELETE", `subscriptions/${id}`),
  });
}

/** @type {Page} */
export function subscriptionsPage({ query, signal }) {
  const topic = h("input", { name: "topic", type: "search", value: query.get("topic") ?? "" });
  const user = h("input", { name: "user", type: "search", value: query.get("user") ?? "" });
  const channel = select("channel", { "": "Any", ...CHANNELS }, query.get("channel"));
  const status = select("status", { "": "Any", ...STATUSES }, query.get("status"));
  const filters = () => [topic, user, channel, status].map(({ name, value }) => [name, value]);
  const notice = h("p", { class: "notice", role: "status" });

  /** @param {Subscription} item */
  function row(item) {
    const address = item.endpoint ?? item.token ?? item.fid;
    /** @param {string} label @param {typeof remove} change */
    const action = (label, change) => button(label, async () => (await change(item)) && list.load(), {
      class: "small",
      "aria-label": `${label}: ${item.id}`,
      "data-key": joinNames(item.topics),
    });
    const more = item.topics.length > 4 && h("small", {}, `and ${item.topics.length - 4} more`);
    return [
      [h("code", {}, item.id), h("small", { class: "clipped", title: address }, address)],
      channelName(item.channel),
      [item.user ?? "–", h("small", {}, [item.locale, item.timezone].filter(Boolean).join(" · "))],
      [item.topics.slice(0, 4).join(", ") || "–", more],
      h("span", { title: `Registered ${moment(item.registered_at)}` }, badge(item.status)),
      [action("Topics", editTopics), action("Delete", remove)],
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
    history.replaceState(null, "", `#/subscriptions?${new URLSearchParams(filters().filter(([, value]) => value))}`);
    list.restart();
  }

  function eraseUser() {
    const name = h("input", { required: true, value: user.value, autocomplete: "off" });
    return ask({
      title: "Erase a user",
      text: "This deletes all of the user's subscriptions, on every channel. It cannot be undone.",
      verb: "Erase",
      danger: true,
      fields: [field("User id", name)],
      async act() {
        const { deleted } = await api("DELETE", `users/${encodeURIComponent(name.value)}`);
        fill(notice, `Deleted ${counted(deleted, "subscription")} of the user “${name.value}”.`);
        list.restart();
      },
    });
  }

  const chips = topicChips((name) => {
    topic.value = name;
    applyFilters();
  }, signal);
  list.load();
  return [
    pageHeader("Subscriptions", "Devices and browsers, oldest first. Only active ones are sent to.",
      button("Erase a user", eraseUser, { class: "danger" })),
    notice,
    h("section", { class: "card" },
      h("form", { class: "filters", onsubmit: applyFilters, onchange: applyFilters },
        field("Topic", topic), field("User", user), field("Channel", channel), field("Status", status),
        h("button", {}, "Filter")),
      chips,
      list.element),
  ];
}
