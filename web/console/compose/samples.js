// What the templates give for some of the audience, or for a user who is named.

import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { channelName } from "../lib/format.js";
import { isAbort, isPassing } from "../lib/problem.js";
import { may } from "../lib/rights.js";
import { latestOnly } from "../lib/timing.js";
import { parseName } from "../lib/typed.js";
import { card, field, prose } from "../lib/widgets.js";
import { preview } from "../parts/preview.js";
import { userLink } from "../parts/links.js";

/** @import { Sample } from "../lib/types.js" */
/** @import { Reading } from "./reading.js" */

const MOST_SHOWN = 4;

/** @param {string} text */
const aside = (text) => h("p", { class: "muted" }, text);

/** @param {Sample} sample */
function shown({ user, channel, locale, variant, notification, error }) {
  const device = [channelName(channel), locale, variant].filter(Boolean).join(" · ");
  return h("div", { class: "stack tight" },
    h("h3", {}, user ? userLink(user) : "No user", h("small", {}, device)),
    error ? h("p", { class: "caution" }, "Gets nothing. ", prose(error)) : preview(notification, "No notification."));
}

/** @param {AbortSignal} signal */
export function samples(signal) {
  const [alert, nextSignal] = [new Alert(), latestOnly(signal)];
  const user = h("input", { type: "search", autocomplete: "off", autocapitalize: "off" });
  const list = h("div", { class: "row", "aria-live": "polite" });
  const element = card("Personal previews",
    field("Preview for user", user, "Empty shows the first few of the audience."), alert.element, list);
  /** A dry run counts its whole audience, so those who were found stand in for it while the message is typed. */
  let found = { audience: "", subscriptions: /** @type {string[]} */ ([]) };

  /** @param {Reading} reading @param {AbortSignal} signal */
  async function render({ audience, message }, signal) {
    const [named, key] = [parseName(user.value), JSON.stringify(audience)];
    if (!named && !audience) return [aside("Choose an audience, or name a user.")];
    const some = found.audience === key ? { subscriptions: found.subscriptions } : audience;
    const body = { ...message, audience: named ? { users: [named] } : some, dry_run: true };
    /** @type {Sample[]} */
    const all = (await api("POST", "broadcasts", { body, signal })).samples;
    if (!named) found = { audience: key, subscriptions: all.map(({ subscription }) => subscription) };
    if (all.length === 0) return [aside(named ? `“${named}” has no active device.` : "Nobody is in the audience.")];
    return all.toSorted((one, other) => Number(!one.error) - Number(!other.error)).slice(0, MOST_SHOWN).map(shown);
  }

  return {
    element,
    /** @param {Reading} reading */
    update(reading) {
      const signal = nextSignal();
      if (!reading.message.template || !may("subscribers")) return;
      const unfinished = () => [aside("Finish the message to see it as each person would.")];
      alert.persist(signal, async () => fill(list, reading.hasMessage ? await render(reading, signal).catch((error) => {
        if (isAbort(error) || isPassing(error)) throw error;
        // The reason is shown beside the button.
        return unfinished();
      }) : unfinished()));
    },
  };
}
