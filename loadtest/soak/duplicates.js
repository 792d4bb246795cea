// Finds the cause of each repeated message from when the earlier one was answered. No I/O.

import { byRecipient, isAccepted } from "./audit.js";
import { LATENCY_MS } from "./weather.js";

/**
 * @typedef {import("./audit.js").Call} Call
 * @typedef {import("./cluster.js").Blow} Blow
 * @typedef {import("./weather.js").Spell} Spell
 * @typedef {{ first: Call, repeat: Call }} Duplicate
 * @typedef {{ blow?: Blow, spell?: Spell, isExcused: boolean }} Cause
 */

/** A crash may repeat the calls in flight, and those answered this long before it. */
export const PROMISED_MS = 250;
/** The sandbox may read a call, or act on a fault, this much after it was sent. */
const SLACK_MS = 200;
const SLOW_MS = 1000;

/**
 * @param {Call} call
 * @param {Spell[]} spells
 */
function answeredAt({ at, name, service }, spells) {
  const due = at + LATENCY_MS + (name.startsWith("slow") ? SLOW_MS : 0);
  const hang = spells.find((spell) => spell.name === "timeouts" && spell.service === service && spell.until > due);
  return hang && hang.from <= due ? hang.until : due;
}

/**
 * @param {Call[]} calls Of one broadcast, in order.
 * @returns {Duplicate[]}
 */
export function findDuplicates(calls) {
  const copies = [...byRecipient(calls.filter(isAccepted)).values()];
  return copies.flatMap((all) => all.slice(1).map((repeat, index) => ({ first: all[index], repeat })));
}

/**
 * Whether the promise lets `blow` repeat this call.
 * @param {Call} call
 * @param {Blow} blow
 * @param {Spell[]} spells
 */
export function isExposed(call, { kind, from, until }, spells) {
  return kind !== "stop" && call.at <= until + SLACK_MS && answeredAt(call, spells) >= from - PROMISED_MS;
}

/**
 * Where a crash and a lost answer would both explain it, the crash is charged.
 * @param {Duplicate} duplicate
 * @param {Blow[]} blows
 * @param {Spell[]} spells
 * @returns {Cause}
 */
export function explain({ first, repeat }, blows, spells) {
  const between = (/** @type {Blow | Spell} */ { from, until }) => first.at <= until + SLACK_MS && from <= repeat.at;
  const suspects = blows.filter(between);
  const blow = suspects.find((each) => isExposed(first, each, spells));
  if (blow) return { blow, isExcused: true };
  const spell = spells
    .filter((each) => each.losesAnswers && each.service === first.service && between(each))
    .find(({ from }) => answeredAt(first, spells) >= from - SLACK_MS);
  return spell ? { spell, isExcused: true } : { blow: suspects[0], isExcused: false };
}

/**
 * The promise is none for a clean stop, and for a kill no more than the calls that it exposed.
 * @param {Blow[]} blows
 * @param {Cause[]} causes Of all duplicates.
 * @param {Call[]} accepted
 * @param {Spell[]} spells
 * @returns {{ blow: Blow, repeated: number, allowed: number }[]} For each kill and stop.
 */
export function holdToPromise(blows, causes, accepted, spells) {
  return blows
    .filter(({ kind }) => kind === "kill" || kind === "stop")
    .map((blow) => ({
      blow,
      repeated: causes.filter((cause) => cause.blow === blow).length,
      allowed: accepted.filter((call) => isExposed(call, blow, spells)).length,
    }));
}
