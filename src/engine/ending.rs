//! The one place where a broadcast ends. Its counts are sums over stored batches, never increments,
//! so no crash can skew them.

use super::active::{ActiveBroadcast, Counted};
use super::node::Node;
use super::review_time::next_review;
use crate::directory::{delete_ended_tokens, keep_failed};
use crate::domain::{
    Broadcast, BroadcastStats, Channel, Control, Ending, EventType, Listing, Reason, Tally, Time,
    Totals,
};
use crate::store::{Advance, End, Remaining, Result};

/// Ends the broadcast if the returned batch was its last. If this fails, the planner's next review
/// does the same.
pub async fn after_batch(
    node: &Node,
    active: &ActiveBroadcast,
    channel: Channel,
    tally: Option<&Tally>,
) -> Result<()> {
    match active.count_returned(channel, tally) {
        Counted::NotYet => Ok(()),
        Counted::All(totals) => end_small_send(node, active, totals).await,
        Counted::Abandoned => note_listed(node, active).await,
        Counted::Unknown if tally.is_some_and(|tally| tally.pending == 0) => {
            end_if_done(node, active).await.map(drop)
        }
        Counted::Unknown => Ok(()),
    }
}

/// Ends a small send. `totals` covers all the batches that it was accepted with, and nobody in them
/// is pending.
pub async fn end_small_send(node: &Node, active: &ActiveBroadcast, totals: Totals) -> Result<()> {
    if end(node, active, active.control(), totals, true).await? {
        Ok(())
    } else {
        note_listed(node, active).await
    }
}

/// Marks a small send's listing as complete, and ends the send if it is done. MongoDB stores a
/// small send before its batches, so it cannot say at once that they are all there.
pub async fn note_listed(node: &Node, active: &ActiveBroadcast) -> Result<()> {
    let broadcast = &active.broadcast;
    let now = node.store.now();
    let review_at = next_review(
        &broadcast.spec.schedule,
        active.control(),
        now,
        node.lease,
        now,
    );
    let listing = Listing {
        complete: true,
        ..broadcast.listing
    };
    let advance = Advance {
        broadcast: broadcast.id,
        batches: Vec::new(),
        listing,
        review_at,
    };
    node.store.advance(advance).await?;
    end_if_done(node, active).await.map(drop)
}

/// Ends the broadcast if nobody is pending. Returns `None` if it has ended, now or before, and
/// otherwise the time when its next batch is due.
pub async fn end_if_done(node: &Node, active: &ActiveBroadcast) -> Result<Option<Time>> {
    loop {
        match node.store.remaining(active.broadcast.id).await? {
            Remaining::Listing => return Ok(Some(node.store.now())),
            Remaining::Batches { earliest_due } => return Ok(Some(earliest_due)),
            // Ending fails if another node was first, or a cancel has come since the read. The loop
            // then reads again.
            Remaining::Nothing { control, totals } => {
                if end(node, active, control, totals, false).await? {
                    return Ok(None);
                }
            }
            Remaining::Ended => {
                active.ended.cancel();
                return Ok(None);
            }
        }
    }
}

async fn end(
    node: &Node,
    active: &ActiveBroadcast,
    control: Control,
    totals: Totals,
    as_accepted: bool,
) -> Result<bool> {
    let has_failures = totals.has_failures();
    if has_failures {
        keep_failed(&*node.store, &active.broadcast).await?;
    }
    delete_ended_tokens(&*node.store, &active.broadcast).await?;
    let ending = Ending {
        at: node.store.now(),
        totals,
    };
    let broadcast = active.broadcast.id;
    let drops_variables = active.broadcast.spec.has_variables && !has_failures;
    let app = &active.broadcast.app;
    let notice = if node.store.listeners().hear(app, EventType::BroadcastEnded) {
        let item = webhook_item(&active.broadcast, control, &ending);
        Some((app.clone(), item))
    } else {
        None
    };
    let end = End {
        app: app.clone(),
        category: active.broadcast.spec.category.clone(),
        broadcast,
        ending: ending.clone(),
        cancelled: control.cancelled,
        as_accepted,
        drops_variables,
        notice,
    };
    let has_ended_here = node.store.end(end).await?;
    if has_ended_here {
        report(node, active, control, &ending);
        active.ending.set((control, ending)).ok();
        active.ended.cancel();
    }
    Ok(has_ended_here)
}

fn final_state(control: Control) -> &'static str {
    if control.cancelled {
        "cancelled"
    } else {
        "finished"
    }
}

fn webhook_item(
    Broadcast { id, spec, .. }: &Broadcast,
    control: Control,
    ending: &Ending,
) -> String {
    let state = final_state(control);
    let stats = BroadcastStats::from(&ending.totals.sum());
    let item = serde_json::json!({
        "id": id,
        "name": spec.name,
        "kind": spec.kind(),
        "state": state,
        "stats": stats,
    });
    item.to_string()
}

fn report(node: &Node, active: &ActiveBroadcast, control: Control, ending: &Ending) {
    let broadcast = &active.broadcast;
    let _span = active.span().entered();
    let app = &*broadcast.app;
    let state = final_state(control);
    node.metrics
        .broadcasts
        .with_label_values(&[app, state])
        .inc();
    let BroadcastStats {
        total,
        success,
        failed,
        gone_410,
        cancelled,
        attempts,
        failures,
        ..
    } = (&ending.totals.sum()).into();
    let failures = serde_json::json!(failures);
    let seconds = ending
        .at
        .since(broadcast.spec.schedule.starts_at)
        .as_secs_f64();
    tracing::info!(
        app, broadcast = %broadcast.id, state, total, success, failed, gone_410, cancelled,
        attempts, %failures, seconds,
        "broadcast ended"
    );
    for (channel, tally) in &ending.totals.0 {
        if tally.success == 0 && tally.failed_as(Reason::Credentials) > 0 {
            tracing::warn!(
                app,
                channel = channel.name(),
                "credentials were refused and nobody was reached; run `fanfare doctor`"
            );
        }
    }
}
