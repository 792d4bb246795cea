//! Finds what one user was sent. A send that names them is found in an index. A campaign stores
//! nothing for each recipient, but its batches are chains in key order, so each of the user's
//! devices is one look-up in each chain.

use std::collections::{BTreeSet, HashMap};

use futures::future::try_join_all;

use super::ledgers::readable_batch;
use crate::domain::{
    Batch, Broadcast, BroadcastId, Entry, Name, Outcome, Ownership, Person, Seen, SubscriptionKey,
};
use crate::store::{Index, Result, Search, Store, StoreError, Unreadable};

/// This limits the user's present devices and their former ones separately.
const MOST_DEVICES: usize = 1000;

pub struct History<'a> {
    store: &'a dyn Store,
    app: &'a str,
    user: &'a Name,
    devices: Vec<Ownership>,
}

/// A broadcast that may have been for the user.
pub struct Candidate {
    pub id: BroadcastId,
    /// This is `None` if the broadcast has not been read yet, or is unreadable.
    broadcast: Option<Broadcast>,
    is_indexed: bool,
}

/// What a broadcast has for the user.
pub enum Received {
    /// Each item is a batch, the places of the user's devices in it, and its receipts by place.
    On(Vec<(Batch, Vec<usize>, HashMap<usize, Seen>)>),
    /// The broadcast named the user, who had no active device in its audience.
    NoDevice,
}

/// Returns what the devices have reported, by their place in the batch. Only a tracked broadcast
/// costs a read.
pub async fn seen_in(
    store: &dyn Store,
    broadcast: &Broadcast,
    batch: &Batch,
) -> Result<HashMap<usize, Seen>> {
    if broadcast.spec.track {
        store.seen_in(&batch.id).await
    } else {
        Ok(HashMap::new())
    }
}

impl<'a> History<'a> {
    pub async fn of(store: &'a dyn Store, app: &'a str, user: &'a Name) -> Result<Self> {
        let index = Index::Users(vec![user.clone()]);
        let present = store
            .page(app, index, SubscriptionKey(0), MOST_DEVICES)
            .await?;
        let mut devices = store.former_devices(app, user, MOST_DEVICES).await?;
        devices.extend(present.iter().filter_map(Ownership::of));
        Ok(Self {
            store,
            app,
            user,
            devices,
        })
    }

    /// Returns up to `limit` broadcasts that are older than `before`, the newest first.
    pub async fn candidates(
        &self,
        before: Option<BroadcastId>,
        limit: usize,
    ) -> Result<Vec<Candidate>> {
        let keys: BTreeSet<_> = self
            .devices
            .iter()
            .map(|device| Person::subscription(device.key))
            .collect();
        let people = keys.into_iter().chain([Person::user(self.user)]).collect();
        let named = self
            .store
            .broadcasts_naming(self.app, people, before, limit)
            .await?;
        let mut found = Vec::from_iter(named.into_iter().map(|id| Candidate {
            id,
            broadcast: None,
            is_indexed: true,
        }));
        if !self.devices.is_empty() {
            // If the indexed broadcasts fill the page, older campaigns would be cut off anyway.
            let after = found.get(limit - 1).map(|oldest| oldest.id);
            let search = Search {
                only_campaigns: true,
                only_unnamed: true,
                after,
                before,
                ..Search::default()
            };
            for stored in self.store.broadcasts(self.app, search, limit).await? {
                found.push(Candidate {
                    id: Unreadable::id_of(&stored),
                    broadcast: stored.ok(),
                    is_indexed: false,
                });
            }
        }
        found.sort_by_key(|candidate| std::cmp::Reverse(candidate.id));
        found.truncate(limit);
        Ok(found)
    }

    /// Returns `None` if the broadcast has nothing for the user, or `is_wanted` refuses it.
    pub async fn look_up(
        &self,
        candidate: Candidate,
        is_wanted: impl Fn(&Broadcast) -> bool,
    ) -> Result<Option<(Broadcast, Received)>> {
        let Candidate {
            id,
            broadcast,
            is_indexed,
        } = candidate;
        let stored = if is_indexed {
            self.store.broadcast(id).await
        } else {
            Ok(broadcast)
        };
        let broadcast = match stored {
            Ok(Some(broadcast)) if is_wanted(&broadcast) && !broadcast.has_inline_recipients() => {
                broadcast
            }
            Ok(_) | Err(StoreError::Unreadable(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        let mut places = Vec::new();
        for (batch, own) in self.places_in(&broadcast).await? {
            let seen = seen_in(self.store, &broadcast, &batch).await?;
            places.push((batch, own, seen));
        }
        if !places.is_empty() {
            return Ok(Some((broadcast, Received::On(places))));
        }
        let names_user = is_indexed
            && broadcast.spec.summary.user_count.is_some()
            && broadcast.spec.retry_of.is_none();
        let is_listed = broadcast.listing.complete && !broadcast.control.cancelled;
        if names_user && is_listed {
            return Ok(Some((broadcast, Received::NoDevice)));
        }
        Ok(None)
    }

    /// Returns the batches that were for the user, each with the places of their devices.
    async fn places_in(&self, broadcast: &Broadcast) -> Result<Vec<(Batch, Vec<usize>)>> {
        let start = broadcast.first().1;
        let end = broadcast
            .ending
            .as_ref()
            .map_or(Ownership::STILL, |ending| ending.at);
        let could_be_in = |device: &&Ownership| {
            device.overlaps(start, end) && Some(device.key) <= broadcast.listing.horizon
        };
        let keys: BTreeSet<_> = self
            .devices
            .iter()
            .filter(could_be_in)
            .map(|device| device.key.0)
            .collect();
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let summaries = self.store.summaries(broadcast.id).await?;
        let mut wanted = BTreeSet::new();
        let mut first_of_chain = 0;
        for chain in summaries.chunk_by(|a, b| a.id.lane == b.id.lane) {
            for key in &keys {
                let place = chain.partition_point(|batch| batch.last < *key);
                if place < chain.len() {
                    wanted.insert(first_of_chain + place);
                }
            }
            first_of_chain += chain.len();
        }
        let batches = try_join_all(
            wanted
                .into_iter()
                .map(|place| readable_batch(self.store, &summaries[place])),
        )
        .await?;
        let with_places = |batch: Batch| {
            let places = keys
                .iter()
                .filter_map(|key| batch.members.binary_search(key).ok());
            let is_theirs = |place: &usize| {
                let entry = &batch.ledger.entries[*place];
                self.was_for_user(broadcast, batch.members[*place], entry)
            };
            let places: Vec<_> = places.filter(is_theirs).collect();
            (!places.is_empty()).then_some((batch, places))
        };
        Ok(batches
            .into_iter()
            .flatten()
            .filter_map(with_places)
            .collect())
    }

    /// Returns true if the user had the device when the message arrived. For a message that has not
    /// arrived, what counts is who had the device when the audience was chosen.
    fn was_for_user(&self, broadcast: &Broadcast, key: i64, entry: &Entry) -> bool {
        let moment = entry
            .at
            .filter(|_| entry.outcome().0 == Outcome::Success)
            .unwrap_or(broadcast.first().1);
        self.devices
            .iter()
            .any(|device| device.key.0 == key && device.overlaps(moment, moment))
    }
}
