//! The writes that wait to be grouped.

use std::collections::BTreeSet;

use crate::domain::{DeviceReport, Person, Time};
use crate::store::records::{CapClaim, Checkpoint, End};

/// A checkpoint on its way to the store.
pub struct Record {
    pub checkpoint: Checkpoint,
    pub tally: String,
    /// These queues get a notice of each deactivation.
    pub queues: Vec<String>,
    pub now: Time,
}

/// A broadcast's end on its way to the store.
pub struct Finish {
    pub end: End,
    pub totals: String,
    /// These queues get its notice.
    pub queues: Vec<String>,
}

/// A claim, and the time at which it was made.
pub type TimedClaim = (CapClaim, Time);
pub type Capped = BTreeSet<Person>;

/// A report, and when it arrived.
pub type Arrival = (DeviceReport, Time);
