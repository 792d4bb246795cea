// The links that start a new broadcast from an earlier one.

import { h } from "../lib/dom.js";
import { mayFillIn, maySendIn, mayUseSegment } from "../lib/rights.js";

/** @import { Broadcast } from "../lib/types.js" */

/** Whether a part of its audience lies above its test band. @param {Broadcast} broadcast */
export function hasRest({ audience, retry_of: retried, live_activity: activity }) {
  return (audience.sample?.to ?? 100) < 100 && !retried && !activity;
}

/** @param {Broadcast} broadcast */
export function canBeRemindedOf({ track, stats, audience, live_activity: activity }) {
  return track && stats.success > 0 && audience.recipient_count === undefined && !activity;
}

/** @param {Broadcast} broadcast */
export function hasOpenActivity({ live_activity: activity }) {
  return Boolean(activity) && activity?.event !== "end";
}

/** @param {Broadcast} broadcast */
function mayCopy(broadcast) {
  const mayPersonalise = !broadcast.template || mayFillIn(broadcast);
  return maySendIn(broadcast.category) && mayUseSegment(broadcast) && mayPersonalise;
}

export function followUpLinks() {
  const rest = h("a", { class: "button" }, "Send to the rest");
  const reminder = h("a", { class: "button" }, "Remind those who did not click");
  const activity = h("a", { class: "button" }, "Update or end the activity");
  return {
    all: [rest, reminder, activity],
    /** @param {Broadcast} broadcast */
    offeredFor(broadcast) {
      // A copy of a replaced broadcast would bring the wrong text back.
      if (broadcast.replaced_by || !mayCopy(broadcast)) return [];
      rest.href = `#/compose/${broadcast.id}?as=rest`;
      reminder.href = `#/compose/${broadcast.id}?as=reminder`;
      activity.href = `#/compose/${broadcast.id}?as=activity`;
      const offered = [];
      if (hasRest(broadcast)) offered.push(rest);
      if (canBeRemindedOf(broadcast)) offered.push(reminder);
      if (hasOpenActivity(broadcast)) offered.push(activity);
      return offered;
    },
  };
}
