// One subscription, which is where a delivery leads.

import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { channelName, moment } from "../lib/format.js";
import { Problem } from "../lib/problem.js";
import { latestOnly } from "../lib/timing.js";
import { joinNames } from "../lib/typed.js";
import { badge, button, empty, facts, pageHeader } from "../lib/widgets.js";
import { editTopics, remove } from "../parts/subscription-changes.js";

/** @import { Page, Subscription } from "../lib/types.js" */

/** @param {string} user */
function userLink(user) {
  return h("a", { href: `#/subscriptions?${new URLSearchParams({ user: joinNames([user]) })}` }, user);
}

/** @param {Subscription} item */
function details(item) {
  return facts([
    ["User", item.user ? userLink(item.user) : "None"],
    ["Status", badge(item.status)],
    ["Channel", channelName(item.channel)],
    ["Address", h("code", {}, item.endpoint ?? item.token ?? item.fid)],
    ["Topics", joinNames(item.topics) || "None"],
    ["Locale", item.locale],
    ["Time zone", item.timezone],
    ["Registered", moment(item.registered_at)],
  ]);
}

/** @type {Page} */
export function subscriptionPage({ id, signal }) {
  const [alert, actions] = [new Alert(), h("div", { class: "actions" })];
  const content = h("section", { class: "card" }, empty("Loading…"));
  const nextSignal = latestOnly(signal);

  function load() {
    const signal = nextSignal();
    alert.persist(signal, async () => {
      /** @type {Subscription | null} */
      const item = await api("GET", `subscriptions/${encodeURIComponent(id)}`, { signal }).catch((error) => {
        if (error instanceof Problem && error.status === 404) return null;
        throw error;
      });
      fill(content, item ? details(item) : empty("No such subscription", "It was deleted, or its user was erased."));
      fill(actions, item && [
        button("Edit topics", () => editTopics(item).then(load), { "data-key": joinNames(item.topics) }),
        button("Delete", () => remove(item).then(load), { class: "danger" }),
      ]);
    });
  }

  load();
  return [pageHeader("Subscription", h("code", {}, id), actions), alert.element, content];
}
