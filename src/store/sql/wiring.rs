//! Gives each kind of grouped request its statements, and each write its durability.

use std::sync::Arc;

use super::broadcasts::remaining_of_all;
use super::database::{Access, Database, Durability};
use super::grouping::{Grouped, look_up_all, share};
use super::store::SqlStore;
use super::subscription_changes::apply_all;
use super::transitions::{accept_all, end_all, record_all};
use super::{categories, receipts};
use crate::metrics::Metrics;
use crate::store::meter::Meter;
use crate::store::notices::Listeners;

impl SqlStore {
    pub fn new(database: Arc<dyn Database>, listeners: Listeners, metrics: &Metrics) -> Self {
        use Access::{LookUp, Write};
        use Durability::{Confirmed, Repeatable, Synced};
        let share_look_ups = || share(&database, LookUp, look_up_all);
        Self {
            meter: Meter::new(metrics),
            listeners,
            look_ups: database.is_server().then(share_look_ups),
            remaining: Grouped::new(&database, LookUp, remaining_of_all),
            acceptances: Grouped::new(&database, Write(Confirmed), accept_all),
            checkpoints: Grouped::new(&database, Write(Synced), record_all),
            ends: Grouped::new(&database, Write(Repeatable), end_all),
            reports: Grouped::new(&database, Write(Synced), receipts::note_all),
            // The checkpoint that records the calls syncs their claim too. If a power cut comes
            // first, both are repeated.
            cap_claims: Grouped::new(&database, Write(Repeatable), categories::claim_all),
            subscription_changes: Grouped::new(&database, Write(Synced), apply_all),
            database,
        }
    }
}
