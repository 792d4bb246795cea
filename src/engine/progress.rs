//! A broadcast's counts, and its end. Counts are sums over stored batches, never increments, so no crash can skew them.

use std::time::Duration;

use super::Engine;
use crate::domain::{Broadcast, BroadcastId, BroadcastStats, Ending, LaneId, Reason, Tally, Totals};
use crate::store::Result;

impl Engine {
    pub(super) fn count_outcomes(&self, lane: &LaneId, before: &Tally, after: &Tally) {
        self.metrics.count_outcomes(&lane.app, lane.destination.channel(), before, after);
    }

    /// Ends the broadcast if it is listed and nothing is pending, since whoever should have may have died.
    pub async fn totals(&self, broadcast: &mut Broadcast) -> Result<Totals> {
        if let Some(ending) = &broadcast.ending {
            return Ok(ending.totals.clone());
        }
        let mut totals = Totals::default();
        for batch in self.store.summaries(broadcast.id).await? {
            totals.add(batch.id.lane.destination.channel(), &batch.tally);
        }
        if broadcast.listing.complete && totals.sum().pending == 0 {
            let ending = Ending { at: self.store.now(), totals: totals.clone() };
            // A store that can be read but not written still shows the counts.
            let Ok(ended_here) = self.store.end(broadcast.id, &ending).await else { return Ok(totals) };
            // A cancel may have come since the broadcast was read.
            if let Some(stored) = self.store.broadcast(broadcast.id).await? {
                *broadcast = stored;
            }
            if ended_here {
                self.report_end(broadcast, &ending);
            }
            self.roster.end(broadcast.id);
        }
        Ok(totals)
    }

    /// True if the broadcast has ended, now or before.
    pub(super) async fn end_if_done(&self, id: BroadcastId) -> Result<bool> {
        if self.store.has_open_batches(id).await? {
            return Ok(false);
        }
        let Some(mut broadcast) = self.store.broadcast(id).await? else { return Ok(true) };
        if broadcast.listing.complete {
            self.totals(&mut broadcast).await?;
        }
        Ok(broadcast.ending.is_some())
    }

    /// Returns when the broadcast has ended, on any node, or after `patience`, or when this node stops.
    pub async fn wait(&self, broadcast: &Broadcast, patience: Duration) {
        let live = self.roster.enter(broadcast);
        let ended = self.draining.run_until_cancelled(live.ended.cancelled());
        tokio::time::timeout(patience, ended).await.ok();
    }

    fn report_end(&self, broadcast: &Broadcast, ending: &Ending) {
        let (app, state) = (&*broadcast.app, broadcast.state().to_string());
        self.metrics.broadcasts.with_label_values(&[app, &state]).inc();
        let tally = ending.totals.sum();
        let BroadcastStats { total, success, failed, gone_410, cancelled, attempts, failures, .. } = (&tally).into();
        let (failures, seconds) =
            (serde_json::json!(failures), ending.at.since(broadcast.spec.schedule.starts_at).as_secs_f64());
        tracing::info!(
            app, broadcast = %broadcast.id, state, total, success, failed, gone_410, cancelled, attempts, %failures, seconds,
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
}
