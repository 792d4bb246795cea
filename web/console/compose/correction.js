// Starts a draft that corrects a broadcast.

import { api, nullIfUnreadable } from "../lib/api.js";
import { audienceText, counted } from "../lib/format.js";
import { Problem } from "../lib/problem.js";
import { copyBroadcast } from "./copy.js";
import { readSegment, restated } from "./restated.js";

/** @import { Broadcast } from "../lib/types.js" */
/** @import { Draft } from "./draft.js" */

const CORRECTED_ALREADY = "This broadcast has been corrected already. Open its correction, and correct that instead.";

/**
 * The broadcast that a retry goes back to, as far as it can still be read.
 * @param {Broadcast} retry
 * @param {AbortSignal} signal
 */
async function originalOf(retry, signal) {
  let original = retry;
  while (original.retry_of) {
    const earlier = await api("GET", `broadcasts/${original.retry_of}`, { signal }).catch(nullIfUnreadable);
    if (!earlier) break;
    original = earlier;
  }
  return original;
}

/**
 * A correction of a retry replaces the original too, whose readers have the same wrong text. So it is the original
 * that is copied, and the draft says that it reaches more than the retry did.
 * @param {Draft} draft
 * @param {string} id
 * @param {AbortSignal} signal
 */
export async function startCorrection(draft, id, signal) {
  /** @type {Broadcast} */
  const corrected = await api("GET", `broadcasts/${encodeURIComponent(id)}`, { signal });
  if (corrected.replaced_by) throw new Problem(CORRECTED_ALREADY);
  const original = await originalOf(corrected, signal);
  const segment = await readSegment(original.audience, signal);
  const { audience, cautions } = restated(original.audience, segment);
  copyBroadcast(draft, original, { audience });
  draft.cautions = cautions;
  draft.edit("replaces", corrected.id);
  if (corrected.retry_of) {
    draft.widening = `You are correcting a retry, which went to ${counted(corrected.stats.total, "recipient")}. `
      + "Those whom the original reached have the same text, so the correction starts with the original's whole "
      + `audience: ${audienceText(original.audience)}.`;
  }
}
