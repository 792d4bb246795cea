//! Decides when a held batch is written, and tracks what the store knows of it. Writes are retried
//! for as long as the store is away. Outcomes are dropped only when another node has taken the
//! batch over.

use std::time::Duration;

use tokio::time::Instant;

use super::protocol::{Report, Written};
use crate::domain::Tally;
use crate::store::{Checkpoint, Deactivation};

/// How long changes are gathered before a write. With the machine's tick added, a change waits
/// about 100 ms for its checkpoint.
const GATHER_FOR: Duration = Duration::from_millis(75);
const AFTER_FAILURE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tenure {
    Held,
    /// Its last checkpoint has been asked for, so no call may follow.
    Leaving,
    GivenBack,
    TakenOver,
}

struct Write {
    asked_at: Instant,
    /// When the oldest change in it was made.
    changed_at: Option<Instant>,
    tally: Tally,
    dead: usize,
    is_last: bool,
}

pub struct Recorder {
    pub tenure: Tenure,
    /// The serial of the last checkpoint that was asked for.
    pub serial: i64,
    pub stored_serial: i64,
    pub stored_tally: Tally,
    /// When the lease was last asked for, which is no later than when it began.
    renewed_at: Instant,
    /// The time of the oldest change that is not in a write under way.
    changed_at: Option<Instant>,
    is_urgent: bool,
    not_before: Instant,
    under_way: Option<Write>,
    dead: Vec<Deactivation>,
}

impl Recorder {
    pub fn new(stored_tally: Tally, leased_at: Instant) -> Self {
        Self {
            tenure: Tenure::Held,
            serial: 0,
            stored_serial: 0,
            stored_tally,
            renewed_at: leased_at,
            changed_at: None,
            is_urgent: false,
            not_before: leased_at,
            under_way: None,
            dead: Vec::new(),
        }
    }

    pub fn note_change(&mut self, now: Instant) {
        self.changed_at.get_or_insert(now);
    }

    /// Notes a change that a call waits for, so that it is written at once.
    pub fn note_urgent_change(&mut self, now: Instant) {
        self.note_change(now);
        self.is_urgent = true;
    }

    pub fn note_dead(&mut self, dead: Deactivation) {
        self.dead.push(dead);
    }

    /// Returns the time of the oldest change that the store has yet to confirm.
    pub fn unrecorded_since(&self) -> Option<Instant> {
        if self.is_over() {
            return None;
        }
        let being_written = self.under_way.as_ref().and_then(|write| write.changed_at);
        being_written.or(self.changed_at)
    }

    pub fn is_over(&self) -> bool {
        matches!(self.tenure, Tenure::GivenBack | Tenure::TakenOver)
    }

    /// A tenth of the lease is left unused, for the difference between this node's clock and the
    /// store's.
    pub fn has_lapsed(&self, lease: Duration, now: Instant) -> bool {
        !self.is_over() && now >= self.renewed_at + lease - lease / 10
    }

    pub fn is_due(&self, lease: Duration, now: Instant) -> bool {
        let has_gathered = self
            .changed_at
            .is_some_and(|at| self.is_urgent || now >= at + GATHER_FOR);
        let needs_renewal = now >= self.renewed_at + lease / 3;
        let is_wanted = self.tenure == Tenure::Leaving || has_gathered || needs_renewal;
        is_wanted && !self.is_over() && self.under_way.is_none() && now >= self.not_before
    }

    /// Numbers the checkpoint, and adds the subscriptions that it must deactivate.
    pub fn begin(&mut self, checkpoint: Checkpoint, now: Instant) -> Checkpoint {
        self.serial += 1;
        self.is_urgent = false;
        self.under_way = Some(Write {
            asked_at: now,
            changed_at: self.changed_at.take(),
            tally: checkpoint.tally.clone(),
            dead: self.dead.len(),
            is_last: !checkpoint.leased,
        });
        Checkpoint {
            serial: self.serial,
            dead: self.dead.clone(),
            ..checkpoint
        }
    }

    /// Takes in the result of a write. Outcomes are reported only once they are stored, which keeps
    /// Prometheus equal to the stats.
    pub fn finish(&mut self, written: Written, now: Instant) -> Option<Report> {
        let write = self.under_way.take()?;
        match written {
            Written::Stored => {
                self.stored_serial = self.serial;
                self.renewed_at = write.asked_at;
                self.dead.drain(..write.dead);
                if write.is_last {
                    self.tenure = Tenure::GivenBack;
                }
                let before = std::mem::replace(&mut self.stored_tally, write.tally.clone());
                return Some(Report::Outcomes {
                    before,
                    after: write.tally,
                });
            }
            Written::Refused => self.tenure = Tenure::TakenOver,
            Written::Failed => {
                self.changed_at = write.changed_at.or(self.changed_at);
                self.not_before = now + AFTER_FAILURE;
            }
        }
        None
    }
}
