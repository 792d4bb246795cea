// Gathers the audits, and prints what they come to.

import { audit, isAccepted } from "./audit.js";
import { explain, findDuplicates, holdToPromise, PROMISED_MS } from "./duplicates.js";

/**
 * @typedef {import("./audit.js").Call} Call
 * @typedef {import("./cluster.js").Blow} Blow
 * @typedef {import("./weather.js").Spell} Spell
 */

const EXAMPLES = 10;
const BLOW_NAMES = {
  kill: "kill -9",
  stop: "SIGTERM",
  freeze: "freezes past the lease",
  "kill-primary": "kills of the primary",
  "step-down": "step-downs of the primary",
  crash: "crashes of the server",
  restart: "restarts of the server",
  promotion: "promotions of the standby",
};

/**
 * @param {string} label
 * @param {string[]} findings
 */
function printFindings(label, findings) {
  console.log([`${label}: ${findings.length}`, ...findings.slice(0, EXAMPLES)].join("\n  "));
}

/** @param {string[]} names */
function tally(names) {
  return [...Map.groupBy(names.toSorted(), String)].map(([name, all]) => `${name} ${all.length}`).join(", ") || "none";
}

export class Report {
  broadcasts = 0;
  oneUserSends = 0;
  recipients = 0;
  calls = 0;
  refusedTwice = 0;
  purged = 0;
  /** @type {string[]} */
  lost = [];
  /** @type {string[]} */
  miscounts = [];
  /** @type {import("./duplicates.js").Duplicate[]} */
  #duplicates = [];
  /** @type {Call[][]} */
  #accepted = [];

  /**
   * @param {import("./traffic.js").Sent} sent
   * @param {import("./audit.js").Delivery[]} deliveries
   * @param {Call[]} calls
   */
  add(sent, deliveries, calls) {
    const { lost, miscounts, refusedTwice } = audit(sent, deliveries, calls);
    const located = (/** @type {string} */ finding) => `broadcast ${sent.view.id}: ${finding}`;
    if (sent.view.audience.user_count === 1) this.oneUserSends++;
    else this.broadcasts++;
    this.recipients += sent.recipients.size;
    this.calls += calls.length;
    this.refusedTwice += refusedTwice;
    this.lost.push(...lost.map(located));
    this.miscounts.push(...miscounts.map(located));
    this.#duplicates.push(...findDuplicates(calls));
    this.#accepted.push(calls.filter(isAccepted));
  }

  /**
   * @param {Blow[]} blows
   * @param {Spell[]} spells
   * @returns {boolean} Whether they are within the promise.
   */
  #printDuplicates(blows, spells) {
    const causes = this.#duplicates.map((each) => ({ ...each, ...explain(each, blows, spells) }));
    const names = causes.map(({ blow, spell }) => (blow ? BLOW_NAMES[blow.kind] : (spell?.name ?? "no known cause")));
    console.log(`Duplicates: ${causes.length}\n  by cause: ${tally(names)}`);

    const held = holdToPromise(blows, causes, this.#accepted.flat(), spells);
    const kills = held.filter(({ blow }) => blow.kind === "kill");
    const perKill = kills.map(({ repeated }) => repeated);
    const exposed = kills.map(({ allowed }) => allowed);
    const spread = (/** @type {number[]} */ counts) =>
      `mean ${(counts.reduce((sum, count) => sum + count) / counts.length).toFixed(1)}, most ${Math.max(...counts)}`;
    console.log(`  for each kill: ${spread(perKill)}`);
    console.log(`  calls in flight on any node, or answered in the last ${PROMISED_MS} ms: ${spread(exposed)}`);
    const breaches = held
      .filter(({ repeated, allowed }) => repeated > allowed)
      .map(({ blow, repeated, allowed }) => {
        // A store that has just failed over is slow to write.
        const before = blows[blows.indexOf(blow) - 1];
        const when = before ? `, ${blow.from - before.until} ms after the last of the ${BLOW_NAMES[before.kind]}` : "";
        return `${BLOW_NAMES[blow.kind]} repeated ${repeated} calls, of ${allowed} allowed${when}`;
      });
    printFindings("Kills and stops with more duplicates than promised", breaches);

    const unexcused = causes.filter(({ isExcused }) => !isExcused);
    const described = unexcused.map(({ first, repeat, blow }) => {
      const then = blow ? `; ${BLOW_NAMES[blow.kind]} came ${blow.from - first.at} ms after the first` : "";
      return `${first.service}/${first.name} again after ${repeat.at - first.at} ms${then}`;
    });
    printFindings("Duplicates that no fault's timing excuses", described);
    return breaches.length === 0;
  }

  /**
   * @param {Blow[]} blows
   * @param {Spell[]} spells
   * @returns {number} The soak's exit code: 0 if it has passed, 3 if its only fault is too many duplicates, and else 1.
   */
  print(blows, spells) {
    console.log(`Broadcasts: ${this.broadcasts}, and one-user sends: ${this.oneUserSends}`);
    console.log(`Recipients: ${this.recipients}, in ${this.calls} calls`);
    console.log(`Faults of nodes and the store: ${tally(blows.map(({ kind }) => BLOW_NAMES[kind]))}`);
    console.log(`Faults of providers, beside constant GOAWAYs: ${tally(spells.map(({ name }) => name))}`);
    console.log(`Kills survived: ${blows.filter(({ kind }) => kind === "kill").length}`);
    printFindings("Recipients lost", this.lost);
    printFindings("Counts that disagree", this.miscounts);
    console.log(`Purged before the daily figures were checked again: ${this.purged}`);
    console.log(`Recorded as failed after two revoked tokens: ${this.refusedTwice}`);
    const hasFewDuplicates = this.#printDuplicates(blows, spells);
    if (this.lost.length + this.miscounts.length > 0) return 1;
    return hasFewDuplicates ? 0 : 3;
  }
}
