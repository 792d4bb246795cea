// Subscriptions as rows, for their list and for the search's results.

import { h } from "../lib/dom.js";
import { addressOf, channelName, dotted, moment } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { badge, rowButton, table } from "../lib/widgets.js";
import { subscriptionLink, userLink } from "./links.js";
import { deleteSubscription, editTopics } from "./subscription-changes.js";

/** @import { Subscription } from "../lib/types.js" */

const COLUMNS = ["Subscription", "Channel", "User", "Topics", "Status", ""];
const MOST_TOPICS = 4;

/** @param {string[]} topics */
function topicsCell(topics) {
  const more = topics.length - MOST_TOPICS;
  return [topics.slice(0, MOST_TOPICS).join(", ") || "–", more > 0 && h("small", {}, `and ${more} more`)];
}

/** @param {Subscription} subscription */
function row(subscription) {
  const { id, user, topics, status } = subscription;
  const address = addressOf(subscription);
  const mayEdit = may("register") && status !== "damaged";
  return [
    [subscriptionLink(id), h("small", { class: "clipped", title: address }, address)],
    [channelName(subscription.channel), h("small", {}, subscription.live_activity && "Live Activity")],
    [user ? userLink(user) : "–", h("small", {}, dotted([subscription.locale, subscription.timezone]))],
    topicsCell(topics),
    h("span", { title: `Registered ${moment(subscription.registered_at)}` }, badge(status)),
    [
      mayEdit && rowButton("Topics", id, () => editTopics(subscription), topics),
      rowButton("Delete", id, () => deleteSubscription(subscription)),
    ],
  ];
}

/** @param {Subscription[]} subscriptions */
export const subscriptionTable = (subscriptions) => table(COLUMNS, subscriptions.map(row));
