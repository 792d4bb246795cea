// One user: their attributes, mutes and devices, and what they were sent.

import { Alert } from "../lib/alert.js";
import { api, fitsInPath, nullIfMissing, userPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { addressOf, channelName, dotted, moment } from "../lib/format.js";
import { joinNames } from "../lib/typed.js";
import { badge, button, card, empty, mutedText, pageHeader, table } from "../lib/widgets.js";
import { attributesCard } from "../parts/attributes.js";
import { eraseUser } from "../parts/erasure.js";
import { subscriptionLink } from "../parts/links.js";
import { mutesCard } from "../parts/mutes.js";
import { userDeliveries } from "../parts/user-deliveries.js";

/** @import { Page, Subscription, User } from "../lib/types.js" */

const UNKNOWN = "No device and no attribute has this user's id. Letter case counts. Any history of theirs is below.";
const DAMAGED = "This user's stored record cannot be read, so their attributes and mutes are not known. "
  + "The command “fanfare doctor” says how to repair it.";
/** The addresses of one provider start alike, so it is their end that tells them apart. */
const ADDRESS_END = 16;

/** @param {string} [address] */
function addressEnd(address = "") {
  return address.length > ADDRESS_END ? `…${address.slice(-ADDRESS_END)}` : address;
}

/** @param {Subscription} device */
function deviceRow(device) {
  const { status, muted } = device;
  const about = dotted([device.live_activity && "Live Activity", device.locale, device.timezone]);
  const since = moment(device.inactive_since ?? device.registered_at);
  return [
    [subscriptionLink(device.id), h("small", {}, addressEnd(addressOf(device)))],
    [channelName(device.channel), h("small", {}, about)],
    [joinNames(device.topics) || "–", h("small", {}, muted.length > 0 && `Mutes ${joinNames(muted)}`)],
    [badge(status), h("small", {}, device.inactive_since ? `Since ${since}` : `Registered ${since}`)],
  ];
}

/** @param {Subscription[]} devices */
function devicesCard(devices) {
  if (devices.length === 0) return card("Devices", mutedText("None, so nothing can be sent to this user."));
  return card("Devices", table(["Subscription", "Channel", "Topics", "Status"], devices.map(deviceRow)));
}

/** @type {Page} */
export function userPage({ query, signal }) {
  const name = query.get("user") ?? "";
  if (!fitsInPath(name)) return [pageHeader(`User ${name}`, "A browser cannot ask for this id. Use the API.")];
  const path = userPath(name);
  const alert = new Alert();
  const remark = h("p", { class: "caution" });
  const content = h("div", { class: "stack" }, empty("Loading…"));

  alert.follow(signal, async (signal) => {
    /** @type {User | null} */
    const user = await api("GET", path, { signal }).catch(nullIfMissing);
    fill(remark, !user && UNKNOWN, user?.damaged && DAMAGED);
    fill(content,
      !user?.damaged && attributesCard("Attributes", path, user?.attributes ?? {}),
      !user?.damaged && mutesCard(path, user?.muted ?? []),
      devicesCard(user?.subscriptions ?? []));
  });

  // It is offered for an unknown user too, who may still have a history.
  const erase = button("Erase", () => eraseUser(name), { class: "danger" });
  return [
    pageHeader(`User ${name}`, h("a", { href: "#/users" }, "Find another user"), erase),
    alert.element,
    remark,
    content,
    userDeliveries(path, signal),
  ];
}
