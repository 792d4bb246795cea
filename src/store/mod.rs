//! Durable state. The traits hold only what differs between SQLite and MongoDB; what can be said once, such as
//! registering or walking an audience, is built on them in the files beside this one.

mod copy;
mod damage;
mod directory;
mod earlier_text;
mod error;
mod failures;
mod history;
mod ledgers;
mod meter;
mod migration;
mod mongodb;
mod notices;
mod opening;
mod pages;
mod personal;
mod records;
mod search;
mod shared;
mod sqlite;
mod traits;
mod user_directory;
mod walk;

pub use copy::copy_store;
pub use damage::Damaged;
pub use directory::{Directory, DirectoryError, OnConflict, Registered};
pub use earlier_text::EarlierText;
pub use error::{Result, StoreError};
pub use failures::{Failures, keep_failed};
pub use history::{History, Received, seen_in};
pub use ledgers::readable_batch;
pub use notices::{Listeners, NOTICE_LIFE, Notice, QueueState, queue_name, unsorted_queue};
pub use opening::{BACKUP_MARK, back_up, open, read_secret};
pub use personal::Personal;
pub use records::{
    Advance, CapClaim, Change, Checkpoint, Claim, Deactivation, DestinationChange, DestinationRecord, End, Erased,
    Expected, HolderCounts, Idempotency, NewBatch, NewBroadcast, Presence, PutOff, Relatives, Remaining, Steer, Stored,
    Summary, Unreadable, Wanted,
};
pub use search::Search;
pub use traits::Store;
pub use user_directory::UserPatch;
pub use walk::Walk;

#[cfg(test)]
mod tests;
