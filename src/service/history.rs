//! What one user was sent, and what became of it.

use std::cmp::Reverse;

use futures::{StreamExt, TryStreamExt};

use super::caller::Caller;
use super::deliveries::DeliveryRecord;
use super::errors::Result;
use super::page::{Page, PageRequest, Period};
use super::services::Services;
use crate::directory::{History, Received};
use crate::domain::{Broadcast, BroadcastId, Name, Time};

/// A page that is mostly other people's campaigns is filled in steps of at least this many
/// broadcasts.
const LEAST_STEP: usize = 100;
/// One request looks at no more broadcasts than this, however many campaigns there are.
const MOST_SEARCHED: usize = 2000;
const LOOK_UPS_AT_ONCE: usize = 4;

/// A position in the list: a broadcast, and a subscription's key or 0. The list runs in descending
/// order.
type Position = (BroadcastId, i64);

pub struct HistoryEntry {
    pub broadcast: Broadcast,
    /// It is `None` if the broadcast named the user, and they had no device in its audience.
    pub delivery: Option<DeliveryRecord>,
}

impl HistoryEntry {
    fn position(&self) -> Position {
        (
            self.broadcast.id,
            self.delivery.as_ref().map_or(0, |delivery| delivery.member),
        )
    }

    /// The time that `since` and `until` go by.
    fn time(&self) -> Time {
        let outcome_at = self
            .delivery
            .as_ref()
            .and_then(|delivery| delivery.entry.at);
        outcome_at.unwrap_or(self.broadcast.spec.schedule.starts_at)
    }
}

impl Services {
    pub async fn user_history(
        &self,
        caller: &Caller,
        user: &Name,
        period: Period,
        PageRequest {
            after: cursor,
            limit,
        }: PageRequest<Position>,
    ) -> Result<Page<Position, HistoryEntry>> {
        let history = History::of(&*self.store, &caller.app.name, user).await?;
        let may_be_shown = |broadcast: &Broadcast| {
            let may_be_in_period = broadcast
                .ending
                .as_ref()
                .is_none_or(|ending| Some(ending.at) >= period.since);
            may_be_in_period
                && caller
                    .grant
                    .covers_category(broadcast.spec.category.as_ref())
        };
        let is_wanted = |entry: &HistoryEntry| {
            cursor.is_none_or(|cursor| entry.position() < cursor) && period.contains(entry.time())
        };

        // The page before may have ended among one broadcast's devices, so that broadcast is read
        // again.
        let after_cursor = cursor.map(|(id, _)| id.successor());
        let mut before = after_cursor.into_iter().chain(period.id_after()).min();
        let step = LEAST_STEP.max(limit + 2);
        let mut found = Vec::new();
        let mut searched = 0;
        loop {
            let candidates = history.candidates(before, step).await?;
            before = candidates.get(step - 1).map(|last| last.id);
            let look_ups: Vec<_> = candidates
                .into_iter()
                .map(|candidate| history.look_up(candidate, &may_be_shown))
                .collect();
            let mut look_ups = futures::stream::iter(look_ups).buffered(LOOK_UPS_AT_ONCE);
            while found.len() <= limit
                && let Some(looked_up) = look_ups.try_next().await?
            {
                let Some((broadcast, received)) = looked_up else {
                    continue;
                };
                let entries = self.history_entries(broadcast, received).await;
                found.extend(
                    entries
                        .into_iter()
                        .filter(is_wanted)
                        .map(|entry| (entry.position(), entry)),
                );
            }
            searched += step;
            if found.len() > limit || before.is_none() || searched >= MOST_SEARCHED {
                return Ok(Page::of(found, limit).or_continue_at(before.map(|last| (last, 0))));
            }
        }
    }

    /// Returns one broadcast's entries, in the list's order.
    async fn history_entries(&self, broadcast: Broadcast, received: Received) -> Vec<HistoryEntry> {
        let Received::On(batches) = received else {
            return vec![HistoryEntry {
                broadcast,
                delivery: None,
            }];
        };
        let mut entries = Vec::new();
        for (batch, places, seen) in &batches {
            let obstacles = self
                .engine
                .progress
                .obstacles(&broadcast, &batch.id.lane)
                .await;
            for place in places {
                let delivery =
                    DeliveryRecord::new(&broadcast, batch, *place, seen.get(place), &obstacles);
                entries.push(HistoryEntry {
                    broadcast: broadcast.clone(),
                    delivery: Some(delivery),
                });
            }
        }
        entries.sort_by_key(|entry| Reverse(entry.position()));
        entries
    }
}
