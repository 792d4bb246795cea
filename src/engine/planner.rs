//! Cuts an audience into one chain of batches for each destination. A batch is unique on its place in the chain and
//! starts after its stored predecessor, so any node may plan again after a crash, and two that race cannot overlap.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Engine;
use super::roster::Live;
use crate::domain::{
    Address, Batch, BatchId, Broadcast, Destination, LaneId, Ledger, Listing, PushHosts, Reason, Recipient, Standing,
    Status, Tally, Time,
};
use crate::store::{Result, StoreError, Walk};

const BATCH: usize = 1000;
/// Inline addresses travel in their batch, which is read and written whole.
const INLINE_BATCH_BYTES: usize = 512 << 10;
const SMALL: usize = 100;
/// A rare destination's recipients wait at most this long for their batch to fill.
const FLUSH_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Chain {
    next_seq: u32,
    last: Option<i64>,
    members: Vec<i64>,
    ledger: Ledger,
    inline: Vec<Recipient>,
    inline_bytes: usize,
}

struct Planner<'a> {
    engine: &'a Engine,
    live: &'a Live,
    hosts: Arc<PushHosts>,
    chains: HashMap<Destination, Chain>,
    due_by_zone: HashMap<Option<String>, Time>,
}

impl Engine {
    /// Lists the rest of the audience, and returns the complete listing for the caller to store.
    pub(super) async fn plan(&self, broadcast: &Broadcast, live: &Live) -> Result<Listing> {
        self.cancel_replaced(broadcast).await?;
        let mut listing = broadcast.listing;
        if listing.horizon.is_none() {
            if live.control().cancelled && !broadcast.has_inline_recipients() {
                return Ok(Listing { complete: true, ..listing });
            }
            listing.horizon = Some(self.store.newest_key().await?);
            self.store.note_progress(broadcast.id, listing, self.store.now() + self.lease).await?;
        }
        // An app that has left the settings is still listed, so that its recipients get an outcome.
        let hosts = self.apps.get(&broadcast.app).map_or_else(|| PushHosts::new(&[]).into(), |app| app.hosts.clone());
        let chains = self.store.summaries(broadcast.id).await?.into_iter().map(|stored| {
            (
                stored.id.lane.destination,
                Chain { next_seq: stored.id.seq + 1, last: Some(stored.last), ..Chain::default() },
            )
        });
        let mut planner = Planner { engine: self, live, hosts, chains: chains.collect(), due_by_zone: HashMap::new() };
        planner.list(broadcast, listing).await?;
        planner.flush_all(true).await?;
        Ok(Listing { complete: true, ..listing })
    }
}

impl Planner<'_> {
    async fn list(&mut self, broadcast: &Broadcast, listing: Listing) -> Result<()> {
        let Engine { store, lease, .. } = self.engine;
        let Some(audience) = broadcast.audience.clone() else {
            for recipient in store.inline_recipients(broadcast.id).await? {
                let Recipient { position, address, timezone, .. } = recipient.clone();
                self.add(position, &address, timezone, Some(recipient)).await?;
            }
            return Ok(());
        };
        let walk = Walk::new(store.clone(), broadcast.app.clone(), self.hosts.clone(), audience, Some(Status::Active));
        let mut walk = walk.after(listing.cursor).up_to(listing.horizon.unwrap_or_default());
        let mut flushed = Instant::now();
        while !walk.is_done() {
            for found in walk.step().await? {
                self.add(found.key.0, &found.address, found.profile.timezone, None).await?;
            }
            if flushed.elapsed() >= FLUSH_EVERY.min(*lease / 3) {
                flushed = Instant::now();
                self.flush_all(false).await?;
                let progress = Listing { cursor: walk.cursor(), ..listing };
                if store.note_progress(broadcast.id, progress, store.now() + *lease).await?.is_none() {
                    return Err(StoreError::Contended);
                }
            }
        }
        Ok(())
    }

    async fn add(
        &mut self,
        member: i64,
        address: &Address,
        zone: Option<String>,
        inline: Option<Recipient>,
    ) -> Result<()> {
        let destination = self.hosts.destination(address).clone();
        let chain = self.chains.entry(destination.clone()).or_default();
        if chain.last >= Some(member) {
            return Ok(());
        }
        let schedule = &self.live.broadcast.spec.schedule;
        let due = match schedule.local_time {
            Some(_) => *self.due_by_zone.entry(zone).or_insert_with_key(|zone| schedule.due(zone.as_deref())),
            None => schedule.starts_at,
        };
        chain.members.push(member);
        chain.ledger.push(due);
        chain.inline_bytes += inline.as_ref().map_or(0, |recipient| recipient.address.text().len());
        chain.inline.extend(inline);
        if chain.members.len() >= BATCH || chain.inline_bytes >= INLINE_BATCH_BYTES {
            self.flush(destination, false).await?;
        }
        Ok(())
    }

    async fn flush_all(&mut self, at_end: bool) -> Result<()> {
        let filled = self.chains.iter().filter(|(_, chain)| !chain.members.is_empty());
        for destination in filled.map(|(destination, _)| destination.clone()).collect::<Vec<_>>() {
            self.flush(destination, at_end).await?;
        }
        Ok(())
    }

    async fn flush(&mut self, destination: Destination, at_end: bool) -> Result<()> {
        let (engine, broadcast) = (self.engine, &self.live.broadcast);
        let chain = self.chains.entry(destination.clone()).or_default();
        let next = Chain { next_seq: chain.next_seq + 1, last: chain.members.last().copied(), ..Chain::default() };
        let Chain { next_seq: seq, members, mut ledger, inline, .. } = std::mem::replace(chain, next);

        let lane = LaneId { app: broadcast.app.clone(), destination };
        let unserved = (!engine.is_served(&lane)).then_some(Standing::Failed(Reason::NotConfigured));
        let ending = self.live.last_word(engine.store.now()).or(unserved);
        ledger.settle(|_, _| ending);
        let batch = Batch {
            id: BatchId { broadcast: broadcast.id, lane, seq },
            small: at_end && seq == 0 && members.len() <= SMALL,
            members,
            inline: (!inline.is_empty()).then_some(inline),
            ledger,
            epoch: 0,
        };
        // Another planner is ahead. Whoever goes on starts from what that one stored.
        if !engine.store.insert_batch(&batch).await? {
            return Err(StoreError::Contended);
        }
        match engine.lanes.get(&batch.id.lane) {
            Some(lane) if ending.is_none() => lane.offer(batch.small, seq == 0),
            _ => engine.count_outcomes(&batch.id.lane, &Tally::default(), &batch.ledger.tally()),
        }
        Ok(())
    }
}
