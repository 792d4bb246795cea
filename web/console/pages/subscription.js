// One subscription, which is where a delivery leads.

import { Alert } from "../lib/alert.js";
import { api, nullIfMissing } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { channelName, moment } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { latestOnly } from "../lib/timing.js";
import { joinNames } from "../lib/typed.js";
import { badge, button, empty, facts, pageHeader } from "../lib/widgets.js";
import { attributesCard } from "../parts/attributes.js";
import { mutesCard } from "../parts/mutes.js";
import { editTopics, remove } from "../parts/subscription-changes.js";
import { userLink } from "../parts/links.js";

/** @import { Page, Subscription } from "../lib/types.js" */

/** @param {Subscription} item */
function details(item) {
  return facts([
    ["User", item.user ? userLink(item.user) : "None"],
    ["Status", badge(item.status)],
    ["Channel", channelName(item.channel)],
    ["Address", h("code", {}, item.endpoint ?? item.token ?? item.fid)],
    ["Bundle id", item.bundle_id],
    ["Kind", item.voip && "VoIP token"],
    ["Topics", joinNames(item.topics) || "None"],
    ["Locale", item.locale],
    ["Time zone", item.timezone],
    ["Registered", moment(item.registered_at)],
    ["Inactive since", item.inactive_since && moment(item.inactive_since)],
  ]);
}

/** @type {Page} */
export function subscriptionPage({ id, signal }) {
  const [alert, actions, own] = [new Alert(), h("div", { class: "actions" }), h("div", { class: "stack" })];
  const content = h("section", { class: "card" }, empty("Loading…"));
  const nextSignal = latestOnly(signal);

  function load() {
    const signal = nextSignal();
    alert.persist(signal, async () => {
      /** @type {Subscription | null} */
      const item = await api("GET", `subscriptions/${encodeURIComponent(id)}`, { signal }).catch(nullIfMissing);
      fill(content, item ? details(item) : empty("No such subscription", "It was deleted, or its user was erased."));
      fill(own, item && [
        attributesCard("Its own attributes", `subscriptions/${item.id}`, item.attributes, load),
        mutesCard(`subscriptions/${item.id}`, item.muted, load),
      ]);
      fill(actions, item && [
        may("register") &&
          button("Edit topics", () => editTopics(item).then(load), { "data-key": joinNames(item.topics) }),
        button("Delete", () => remove(item).then(load), { class: "danger" }),
      ]);
    });
  }

  load();
  return [pageHeader("Subscription", h("code", {}, id), actions), alert.element, content, own];
}
