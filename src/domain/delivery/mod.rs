//! Where each recipient is sent, and what became of it.

pub mod batch;
pub mod destination;
pub mod engagement;
pub mod event;
pub mod figures;
pub mod ledger;
pub mod outcome;
pub mod packed_ledger;
pub mod receipt;
