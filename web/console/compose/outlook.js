// What a draft would do, as it is typed: whom it reaches, when, with what warnings, and in which provider messages.

import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { channelName, counted, moment, number } from "../lib/format.js";
import { indented } from "../lib/json.js";
import { isAbort, isPassing, plainly } from "../lib/problem.js";
import { latestOnly } from "../lib/timing.js";
import { facts } from "../lib/widgets.js";
import { warningList } from "../parts/warnings.js";

/** @import { AudienceSize, ProviderMessage, Visit, Warning } from "../lib/types.js" */
/** @import { Pointer } from "./pointer.js" */
/** @import { Reading } from "./reading.js" */

/** @param {string} text */
const aside = (text) => h("p", { class: "muted" }, text);

/** @param {AudienceSize} size @param {string[]} served */
function reach({ total, channels, warnings }, served) {
  const rows = Object.entries(channels).map(([channel, count]) =>
    [channelName(channel), number(count) + (count > 0 && !served.includes(channel) ? " (no credentials)" : "")]);
  const nobody = total === 0 && h("p", { class: "caution" }, "Nobody is in this audience now.");
  return [h("p", { class: "total" }, counted(total, "recipient")), nobody || facts(rows), warningList(warnings)];
}

/** @param {Record<string, ProviderMessage>} messages */
function providerMessages(messages) {
  return Object.entries(messages).flatMap(([channel, { size, limit, ...shown }]) => {
    // A dry run's numbers keep their digits, and so are JSON rather than numbers.
    const [used, most] = [size, limit].map((bytes) => number(Number(JSON.stringify(bytes))));
    return [
      h("h3", {}, channelName(channel), h("small", {}, `${used} of ${most} bytes`)),
      h("pre", { tabindex: 0 }, indented(shown)),
    ];
  });
}

/** The schedule may be folded away, so it is repeated beside the button. @param {Reading} reading */
export function timing({ message: { send_at: start, local_time: local, local_date: date, category, rate } }) {
  const parts = [
    Date.parse(start) > Date.now() ? `Starts ${moment(start)}` : "Starts at once",
    local && `due ${date ? `on ${date} ` : ""}at ${local} on each recipient's clock`,
    category && `under the rules of “${category}”`,
    rate && `${number(rate)} a second`,
  ];
  const late = " Whoever is past that time at the start gets it a day later. To name the day, give a local date.";
  return `${parts.filter(Boolean).join(", ")}.${start && local && !date ? late : ""}`;
}

/** @param {Visit} visit @param {Pointer} pointer */
export function outlook({ account, signal }, pointer) {
  const [countAlert, dryRunAlert] = [new Alert(), new Alert()];
  const [size, warned] = [h("div", { class: "stack tight", role: "status" }), h("div", { role: "status" })];
  const messages = h("div", { class: "stack tight" });
  const [nextCount, nextDryRun] = [latestOnly(signal), latestOnly(signal)];
  let countedAudience = "";

  /** @param {Reading} reading */
  function count({ audience }) {
    // Counting walks the whole audience, so it is not repeated while the message is typed.
    if (JSON.stringify(audience) === countedAudience) return;
    countedAudience = JSON.stringify(audience);
    const signal = nextCount();
    countAlert.persist(signal, async () => {
      fill(size, aside(audience ? "Counting…" : "Choose an audience to see its size."));
      if (!audience) return;
      try {
        fill(size, reach(await api("POST", "audience/count", { body: audience, signal }), account.channels));
      } catch (error) {
        if (!isAbort(error)) fill(size);
        throw error;
      }
    });
  }

  /** @param {Reading} reading */
  function dryRun({ message, narrowing, hasMessage }) {
    const signal = nextDryRun();
    dryRunAlert.persist(signal, async () => {
      if (!hasMessage) {
        fill(warned);
        return fill(messages, aside("Finish the message to see what each provider would get."));
      }
      // For nobody, which gives the same messages without another count.
      const body = { ...message, audience: { subscriptions: [], ...narrowing }, dry_run: true };
      /** @type {{ messages: Record<string, ProviderMessage>, warnings?: Warning[] }} */
      const answer = await api("POST", "broadcasts", { body, signal }).catch((error) => {
        if (isAbort(error) || isPassing(error)) throw error;
        return { messages: {}, warnings: [{ detail: plainly(error) }] };
      });
      const warnings = (answer.warnings ?? []).filter(({ code }) => code !== "no_recipients");
      fill(warned, warningList(warnings.map((one) => ({ ...one, detail: pointer.labelled(one.detail) }))));
      fill(messages, providerMessages(answer.messages));
    });
  }

  return {
    size: [size, countAlert.element],
    warnings: warned,
    messages: [dryRunAlert.element, messages],
    /** @param {Reading} reading */
    update(reading) {
      count(reading);
      dryRun(reading);
    },
  };
}
