// What the search box found: a user, a subscription by its id or its address, and broadcasts.

import { Alert } from "../lib/alert.js";
import { api, fitsInPath, nullIfMissing, nullIfUnreadable, userPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { mayOpen } from "../lib/rights.js";
import { parseName } from "../lib/typed.js";
import { card, mutedText, pageHeader } from "../lib/widgets.js";
import { broadcastTable } from "../parts/broadcast-table.js";
import { userLink } from "../parts/links.js";
import { PagedList } from "../parts/paged-list.js";
import { searchable, searchedText } from "../parts/search-box.js";
import { subscriptionTable } from "../parts/subscription-table.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Broadcast, Page, Subscription, User } from "../lib/types.js" */

const SUBSCRIPTION_ID = /^sub_[\da-f]+$/i;
const BROADCAST_ID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
/** No user's id and no broadcast's name is longer. */
const LONGEST_NAME_BYTES = 255;

/** @param {string} text */
const couldBeName = (text) => new Blob([text]).size <= LONGEST_NAME_BYTES;

/** @param {string} name @param {AbortSignal} signal */
async function findUser(name, signal) {
  if (!name || !fitsInPath(name) || !couldBeName(name)) return mutedText("No user has this id.");
  /** @type {User | null} */
  const user = await api("GET", userPath(name), { signal }).catch(nullIfMissing);
  if (user?.damaged) return h("p", { class: "value" }, userLink(name), " has a damaged record.");
  if (user) {
    const attributes = counted(Object.keys(user.attributes).length, "attribute");
    const devices = counted(user.subscriptions.length, "device");
    return h("p", { class: "value" }, userLink(name), ` has ${devices} and ${attributes}.`);
  }
  const history = await api("GET", `${userPath(name)}/deliveries`, { query: { limit: 1 }, signal });
  if (history.items.length > 0) return h("p", { class: "value" }, userLink(name), " has only a history.");
  if (history.next_cursor) return h("p", { class: "value" }, userLink(name), " has no device, but may have a history.");
  return mutedText("No user has this id. It must be whole, and letter case counts.");
}

/** @param {string} text @param {AbortSignal} signal */
async function findSubscription(text, signal) {
  /** @type {Subscription | null} */
  const byId = SUBSCRIPTION_ID.test(text)
    ? await api("GET", `subscriptions/${text.toLowerCase()}`, { signal }).catch(nullIfMissing)
    : null;
  if (byId) return subscriptionTable([byId]);
  const { items } = await api("GET", "subscriptions", { query: { address: text }, signal });
  return items.length > 0 ? subscriptionTable(items) : mutedText("No subscription has this id, token or endpoint.");
}

/** @param {string} id @param {AbortSignal} signal */
async function findBroadcast(id, signal) {
  const broadcast = await api("GET", `broadcasts/${id.toLowerCase()}`, { signal }).catch(nullIfUnreadable);
  return broadcast ? broadcastTable([broadcast]) : mutedText("This key sees no broadcast with this id.");
}

/** @param {string} title @param {AbortSignal} signal @param {(signal: AbortSignal) => Promise<Child>} find */
function resultCard(title, signal, find) {
  const alert = new Alert();
  const result = h("div", { class: "list", tabindex: -1 }, mutedText("Searching…"));
  alert.follow(signal, async (latest) => fill(result, await find(latest)));
  return card(title, alert.element, result);
}

/** @param {Broadcast[]} items */
function renderBroadcasts(items) {
  return items.length > 0 ? broadcastTable(items) : mutedText("No broadcast has this in its name or title.");
}

/** @param {string} text @param {AbortSignal} signal */
function broadcastsCard(text, signal) {
  if (BROADCAST_ID.test(text)) return resultCard("Broadcasts", signal, (latest) => findBroadcast(text, latest));
  if (!couldBeName(text)) return card("Broadcasts", renderBroadcasts([]));
  const query = () => ({ q: text });
  const list = new PagedList({ path: "broadcasts", limit: 10, query, render: renderBroadcasts, signal });
  list.load();
  return card("Broadcasts", list.element);
}

/** @type {Page} */
export function searchPage({ query, signal }) {
  const text = searchedText(query).trim();
  if (!text) return [pageHeader("Search", `Type into the box above to find a ${searchable()}.`)];
  return [
    pageHeader("Search", `Results for “${text}”`),
    mayOpen("users") && resultCard("User", signal, (latest) => findUser(parseName(text), latest)),
    mayOpen("subscriptions") && resultCard("Subscription", signal, (latest) => findSubscription(text, latest)),
    mayOpen("broadcasts") && broadcastsCard(text, signal),
  ];
}
