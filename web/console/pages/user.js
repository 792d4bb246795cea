// One user: their attributes, mutes and devices, and what they were sent.

import { Alert } from "../lib/alert.js";
import { api, nullIfMissing, userPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { channelName, moment } from "../lib/format.js";
import { latestOnly, poll } from "../lib/timing.js";
import { joinNames } from "../lib/typed.js";
import { badge, button, card, empty, pageHeader, table } from "../lib/widgets.js";
import { attributesCard } from "../parts/attributes.js";
import { mutesCard } from "../parts/mutes.js";
import { eraseUser } from "../parts/subscription-changes.js";
import { userDeliveries } from "../parts/user-deliveries.js";

/** @import { Page, Subscription } from "../lib/types.js" */

const REFRESH_MS = 10_000;

/** @param {Subscription[]} subscriptions */
function devices(subscriptions) {
  const rows = subscriptions.map(({ id, channel, locale, timezone, topics, muted, status, ...times }) => [
    h("a", { href: `#/subscriptions/${id}` }, h("code", {}, id)),
    [channelName(channel), h("small", {}, [locale, timezone].filter(Boolean).join(" · "))],
    [joinNames(topics) || "–", h("small", {}, muted.length > 0 && `Mutes ${joinNames(muted)}`)],
    [
      badge(status),
      h("small", {}, `${status === "active" ? "Registered" : "Since"} `,
        moment(times.inactive_since ?? times.registered_at)),
    ],
  ]);
  const none = h("p", { class: "muted" }, "None, so nothing can be sent to this user.");
  return card("Devices", rows.length > 0 ? table(["Subscription", "Channel", "Topics", "Status"], rows) : none);
}

/** @type {Page} */
export function userPage({ query, signal }) {
  const name = query.get("user") ?? "";
  const [alert, actions] = [new Alert(), h("div", { class: "actions" })];
  const notice = h("p", { class: "notice", role: "status" });
  const content = h("div", { class: "stack" }, empty("Loading…"));
  const nextSignal = latestOnly(signal);
  const sent = userDeliveries(`users/${encodeURIComponent(name)}`, signal);

  async function erase() {
    fill(notice, await eraseUser(joinNames([name])));
    load();
    sent.load();
  }

  function load() {
    const signal = nextSignal();
    alert.persist(signal, async () => {
      /** @type {{ attributes: Record<string, unknown>, muted: string[], subscriptions: Subscription[] } | null} */
      const user = await api("GET", userPath(name), { signal }).catch(nullIfMissing);
      const missing = empty("No such user", "Letter case counts. Adding an attribute makes the user.");
      fill(content,
        !user && h("div", { class: "card" }, missing),
        attributesCard("Attributes", userPath(name), user?.attributes ?? {}, load),
        mutesCard(userPath(name), user?.muted ?? [], load),
        user && devices(user.subscriptions));
      fill(actions, user && button("Erase", erase, { class: "danger" }));
    });
  }

  load();
  poll(signal, REFRESH_MS, sent.load);
  const header = pageHeader(`User ${name}`, h("a", { href: "#/users" }, "Find another user"), actions);
  return [header, notice, alert.element, content, sent.element];
}
