//! Durable state, behind ports that every kind of store implements. A store decides no rule: it
//! stores what it is given, and says whether a conditional write took effect. `contract/` has the
//! cases that every store must pass.

mod clock;
mod contention;
#[cfg(test)]
mod contract;
mod copy;
mod damage;
mod error;
mod meter;
mod migration;
mod mongodb;
mod notices;
mod opening;
mod pages;
mod postgres;
mod records;
mod search;
mod shared;
mod sql;
mod sqlite;
mod traits;

pub use contention::step_back;
pub use copy::copy_store;
pub use damage::Damaged;
pub use error::{Result, StoreError};
pub use notices::{Listeners, NOTICE_LIFE, Notice, QueueState, queue_name, unsorted_queue};
pub use opening::{BACKUP_MARK, back_up, check_url, open, read_secret};
pub use records::{
    Advance, CapClaim, Change, Checkpoint, Claim, Deactivation, DestinationChange,
    DestinationRecord, EVER, End, Erased, Expected, HolderCounts, Idempotency, Index, Keep,
    NewBatch, NewBroadcast, Postponement, Presence, Relatives, Remaining, SHORT_READ, Saved, Steer,
    Stored, Summary, Turns, Unreadable, UserChange, Wanted, from_json,
};
pub use search::Search;
pub use traits::Store;
