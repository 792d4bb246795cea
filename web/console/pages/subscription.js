// One subscription, which is where a delivery leads.

import { Alert } from "../lib/alert.js";
import { api, nullIfMissing } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { addressOf, channelName, moment, tokenKind } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { joinNames } from "../lib/typed.js";
import { badge, button, empty, facts, pageHeader } from "../lib/widgets.js";
import { attributesCard } from "../parts/attributes.js";
import { userLink } from "../parts/links.js";
import { mutesCard } from "../parts/mutes.js";
import { deleteSubscription, editTopics } from "../parts/subscription-changes.js";

/** @import { Page, Subscription } from "../lib/types.js" */

const DAMAGED = "Its stored record cannot be read, so nothing is sent to it. Register the device again, or delete it.";

/** @param {Subscription} subscription */
function details(subscription) {
  const address = addressOf(subscription);
  return facts([
    ["User", subscription.user ? userLink(subscription.user) : "None"],
    ["Status", badge(subscription.status)],
    ["Channel", channelName(subscription.channel)],
    ["Address", address && h("code", {}, address)],
    ["Bundle id", subscription.bundle_id],
    ["Kind", tokenKind(subscription)],
    ["Topics", joinNames(subscription.topics) || "None"],
    ["Locale", subscription.locale],
    ["Time zone", subscription.timezone],
    ["Registered", moment(subscription.registered_at)],
    ["Inactive since", subscription.inactive_since && moment(subscription.inactive_since)],
  ]);
}

/** @param {Subscription} subscription */
function cards(subscription) {
  const path = `subscriptions/${subscription.id}`;
  const about = h("section", { class: "card" }, details(subscription));
  if (subscription.status === "damaged") return [h("p", { class: "caution" }, DAMAGED), about];
  return [
    about,
    attributesCard("Its own attributes", path, subscription.attributes),
    mutesCard(path, subscription.muted),
  ];
}

/** @param {Subscription} subscription */
function buttons(subscription) {
  const mayEdit = may("register") && subscription.status !== "damaged";
  return [
    mayEdit && button("Edit topics", () => editTopics(subscription), { "data-key": joinNames(subscription.topics) }),
    button("Delete", () => deleteSubscription(subscription), { class: "danger" }),
  ];
}

/** @param {string} title @param {string} [advice] */
const emptyCard = (title, advice) => h("section", { class: "card" }, empty(title, advice));

/** @type {Page} */
export function subscriptionPage({ id, signal }) {
  const alert = new Alert();
  const actions = h("div", { class: "actions" });
  const content = h("div", { class: "stack" }, empty("Loading…"));
  alert.follow(signal, async (signal) => {
    /** @type {Subscription | null} */
    const subscription = await api("GET", `subscriptions/${encodeURIComponent(id)}`, { signal }).catch(nullIfMissing);
    const missing = emptyCard("No such subscription", "It was deleted, or its user was erased.");
    fill(content, subscription ? cards(subscription) : missing);
    fill(actions, subscription && buttons(subscription));
  });
  return [pageHeader("Subscription", h("code", {}, id), actions), alert.element, content];
}
