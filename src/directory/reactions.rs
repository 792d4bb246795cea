//! Whom a tracked broadcast and its retries reached, and which of them clicked.

use std::hash::{BuildHasher, RandomState};

use super::ledgers::readable_batch;
use super::owners::{Owner, owners_at};
use crate::domain::{After, Outcome, Person, Subscription, SubscriptionKey};
use crate::store::{Relatives, Result, Store, Summary};

/// People are kept as hashes of eight bytes, which are sorted once all batches have been read.
pub struct Reactions {
    wants_clickers: bool,
    unread: Vec<Summary>,
    hasher: RandomState,
    reached: Vec<u64>,
    clicked: Vec<u64>,
}

impl Reactions {
    pub async fn to(store: &dyn Store, after: After) -> Result<Self> {
        let mut unread = Vec::new();
        if let Some(earlier) = store.broadcast(after.broadcast).await? {
            let family = store
                .relatives(earlier.founder(), Relatives::After(0))
                .await?;
            for id in earlier.successors(&family).retries {
                unread.extend(store.summaries(id).await?);
            }
            unread.extend(store.summaries(earlier.id).await?);
        }
        Ok(Self {
            wants_clickers: after.clicked,
            unread,
            hasher: RandomState::new(),
            reached: Vec::new(),
            clicked: Vec::new(),
        })
    }

    /// Reads one batch. Returns false if none was left.
    pub async fn read_next(&mut self, store: &dyn Store) -> Result<bool> {
        let Some(summary) = self.unread.last() else {
            return Ok(false);
        };
        if let Some(batch) = readable_batch(store, summary).await? {
            let seen = store.seen_in(&batch.id).await?;
            let mut moments = Vec::new();
            let mut clicks = Vec::new();
            for (place, entry) in batch.ledger.entries.iter().enumerate() {
                let report = seen.get(&place);
                if entry.outcome().0 == Outcome::Success || report.is_some() {
                    let at = entry.at.unwrap_or_else(|| store.now());
                    moments.push((SubscriptionKey(batch.members[place]), at));
                    clicks.push(report.is_some_and(|report| report.clicked_at.is_some()));
                }
            }
            let owners = owners_at(store, &moments).await?;
            for (((key, _), owner), has_clicked) in moments.iter().zip(owners).zip(clicks) {
                self.note(*key, owner, has_clicked);
            }
        }
        self.unread.pop();
        if self.unread.is_empty() {
            self.reached.sort_unstable();
            self.clicked.sort_unstable();
        }
        Ok(true)
    }

    fn note(&mut self, key: SubscriptionKey, owner: Owner, has_clicked: bool) {
        let person = match owner {
            Owner::User(user) => Person::user(&user),
            Owner::Nobody => Person::subscription(key),
            Owner::Unknown => return,
        };
        let people = if has_clicked {
            &mut self.clicked
        } else {
            &mut self.reached
        };
        people.push(self.hasher.hash_one(person));
    }

    pub fn includes(&self, subscription: &Subscription) -> bool {
        // A device may have been reached before its user signed in.
        let names = [
            Person::behind(subscription),
            Person::subscription(subscription.key),
        ];
        let hashes = names.map(|person| self.hasher.hash_one(person));
        let is_among =
            |people: &[u64]| hashes.iter().any(|hash| people.binary_search(hash).is_ok());
        if self.wants_clickers {
            is_among(&self.clicked)
        } else {
            is_among(&self.reached) && !is_among(&self.clicked)
        }
    }
}
