//! When the planner looks at a listed broadcast again: to expire it, or to end it if whoever should
//! have has died.

use std::time::Duration;

use crate::domain::{Control, Schedule, Time};
use crate::store::Postponement;

/// One whose batches are due and stay so, as behind a hold, is looked at ever less often, up to
/// this.
const LONGEST_GAP: Duration = Duration::from_mins(10);
/// While those who hold a cancelled or expired broadcast's last batches settle them.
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
    let routine = earliest_due.max(now) + now.since(earliest_due).min(LONGEST_GAP).max(lease);
    let routine = Postponement::if_paused(control, now).map_or(routine, |put_off| put_off.until);
    schedule
        .expires_at
        .map_or(routine, |expiry| expiry.min(routine))
}
