// Restates the audience of a broadcast that went to a saved segment, which may have been edited or deleted since.

import { api, nullIfUnreadable, pathIn } from "../lib/api.js";
import { audienceText, namedCounts } from "../lib/format.js";

/** @import { AudienceSummary, SavedSegment } from "../lib/types.js" */

/**
 * The segment that an audience names, as it is now.
 * @param {AudienceSummary} audience
 * @param {AbortSignal} signal
 * @returns {Promise<SavedSegment | null>}
 */
export async function readSegment({ segment: name }, signal) {
  if (!name) return null;
  return api("GET", pathIn("segments", name), { signal }).catch(nullIfUnreadable);
}

/**
 * Takes out the counts of names that the segment seems to account for, so that nobody has to type its lists in.
 * @param {AudienceSummary} audience
 * @param {AudienceSummary} ofSegment
 */
function withoutListsOf(audience, ofSegment) {
  const { users, subscriptions, exceptUsers = 0 } = namedCounts(ofSegment);
  const left = { ...audience };
  if (left.user_count === users) delete left.user_count;
  if (left.subscription_count === subscriptions) delete left.subscription_count;
  if (left.except_user_count) left.except_user_count = Math.max(left.except_user_count - exceptUsers, 0);
  return left;
}

/**
 * The summary holds the segment's definition as it was, so a copy does without the segment where it can. Only the
 * segment can supply its lists of names, and a second set of topics or a second band. The copy then names it, and
 * comes with a caution.
 * @param {AudienceSummary} audience
 * @param {SavedSegment | null} segment As it is now.
 * @returns {{ audience: AudienceSummary, cautions: string[] }}
 */
export function restated(audience, segment) {
  const name = audience.segment;
  if (!name) return { audience, cautions: [] };
  const shortened = withoutListsOf(audience, segment?.audience ?? {});
  const suppliesNames = JSON.stringify(shortened) !== JSON.stringify(audience);
  if (!suppliesNames && !audience.segment_topics && !audience.segment_sample) {
    return { audience: { ...audience, segment: undefined }, cautions: [] };
  }
  const now = segment
    ? `This uses the segment as it is now, which may hold other people: ${audienceText(segment.audience)}.`
    : "That segment has been deleted, and without it this may reach people whom the original did not.";
  const then = audienceText({ ...audience, segment: undefined });
  const caution = `The original used the segment “${name}” as it was then, and went to: ${then}. ${now}`;
  return { audience: shortened, cautions: [caution] };
}
