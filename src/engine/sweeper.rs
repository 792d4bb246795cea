//! Settles, in the store, what no lane will send: the cancelled, the expired, the given up and the
//! unconfigured. It makes no calls, so no breaker holds it up.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::Instant;

use super::active::ActiveBroadcast;
use super::ending::end_if_done;
use super::machine::Overdue;
use super::node::Node;
use crate::domain::{Batch, BroadcastId, Control, LaneId, Reason, RecipientState, Time};
use crate::store::{Checkpoint, Postponement, Result, Wanted};

const BATCHES_AT_ONCE: usize = 32;
/// A sweep stops after this long, and goes on at the next poll.
const LONGEST_SWEEP: Duration = Duration::from_millis(200);

/// Ends the waiting recipients of the batches that no lane holds. The holders of the other batches
/// settle those themselves.
pub async fn settle_unheld(
    node: &Node,
    active: &ActiveBroadcast,
    ending: RecipientState,
) -> Result<()> {
    loop {
        let wanted = Wanted::Unheld(active.broadcast.id);
        let until = node.store.now() + node.lease;
        let batches = node.store.lease(wanted, until, BATCHES_AT_ONCE).await?;
        if batches.is_empty() {
            return Ok(());
        }
        try_join_all(
            batches
                .into_iter()
                .map(|batch| settle(node, batch, active, move |_, _, _| Some(ending))),
        )
        .await?;
    }
}

pub async fn give_up(node: &Node, lane: &LaneId, overdue: Overdue) -> Result<()> {
    sweep(
        node,
        lane,
        overdue.cutoff,
        |control, since, last_failure| overdue.ending(control, since, last_failure),
    )
    .await
}

pub async fn fail_unconfigured(node: &Node, lane: &LaneId) -> Result<()> {
    let unless_paused = |control: Control, _, _| {
        (!control.paused).then_some(RecipientState::Failed(Reason::NotConfigured))
    };
    sweep(node, lane, Time(i64::MAX), unless_paused).await
}

/// Decides whether and how a recipient ends, from its broadcast's control, its `since` and its last
/// failure.
trait Rule: Fn(Control, Time, Option<Reason>) -> Option<RecipientState> + Copy {}

impl<T: Fn(Control, Time, Option<Reason>) -> Option<RecipientState> + Copy> Rule for T {}

async fn sweep(node: &Node, lane: &LaneId, since: Time, rule: impl Rule) -> Result<()> {
    let began = Instant::now();
    let mut unchanged: Vec<BroadcastId> = Vec::new();
    while began.elapsed() < LONGEST_SWEEP {
        let wanted = Wanted::Overdue {
            lane: lane.clone(),
            since,
            except: unchanged.clone(),
        };
        let until = node.store.now() + node.lease;
        let batches = node.store.lease(wanted, until, BATCHES_AT_ONCE).await?;
        if batches.is_empty() {
            break;
        }
        let batches = node.with_broadcasts(batches).await?;
        // Each result names the batch's broadcast if nobody ended, so that it is not leased again.
        let settling = batches.into_iter().map(|(batch, active)| async move {
            let has_ended_some = settle(node, batch, &active, rule).await?;
            end_if_done(node, &active)
                .await
                .map(|_| (!has_ended_some).then_some(active.broadcast.id))
        });
        unchanged.extend(try_join_all(settling).await?.into_iter().flatten());
    }
    Ok(())
}

/// Gives a leased batch back with `rule` applied, and says whether that ended anybody.
async fn settle(
    node: &Node,
    mut batch: Batch,
    active: &ActiveBroadcast,
    rule: impl Rule,
) -> Result<bool> {
    let before = batch.ledger.tally();
    let control = active.control();
    let now = node.store.now();
    batch.ledger.forget_calls(now);
    batch.ledger.settle(now, |since, last_failure| {
        rule(control, since, last_failure)
    });
    let checkpoint = Checkpoint::giving_back(&batch, Postponement::if_paused(control, now), now);
    let after = checkpoint.tally.clone();
    if node.store.record(checkpoint).await? {
        node.count_outcomes(&batch.id.lane, &before, &after);
    }
    Ok(after.pending < before.pending)
}
