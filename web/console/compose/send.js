// Sends a draft: after asking about what looks wrong, and at most once.

import { api, newIdempotencyKey } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { Problem, mayHaveArrived } from "../lib/problem.js";
import { checkboxField } from "../lib/widgets.js";
import { templateFailure } from "../lib/wording.js";
import { warningList } from "../parts/warnings.js";
import { doubtsAbout } from "./doubts.js";
import { Reading } from "./reading.js";
import { readSegment } from "./restated.js";

/** @import { AudienceSize, Broadcast, Sample, Visit, Warning } from "../lib/types.js" */
/** @import { Doubt } from "./doubts.js" */
/** @import { Draft } from "./draft.js" */
/** @import { Pointer } from "./pointer.js" */

const EDITED_MEANWHILE = "Nothing was sent, because the draft changed while it was being checked. Send it again.";

/** @param {Sample[]} samples @returns {Doubt[]} */
function failingTemplates(samples) {
  const errors = samples.flatMap(({ error }) => error ?? []);
  if (errors.length === 0) return [];
  const share = `${errors.length} of the first ${counted(samples.length, "recipient")}`;
  const field = /^notification\.\w+/.exec(errors[0])?.[0] ?? null;
  return [{ field, detail: `${share} would get nothing. ${templateFailure(errors[0])}` }];
}

/** @param {Record<string, any>} body @param {AbortSignal} signal */
async function isForEveryone({ audience, live_activity: activity }, signal) {
  // An update or an end reaches only those who have that activity.
  if (activity && activity.event !== "start") return false;
  if (audience.all) return true;
  if (!audience.segment || audience.topics || audience.users || audience.subscriptions) return false;
  const segment = await readSegment(audience, signal);
  return Boolean(segment?.audience.all) && !audience.where && !audience.after;
}

/** @param {Visit} visit @param {Draft} draft @param {Pointer} pointer @param {Record<string, any>} body */
async function isMeant({ account, signal }, draft, pointer, body) {
  /** @type {{ audience: AudienceSize, warnings?: Warning[], samples?: Sample[] }} */
  const dryRun = await api("POST", "broadcasts", { body: { ...body, dry_run: true }, signal });
  const { audience, warnings = [], samples = [] } = dryRun;
  const own = [...doubtsAbout(draft), ...failingTemplates(samples)];
  const doubted = new Set(own.map(({ field }) => field));
  const further = warnings.filter(({ field }) => !field || !doubted.has(draft.fieldOf(field)));
  const doubts = [...own, ...pointer.reworded(further)];
  const isForAll = await isForEveryone(body, signal);
  if (!isForAll && doubts.length === 0) return true;

  const verbForAll = body.audience.sample ? "Send to everyone in the band" : "Send to everyone";
  const verb = isForAll ? verbForAll : "Send anyway";
  const text = `This goes to ${counted(audience.total, "recipient")} of the app “${account.name}”. `
    + "What has been sent cannot be called back.";
  const meant = await ask({ title: `${verb}?`, text, verb, irreversible: true, content: [warningList(doubts)] });
  if (!meant) pointer.goTo(doubts[0]?.field);
  return meant;
}

/**
 * The key is stored before the call, and outlives edits and reloads, until the service has said what became of it.
 * @param {Visit} visit
 * @param {Draft} draft
 * @param {object} body
 * @returns {Promise<Broadcast>}
 */
async function post({ account }, draft, body) {
  const earlier = draft.unanswered;
  draft.unanswered = earlier ?? { key: newIdempotencyKey(), at: Date.now() };
  draft.save();
  try {
    const headers = { "idempotency-key": draft.unanswered.key };
    const broadcast = await api("POST", "broadcasts", { body, headers, key: account.key });
    draft.discard();
    return broadcast;
  } catch (error) {
    if (!mayHaveArrived(error)) {
      draft.unanswered = earlier;
      draft.save();
    }
    throw error;
  }
}

/**
 * The send without an answer did arrive, and the draft was edited since.
 * @param {Problem} problem
 * @returns {Promise<{ replaces?: string } | null>} What to add to the body, or null to send nothing.
 */
async function askAboutSecond({ message }) {
  const id = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/.exec(message)?.[0];
  const replace = h("input", { type: "checkbox", checked: true });
  const meant = await ask({
    title: "It was sent already",
    text: "The try that got no answer did arrive, without your later changes.",
    verb: "Send this one too",
    irreversible: true,
    content: [
      h("a", { href: `#/broadcasts/${id ?? ""}` }, "See what was sent"),
      id && checkboxField("As a correction, which replaces it", replace),
    ],
  });
  if (!meant) return null;
  return id && replace.checked ? { replaces: id } : {};
}

/** @param {Visit} visit @param {Draft} draft @param {Pointer} pointer @returns {Promise<Broadcast | null>} */
export async function send(visit, draft, pointer) {
  const { audience, message, mistakes } = new Reading(draft);
  if (pointer.mark([...pointer.unfinished(), ...mistakes])) return null;
  const body = { audience, ...message };
  const checkedTexts = JSON.stringify(draft.texts);
  try {
    if (!(await isMeant(visit, draft, pointer, body))) return null;
    if (JSON.stringify(draft.texts) !== checkedTexts) throw new Problem(EDITED_MEANWHILE);
    return await post(visit, draft, body);
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    if (error.code !== "idempotency_key_reused") {
      if (pointer.mark([error])) return null;
      throw error;
    }
    const addition = await askAboutSecond(error);
    if (!addition) return null;
    draft.unanswered = null;
    // If this try gets no answer either, the next one must be the same request.
    if (addition.replaces) draft.edit("replaces", addition.replaces);
    return post(visit, draft, { ...body, ...addition });
  }
}
