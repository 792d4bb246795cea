//! Gives each kind of grouped write its statements and its durability.

use std::sync::Arc;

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
        use Durability::{Confirmed, Repeatable, Synced};
        let look_ups = database
            .is_server()
            .then(|| share(&database, Access::LookUp, look_up_all));
        Self {
            meter: Meter::new(metrics),
            listeners,
            look_ups,
            acceptances: Grouped::new(&database, Confirmed, accept_all),
            checkpoints: Grouped::new(&database, Synced, record_all),
            ends: Grouped::new(&database, Repeatable, end_all),
            reports: Grouped::new(&database, Synced, receipts::note_all),
            // The checkpoint that records the calls syncs their claim too. If a power cut comes
            // first, both are repeated.
            cap_claims: Grouped::new(&database, Repeatable, categories::claim_all),
            subscription_changes: Grouped::new(&database, Synced, apply_all),
            database,
        }
    }
}
