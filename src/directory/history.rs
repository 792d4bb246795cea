//! What one user was sent. A send that names them is found in an index. A campaign stores nothing
//! for each recipient, but its batches are chains in key order, so each of the user's devices is
//! one look-up in each chain.

use std::collections::{BTreeSet, HashMap};

use futures::future::try_join_all;

use super::ledgers::readable_batch;
use crate::domain::{
    Batch, Broadcast, BroadcastId, Entry, Name, Outcome, Ownership, Person, Seen, SubscriptionKey,
};
use crate::store::{Index, Result, Search, Store, StoreError, Unreadable};

/// Of the user's present devices, and of their former ones.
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
    /// `None` if it has yet to be read, or cannot be.
    broadcast: Option<Broadcast>,
    is_indexed: bool,
}

/// What a broadcast has for the user.
pub enum Received {
    /// A batch, their devices' places in it, and what has been reported from it.
    On(Vec<(Batch, Vec<usize>, HashMap<usize, Seen>)>),
    /// It named them, and they had no active device in its audience.
    NoDevice,
}

/// By place in the batch. Only a tracked broadcast costs a read.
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
        let present = store
            .page(
                app,
                Index::Users(vec![user.clone()]),
                SubscriptionKey(0),
                MOST_DEVICES,
            )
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

    /// The newest `limit` before that one.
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
            // Any that are older than a full page of the named would be cut off anyway.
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

    /// `None` if it has nothing for the user, or `is_wanted` refuses it.
    pub async fn look_up(
        &self,
        Candidate {
            id,
            broadcast,
            is_indexed,
        }: Candidate,
        is_wanted: impl Fn(&Broadcast) -> bool,
    ) -> Result<Option<(Broadcast, Received)>> {
        let broadcast = match if is_indexed {
            self.store.broadcast(id).await
        } else {
            Ok(broadcast)
        } {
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
        let names_user = is_indexed
            && broadcast.spec.summary.user_count.is_some()
            && broadcast.spec.retry_of.is_none();
        let is_listed = broadcast.listing.complete && !broadcast.control.cancelled;
        Ok(match places.is_empty() {
            true => (names_user && is_listed).then_some((broadcast, Received::NoDevice)),
            false => Some((broadcast, Received::On(places))),
        })
    }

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
            let places = keys
                .iter()
                .map(|key| chain.partition_point(|batch| batch.last < *key));
            wanted.extend(
                places
                    .filter(|place| *place < chain.len())
                    .map(|place| first_of_chain + place),
            );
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
            let is_theirs = |at: &usize| {
                self.was_for_user(broadcast, batch.members[*at], &batch.ledger.entries[*at])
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

    /// A message is for whoever had the device when the audience was chosen, unless it arrived
    /// under a later user.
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
