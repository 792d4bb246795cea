// One user: their attributes and their devices.

import { Alert } from "../lib/alert.js";
import { api, nullIfMissing, userPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { channelName, moment } from "../lib/format.js";
import { latestOnly } from "../lib/timing.js";
import { joinNames } from "../lib/typed.js";
import { badge, button, card, empty, pageHeader, table } from "../lib/widgets.js";
import { attributesCard } from "../parts/attributes.js";
import { eraseUser } from "../parts/subscription-changes.js";

/** @import { Page, Subscription } from "../lib/types.js" */

/** @param {Subscription[]} subscriptions */
function devices(subscriptions) {
  const rows = subscriptions.map(({ id, channel, locale, timezone, topics, status, registered_at: registered }) => [
    h("a", { href: `#/subscriptions/${id}` }, h("code", {}, id)),
    [channelName(channel), h("small", {}, [locale, timezone].filter(Boolean).join(" · "))],
    joinNames(topics) || "–",
    [badge(status), h("small", {}, `Registered ${moment(registered)}`)],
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

  async function erase() {
    fill(notice, await eraseUser(joinNames([name])));
    load();
  }

  function load() {
    const signal = nextSignal();
    alert.persist(signal, async () => {
      /** @type {{ attributes: Record<string, unknown>, subscriptions: Subscription[] } | null} */
      const user = await api("GET", userPath(name), { signal }).catch(nullIfMissing);
      const missing = empty("No such user", "Letter case counts. Adding an attribute makes the user.");
      fill(content,
        !user && h("div", { class: "card" }, missing),
        attributesCard("Attributes", userPath(name), user?.attributes ?? {}, load),
        user && devices(user.subscriptions));
      fill(actions, user && button("Erase", erase, { class: "danger" }));
    });
  }

  load();
  const header = pageHeader(`User ${name}`, h("a", { href: "#/users" }, "Find another user"), actions);
  return [header, notice, alert.element, content];
}
