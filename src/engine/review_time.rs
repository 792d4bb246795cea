//! Decides when the planner looks at a listed broadcast again: to expire it, or to end it if the
//! node that should have ended it has died.

use std::time::Duration;

use crate::domain::{Control, Schedule, Time};
use crate::store::Postponement;

/// A broadcast whose batches stay due, as behind a hold, is reviewed ever less often, up to this
/// gap.
const LONGEST_GAP: Duration = Duration::from_mins(10);
/// The gap between reviews while the holders of a cancelled or expired broadcast's last batches
/// settle them.
const GAP_WHILE_SETTLING: Duration = Duration::from_millis(200);

pub fn next_review(
    schedule: &Schedule,
    control: Control,
    earliest_due: Time,
    lease: Duration,
    now: Time,
) -> Time {
    if control.cancelled || schedule.has_expired(now) {
        return now + GAP_WHILE_SETTLING;
    }
    let gap = now.since(earliest_due).min(LONGEST_GAP).max(lease);
    let routine = match Postponement::if_paused(control, now) {
        Some(postponement) => postponement.until,
        None => earliest_due.max(now) + gap,
    };
    schedule
        .expires_at
        .map_or(routine, |expiry| expiry.min(routine))
}
