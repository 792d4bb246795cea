// What a draft would do, as it is typed: whom it reaches, when, with what warnings, and in which provider messages.

import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { channelName, counted, moment, number, rateNumber } from "../lib/format.js";
import { indented } from "../lib/json.js";
import { Problem, isPassing } from "../lib/problem.js";
import { latestOnly } from "../lib/timing.js";
import { facts, mutedText } from "../lib/widgets.js";
import { warningList } from "../parts/warnings.js";

/** @import { AudienceSize, ProviderMessage, Visit, Warning } from "../lib/types.js" */
/** @import { Doubt } from "./doubts.js" */
/** @import { Pointer } from "./pointer.js" */
/** @import { Reading } from "./reading.js" */

/** @param {AudienceSize} size @param {string[]} served */
export function reach({ total, channels }, served) {
  const rows = Object.entries(channels).map(([channel, count]) =>
    [channelName(channel), number(count) + (count > 0 && !served.includes(channel) ? " (no credentials)" : "")]);
  const nobody = total === 0 && h("p", { class: "caution" }, "Nobody is in this audience now.");
  return [h("p", { class: "total" }, counted(total, "recipient")), nobody || facts(rows)];
}

/** @param {Record<string, ProviderMessage>} messages */
function providerMessages(messages) {
  return Object.entries(messages).flatMap(([channel, { size, limit, ...shown }]) => {
    // A dry run's numbers keep their digits, and so are JSON rather than numbers.
    const used = number(Number(JSON.stringify(size)));
    const most = number(Number(JSON.stringify(limit)));
    return [
      h("h3", {}, channelName(channel), h("small", {}, `${used} of ${most} bytes`)),
      h("pre", { tabindex: 0 }, indented(shown)),
    ];
  });
}

/** The schedule may be folded away, so it is repeated beside the button. @param {Reading} reading */
export function timing({ message }) {
  const { send_at: start, local_time: local, local_date: date, category, rate, digest, reference } = message;
  const isLater = Date.parse(start) > Date.now();
  const day = date ? `on ${date} ` : "";
  const parts = [
    isLater && `Starts ${moment(start)}`,
    !isLater && !local && (digest ? `Waits up to ${digest} for others of its reference` : "Starts at once"),
    local && `${isLater ? "due" : "Due"} ${day}at ${local} on each recipient's clock`,
    category && `under the rules of “${category}”`,
    rate && `${rateNumber(rate)} a second`,
    reference && !digest && `in place of any unfinished broadcast of “${reference}”`,
  ];
  const late = " Whoever is past that time at the start gets it a day later. To name the day, give a local date.";
  return `${parts.filter(Boolean).join(", ")}.${start && local && !date ? late : ""}`;
}

/**
 * An audience of nobody, which gives the same messages without another count. It keeps the topics and the users, so
 * that the service can say which of them it does not know.
 * @param {Reading} reading
 */
function emptyAudience({ audience, narrowing }) {
  return { ...narrowing, topics: audience?.topics, users: audience?.users, subscriptions: [] };
}

/**
 * A Live Activity has tokens of its own, which only a dry run counts.
 * @param {Reading} reading
 * @param {AbortSignal} signal
 * @returns {Promise<AudienceSize>}
 */
async function countAudience({ audience, message }, signal) {
  if (!message.live_activity) return api("POST", "audience/count", { body: audience, signal });
  const body = { ...message, audience, max_recipients: undefined, dry_run: true };
  const dryRun = await api("POST", "broadcasts", { body, signal });
  return dryRun.audience;
}

/** @param {Visit} visit @param {Pointer} pointer */
export function outlook({ account, signal }, pointer) {
  const countAlert = new Alert();
  const dryRunAlert = new Alert();
  const size = h("div", { class: "stack tight reach", role: "status" });
  const warned = h("div", { role: "status" });
  const messages = h("div", { class: "stack tight" });
  const nextCount = latestOnly(signal);
  const nextDryRun = latestOnly(signal);
  const overCeiling = h("p", { class: "caution", role: "status" });
  let countedAudience = "";
  let total = 0;
  let ceiling = Infinity;
  /** Both calls may warn of the same thing, so their warnings share one list. */
  const warnings = { ofCount: /** @type {Doubt[]} */ ([]), ofDryRun: /** @type {Doubt[]} */ ([]) };

  /** @param {keyof typeof warnings} source @param {Doubt[]} found */
  function warn(source, found) {
    warnings[source] = found;
    fill(warned, warningList([...warnings.ofCount, ...warnings.ofDryRun]));
  }

  /** @param {unknown} error @returns {Doubt[]} */
  function refusalAsWarning(error) {
    if (!(error instanceof Problem) || isPassing(error)) throw error;
    return [{ field: null, detail: pointer.explained(error) }];
  }

  function drawCeiling() {
    const text = `That is above the limit of ${counted(ceiling, "recipient")}, so nothing would be sent.`;
    fill(overCeiling, total > ceiling && text);
  }

  /** @param {Reading} reading */
  function count(reading) {
    const { audience, message } = reading;
    const activity = message.live_activity;
    const isCountable = audience && (!activity || reading.hasMessage);
    // Counting walks the whole audience, so it is not repeated while an ordinary message is typed.
    const wanted = JSON.stringify([audience, activity && message]);
    if (wanted === countedAudience) return;
    countedAudience = wanted;
    total = 0;
    const signal = nextCount();
    warn("ofCount", []);
    const advice = audience ? "Finish the Live Activity to see its reach." : "Choose an audience to see its size.";
    fill(size, mutedText(isCountable ? "Counting…" : advice));
    if (!isCountable) return countAlert.clear();
    countAlert.persist(signal, async () => {
      try {
        const answer = await countAudience(reading, signal);
        total = answer.total;
        fill(size, reach(answer, account.channels));
        drawCeiling();
        warn("ofCount", pointer.reworded(answer.warnings));
      } catch (error) {
        signal.throwIfAborted();
        fill(size);
        warn("ofCount", refusalAsWarning(error));
      }
    });
  }

  /** @param {Reading} reading */
  function dryRun(reading) {
    const signal = nextDryRun();
    const unfinished = () => fill(messages, mutedText("Finish the message to see what each provider would get."));
    if (!reading.hasMessage) {
      dryRunAlert.clear();
      warn("ofDryRun", []);
      return unfinished();
    }
    const body = { ...reading.message, audience: emptyAudience(reading), dry_run: true };
    dryRunAlert.persist(signal, async () => {
      try {
        /** @type {{ messages: Record<string, ProviderMessage>, warnings?: Warning[] }} */
        const answer = await api("POST", "broadcasts", { body, signal });
        fill(messages, providerMessages(answer.messages));
        warn("ofDryRun", pointer.reworded(answer.warnings?.filter(({ code }) => code !== "no_recipients")));
      } catch (error) {
        warn("ofDryRun", refusalAsWarning(error));
        unfinished();
      }
    });
  }

  return {
    size: [size, overCeiling, countAlert.element],
    warnings: warned,
    messages: [dryRunAlert.element, messages],
    count,
    dryRun,
    /** @param {Reading} reading */
    update(reading) {
      ceiling = Math.min(reading.message.max_recipients ?? Infinity, account.grant?.max_recipients ?? Infinity);
      count(reading);
      drawCeiling();
      dryRun(reading);
    },
  };
}
