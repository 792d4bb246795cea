use std::ops::Bound;
use std::sync::Arc;

use super::{Index, Result, Store};
use crate::domain::{Audience, PushHosts, Status, Subscription, SubscriptionKey};

const PAGE: usize = 1000;

/// A cursor over the subscriptions in an audience, in key order. It follows the narrowest index and lets
/// `Audience::includes` decide, so each step does a bounded amount of work, and may find nobody.
pub struct Walk {
    store: Arc<dyn Store>,
    app: Arc<str>,
    hosts: Arc<PushHosts>,
    audience: Arc<Audience>,
    status: Option<Status>,
    page: usize,
    horizon: SubscriptionKey,
    cursor: SubscriptionKey,
    done: bool,
}

impl Walk {
    pub fn new(
        store: Arc<dyn Store>,
        app: Arc<str>,
        hosts: Arc<PushHosts>,
        audience: Arc<Audience>,
        status: Option<Status>,
    ) -> Self {
        let (cursor, horizon) = (SubscriptionKey::default(), SubscriptionKey(i64::MAX));
        let done = audience.channels.as_ref().is_some_and(|channels| channels.is_empty());
        Self { store, app, hosts, audience, status, page: PAGE, horizon, cursor, done }
    }

    pub fn after(self, cursor: SubscriptionKey) -> Self {
        Self { cursor, ..self }
    }

    pub fn up_to(self, horizon: SubscriptionKey) -> Self {
        Self { horizon, ..self }
    }

    pub fn in_steps_of(self, page: usize) -> Self {
        Self { page, ..self }
    }

    pub fn cursor(&self) -> SubscriptionKey {
        self.cursor
    }

    pub fn is_done(&self) -> bool {
        self.done
    }

    pub async fn step(&mut self) -> Result<Vec<Subscription>> {
        let (mut found, last, count) = match &self.audience.subscriptions {
            Some(keys) => {
                let keys: Vec<_> =
                    keys.range((Bound::Excluded(self.cursor), Bound::Unbounded)).take(self.page).copied().collect();
                let (last, count) = (keys.last().copied(), keys.len());
                (self.store.subscriptions(keys).await?, last, count)
            }
            None => {
                let found = self.store.page(&self.app, self.index(), self.cursor, self.page).await?;
                let (last, count) = (found.last().map(|subscription| subscription.key), found.len());
                (found, last, count)
            }
        };
        self.cursor = last.unwrap_or(self.cursor);
        self.done = count < self.page || self.cursor >= self.horizon;
        found.retain(|subscription| {
            subscription.app == self.app
                && subscription.key <= self.horizon
                && self.status.is_none_or(|status| subscription.status == status)
                && self.audience.includes(subscription, &self.hosts)
        });
        Ok(found)
    }

    fn index(&self) -> Index {
        match (&self.audience.users, &self.audience.topics, self.status) {
            (Some(users), ..) => Index::Users(users.iter().cloned().collect()),
            (_, Some(topics), _) => Index::Topics(topics.iter().cloned().collect()),
            (.., Some(Status::Gone | Status::Invalid)) => Index::Inactive,
            _ => Index::All,
        }
    }
}
