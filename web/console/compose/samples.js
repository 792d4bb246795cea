// What the templates give for some of the audience, or for a user who is named.

import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { channelName, dotted } from "../lib/format.js";
import { isAbort, isPassing } from "../lib/problem.js";
import { may } from "../lib/rights.js";
import { latestOnly } from "../lib/timing.js";
import { parseName } from "../lib/typed.js";
import { card, field, mutedText, prose } from "../lib/widgets.js";
import { templateFailure } from "../lib/wording.js";
import { userLink } from "../parts/links.js";
import { preview } from "../parts/preview.js";

/** @import { Sample } from "../lib/types.js" */
/** @import { Reading } from "./reading.js" */

const MOST_SHOWN = 4;

/** @param {Sample} sample */
function samplePreview({ user, channel, locale, variant, notification, error }) {
  const failure = error && h("p", { class: "caution" }, "Gets nothing. ", prose(templateFailure(error)));
  return h("div", { class: "stack tight" },
    h("h3", {}, user ? userLink(user) : "No user", h("small", {}, dotted([channelName(channel), locale, variant]))),
    failure || preview(notification, "No notification."));
}

/** Those for whom the template fails come first. @param {Sample[]} all */
function previews(all) {
  const failed = all.filter(({ error }) => error);
  const others = all.filter(({ error }) => !error);
  return h("div", { class: "row" }, [...failed, ...others].slice(0, MOST_SHOWN).map(samplePreview));
}

/** @param {object} message @param {object} audience @param {AbortSignal} signal @returns {Promise<Sample[]>} */
export async function samplesOf(message, audience, signal) {
  // The texts are worth seeing even if the audience is above its ceiling.
  const body = { ...message, audience, max_recipients: undefined, dry_run: true };
  const dryRun = await api("POST", "broadcasts", { body, signal });
  return dryRun.samples ?? [];
}

/** @param {string} user @param {Record<string, any>} audience @param {AbortSignal} signal */
async function isInAudience(user, audience, signal) {
  if (audience.users && !audience.users.includes(user)) return false;
  // `all` cannot stand beside `users`, which narrows it anyway.
  const body = { ...audience, all: undefined, users: [user] };
  const { total } = await api("POST", "audience/count", { body, signal });
  return total > 0;
}

/** @param {string} user @param {Reading} reading @param {AbortSignal} signal */
async function previewsForUser(user, { audience, message }, signal) {
  const all = await samplesOf(message, { users: [user] }, signal);
  if (all.length === 0) return [mutedText(`“${user}” has no active device.`)];
  // A count knows nothing of Live Activity tokens.
  const isOutside = audience && !message.live_activity && !(await isInAudience(user, audience, signal));
  const caution = `“${user}” is not in the audience, and will not get this.`;
  return [isOutside && h("p", { class: "caution" }, caution), previews(all)];
}

/** @param {AbortSignal} signal */
export function samples(signal) {
  const alert = new Alert();
  const nextSignal = latestOnly(signal);
  const userInput = h("input", { type: "search", autocomplete: "off", autocapitalize: "off" });
  const list = h("div", { class: "stack", "aria-live": "polite" });
  /** A dry run counts its whole audience, so those who were found stand in for it while the message is typed. */
  let found = { audience: "", subscriptions: /** @type {string[]} */ ([]) };

  /** @param {Reading} reading @param {AbortSignal} signal */
  async function previewsForAudience({ audience, message }, signal) {
    if (!audience) return [mutedText("Choose an audience, or name a user.")];
    const audienceJson = JSON.stringify(audience);
    const standIn = found.audience === audienceJson ? { subscriptions: found.subscriptions } : audience;
    const all = await samplesOf(message, standIn, signal);
    found = { audience: audienceJson, subscriptions: all.map(({ subscription }) => subscription) };
    return [all.length > 0 ? previews(all) : mutedText("Nobody is in the audience.")];
  }

  /** @param {Reading} reading @param {AbortSignal} signal */
  async function render(reading, signal) {
    const unfinished = [mutedText("Finish the message to see it as each person would.")];
    if (!reading.hasMessage) return unfinished;
    const user = parseName(userInput.value);
    try {
      return user ? await previewsForUser(user, reading, signal) : await previewsForAudience(reading, signal);
    } catch (error) {
      if (isAbort(error) || isPassing(error)) throw error;
      // The reason for a refusal is shown beside the button.
      return unfinished;
    }
  }

  const userField = field("Preview for user", userInput, "Empty shows the first few of the audience.");
  return {
    element: card("Personal previews", userField, alert.element, list),
    /** @param {Reading} reading */
    update(reading) {
      const latest = nextSignal();
      if (!reading.message.template || !may("subscribers")) return;
      alert.persist(latest, async () => fill(list, await render(reading, latest)));
    },
  };
}
