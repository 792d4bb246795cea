//! Purges finished broadcasts and inactive subscriptions, in steps small enough to go unnoticed by
//! the sending.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::node::Node;
use crate::domain::EventType;
use crate::store::{Change, NOTICE_LIFE, Result, Store};

pub const IDEMPOTENCY_LIFE: Duration = Duration::from_hours(24);
const SUBSCRIPTIONS_A_STEP: usize = 500;
const BETWEEN_STEPS: Duration = Duration::from_millis(20);
const BETWEEN_ROUNDS: Duration = Duration::from_mins(1);

/// Reading the figures first gathers what is left, so this only keeps that little.
const BETWEEN_GATHERINGS: Duration = Duration::from_secs(10);

pub async fn keep_purging(node: Arc<Node>, retention: Duration) {
    tokio::join!(
        purge_in_steps(&node, retention),
        keep_gathering(&*node.store)
    );
}

async fn keep_gathering(store: &dyn Store) {
    loop {
        sleep(BETWEEN_GATHERINGS).await;
        while store.gather_figures().await.unwrap_or(false) {}
    }
}

async fn purge_in_steps(node: &Node, retention: Duration) {
    loop {
        let more = purge_step(&*node.store, retention).await.unwrap_or(false);
        let pause = if more {
            BETWEEN_STEPS
        } else {
            (retention / 4).clamp(BETWEEN_STEPS, BETWEEN_ROUNDS)
        };
        sleep(pause).await;
    }
}

/// Returns true if it purged anything, in which case there may be more.
async fn purge_step(store: &dyn Store, retention: Duration) -> Result<bool> {
    let now = store.now();
    let cutoff = store.now() - retention;
    // What is purged must be in the daily figures first.
    if store.gather_figures().await? {
        return Ok(true);
    }
    let purged_broadcasts = store.purge(cutoff, now - IDEMPOTENCY_LIFE).await?;
    // A webhook's call reads the deactivated subscription that it reports, so that must be kept for
    // as long as its notice.
    let is_awaited = !store
        .listeners()
        .apps(EventType::SubscriptionDeactivated)
        .is_empty();
    let cutoff = if is_awaited {
        cutoff.min(now - NOTICE_LIFE)
    } else {
        cutoff
    };
    let inactive = store.inactive_before(cutoff, SUBSCRIPTIONS_A_STEP).await?;
    if !inactive.is_empty() {
        // A subscription that registers again in between has a new revision, and stays.
        let deletions = inactive.iter().map(Change::delete).collect();
        store.change_subscriptions(deletions).await?;
    }
    Ok(purged_broadcasts || !inactive.is_empty())
}
