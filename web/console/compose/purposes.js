// What a draft starts from: nothing, a stored template, a saved segment, or an earlier broadcast.

import { h } from "../lib/dom.js";
import { startCorrection } from "./correction.js";
import { startActivityUpdate, startReminder, startRest } from "./follow-up.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Visit } from "../lib/types.js" */
/** @import { Draft } from "./draft.js" */

/**
 * @typedef {object} Purpose
 * @property {string} title
 * @property {Child[]} subtitle
 * @property {string} subject Tells its draft from the others.
 * @property {(draft: Draft) => Promise<void>} [start] Fills in a draft that is empty.
 */

const CORRECTION = {
  title: "Correction",
  before: "It replaces ",
  after: " with its retries and corrections, and cancels what is left of them.",
  start: startCorrection,
};

/** By the address's parameter `as`. */
const FOLLOW_UPS = new Map([
  ["rest", {
    title: "Send to the rest",
    before: "It goes to those above the test band of ",
    after: ", so nobody in that band gets it again.",
    start: startRest,
  }],
  ["reminder", {
    title: "Reminder",
    before: "It goes to those whom ",
    after: " reached, and who have not clicked it by the time this starts.",
    start: startReminder,
  }],
  ["activity", {
    title: "Update or end a Live Activity",
    before: "It starts with the state and the audience of ",
    after: ".",
    start: startActivityUpdate,
  }],
]);

/** @param {Visit} visit @returns {Purpose} */
function copying({ id, query, signal }) {
  const as = query.get("as") ?? "";
  const followUp = FOLLOW_UPS.get(as);
  const { title, before, after, start } = followUp ?? CORRECTION;
  const original = h("a", { href: `#/broadcasts/${encodeURIComponent(id)}` }, "this broadcast");
  return {
    title,
    subtitle: [before, original, after],
    subject: followUp ? `${as} ${id}` : id,
    start: (draft) => start(draft, id, signal),
  };
}

/** @param {Visit} visit @returns {Purpose} */
export function purposeOf(visit) {
  if (visit.id) return copying(visit);
  const template = visit.query.get("template");
  const segment = visit.query.get("segment");
  const plain = { title: "Compose", subtitle: ["One message, to every channel that the audience is on."], subject: "" };
  if (!template && !segment) return plain;
  return {
    ...plain,
    subject: `using ${JSON.stringify([template, segment])}`,
    async start(draft) {
      if (template) draft.edit("stored_template", template);
      if (!segment) return;
      draft.edit("to", "segment");
      draft.edit("audience.segment", segment);
    },
  };
}
