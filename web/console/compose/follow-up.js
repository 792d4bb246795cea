// Starts a draft that follows a broadcast: for the rest of its audience, as a reminder, or for its Live Activity.

import { api } from "../lib/api.js";
import { bandText } from "../lib/format.js";
import { Problem } from "../lib/problem.js";
import { canBeRemindedOf, hasOpenActivity, hasRest } from "../parts/follow-ups.js";
import { copyBroadcast } from "./copy.js";
import { readSegment, restated } from "./restated.js";

/** @import { Band, Broadcast } from "../lib/types.js" */
/** @import { Draft } from "./draft.js" */

/** With either of these, the follow-up would cancel what is left of the original. */
const STANDS_ALONE = { replaces: null, reference: null };
const STARTS_AT_ONCE = { send_at: null, local_date: null };

/** @param {string} id @param {AbortSignal} signal */
async function readOriginal(id, signal) {
  /** @type {Broadcast} */
  const original = await api("GET", `broadcasts/${encodeURIComponent(id)}`, { signal });
  if (original.replaced_by) throw new Problem("This broadcast has been replaced. Follow up its replacement instead.");
  return original;
}

/** @param {Draft} draft @param {string} id @param {AbortSignal} signal */
export async function startRest(draft, id, signal) {
  const original = await readOriginal(id, signal);
  if (!hasRest(original)) throw new Problem("This broadcast has no test band that leaves a rest.");
  const segment = await readSegment(original.audience, signal);
  const { audience, cautions } = restated(original.audience, segment);
  const band = /** @type {Band} */ (audience.sample);
  const sample = { seed: band.seed, from: band.to, to: 100 };
  const hasStarted = Date.parse(original.send_at) <= Date.now();
  copyBroadcast(draft, original, {
    ...STANDS_ALONE,
    ...(hasStarted && { send_at: null }),
    audience: { ...audience, sample },
  });
  draft.cautions = cautions;

  // The summary does not say whether a single band was the broadcast's or its segment's.
  const mayBeSegmentsBand = !audience.segment_sample && (!segment || segment.audience.sample);
  if (original.audience.segment && mayBeSegmentsBand) {
    draft.cautions.push(`The band ${bandText(band)} may have been part of the segment “${original.audience.segment}”. `
      + "If so, the rest are people outside that segment.");
  }
}

/** @param {Draft} draft @param {string} id @param {AbortSignal} signal */
export async function startReminder(draft, id, signal) {
  const original = await readOriginal(id, signal);
  if (!canBeRemindedOf(original)) throw new Problem("This broadcast was not tracked, or has reached nobody.");
  const segment = await readSegment(original.audience, signal);
  // `after` keeps to the people who were reached, so only the conditions that tell their devices apart are copied.
  const ofDevices = { ...original.audience, after: { broadcast: original.id, clicked: false } };
  for (const member of /** @type {const} */ (["all", "user_count", "except_user_count", "sample", "segment_sample"])) {
    delete ofDevices[member];
  }
  const { audience, cautions } = restated(ofDevices, segment);
  copyBroadcast(draft, original, { ...STANDS_ALONE, ...STARTS_AT_ONCE, audience });
  draft.cautions = cautions;
}

/** @param {Draft} draft @param {string} id @param {AbortSignal} signal */
export async function startActivityUpdate(draft, id, signal) {
  const original = await readOriginal(id, signal);
  if (!hasOpenActivity(original)) throw new Problem("This broadcast has no Live Activity that goes on.");
  const segment = await readSegment(original.audience, signal);
  const { audience, cautions } = restated(original.audience, segment);
  // An update that named no audience was for everyone who has the activity.
  const isUnnamed = Object.keys(audience).length === 0;
  copyBroadcast(draft, original, {
    ...STANDS_ALONE,
    ...STARTS_AT_ONCE,
    audience: isUnnamed ? { all: true } : audience,
    live_activity: { ...original.live_activity, event: "update", stale_at: null },
    // The earlier alert would sound again.
    notification: null,
    locales: null,
    variants: null,
    expires_at: null,
  });
  draft.cautions = cautions;
}
