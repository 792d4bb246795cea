//! Walks through the subscriptions of an audience, a page at a time.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use super::personal::Personal;
use super::reactions::Reactions;
use crate::domain::{
    ActivityToken, Audience, PushHosts, PushKind, Status, Subscription, SubscriptionKey, Time,
};
use crate::store::{Index, Result, SHORT_READ, Store};

const PAGE: usize = 1000;
/// Finding the subscriptions of a long list of users goes through the whole list, so each search
/// reads the keys of this many pages.
const PAGES_AHEAD: usize = 50;

/// A cursor over the subscriptions in an audience, in key order. It follows the narrowest index and
/// lets `Audience::includes` decide, so each step does a bounded amount of work, and may find
/// nobody.
pub struct Walk {
    store: Arc<dyn Store>,
    app: Arc<str>,
    hosts: Arc<PushHosts>,
    audience: Arc<Audience>,
    status: Option<Status>,
    inactive_since: Option<Time>,
    page: usize,
    horizon: SubscriptionKey,
    cursor: SubscriptionKey,
    /// The keys that were read ahead for a long list of users. A device that passes to one of those
    /// users after these are read is not found.
    keys_ahead: Option<Vec<SubscriptionKey>>,
    /// These are read in the first steps, if the audience has `after`.
    reactions: Option<Reactions>,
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
        let cursor = SubscriptionKey::default();
        let horizon = SubscriptionKey(i64::MAX);
        let done = audience
            .channels
            .as_ref()
            .is_some_and(|channels| channels.is_empty());
        Self {
            store,
            app,
            hosts,
            audience,
            status,
            inactive_since: None,
            page: PAGE,
            horizon,
            cursor,
            keys_ahead: None,
            reactions: None,
            done,
        }
    }

    pub fn after(self, cursor: SubscriptionKey) -> Self {
        Self { cursor, ..self }
    }

    pub fn up_to(self, horizon: SubscriptionKey) -> Self {
        Self { horizon, ..self }
    }

    /// Keeps only the subscriptions that were deactivated then or later.
    pub fn inactive_since(self, inactive_since: Option<Time>) -> Self {
        Self {
            inactive_since,
            ..self
        }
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

    /// Returns true if the audience is a short list of users or subscriptions.
    pub fn names_few(&self) -> bool {
        let Audience {
            subscriptions,
            users,
            ..
        } = &*self.audience;
        let subscription_count = subscriptions.as_ref().map(BTreeSet::len);
        let user_count = users.as_ref().map(BTreeSet::len);
        subscription_count
            .or(user_count)
            .is_some_and(|count| count < SHORT_READ)
    }

    /// Returns true if a step reads the index in only a few places.
    pub fn has_few_cursors(&self) -> bool {
        let Audience {
            subscriptions,
            users,
            topics,
            ..
        } = &*self.audience;
        let is_named = subscriptions.is_some() || users.is_some();
        let has_few_topics = topics
            .as_ref()
            .is_none_or(|topics| topics.len() < SHORT_READ);
        self.names_few() || (!is_named && has_few_topics)
    }

    /// Takes a step that is short enough to share its read with others.
    pub async fn short_step(&mut self) -> Result<Vec<Subscription>> {
        self.step_over(SHORT_READ).await
    }

    pub async fn step(&mut self) -> Result<Vec<Subscription>> {
        self.step_over(self.page).await
    }

    /// Returns the next page's keys, if the audience names its subscriptions or many users.
    async fn next_keys(&mut self, page: usize) -> Result<Option<Vec<SubscriptionKey>>> {
        let cursor = self.cursor;
        let most = self.page * PAGES_AHEAD;
        if let Some(keys) = &self.audience.subscriptions {
            let later = keys.range((Bound::Excluded(cursor), Bound::Unbounded));
            return Ok(Some(later.take(page).copied().collect()));
        }
        let Some(users) = self.audience.users.as_ref().filter(|_| !self.names_few()) else {
            return Ok(None);
        };
        let next_page = |keys: &Vec<SubscriptionKey>| -> Vec<SubscriptionKey> {
            let start = keys.partition_point(|key| *key <= cursor);
            keys[start..].iter().take(page).copied().collect()
        };
        let needs_reading = self
            .keys_ahead
            .as_ref()
            .is_none_or(|keys| keys.len() == most && next_page(keys).len() < page);
        if needs_reading {
            let keys = self
                .store
                .keys_of_users(&self.app, users, cursor, most)
                .await?;
            self.keys_ahead = Some(keys);
        }
        Ok(self.keys_ahead.as_ref().map(next_page))
    }

    /// Takes a step towards knowing who reacted how. Returns false if no step is needed.
    async fn read_reactions(&mut self) -> Result<bool> {
        let Some(after) = self.audience.after else {
            return Ok(false);
        };
        let reactions = match &mut self.reactions {
            Some(reactions) => reactions,
            unread => unread.insert(Reactions::to(&*self.store, after).await?),
        };
        reactions.read_next(&*self.store).await
    }

    async fn step_over(&mut self, page: usize) -> Result<Vec<Subscription>> {
        if self.audience.after.is_some() && Box::pin(self.read_reactions()).await? {
            return Ok(Vec::new());
        }
        let (mut found, last, count) = match self.next_keys(page).await? {
            Some(keys) => {
                let last = keys.last().copied();
                let count = keys.len();
                (self.store.subscriptions(keys).await?, last, count)
            }
            None => {
                let found = self
                    .store
                    .page(&self.app, self.index(), self.cursor, page)
                    .await?;
                let last = found.last().map(|subscription| subscription.key);
                let count = found.len();
                (found, last, count)
            }
        };
        self.cursor = last.unwrap_or(self.cursor);
        self.done = count < page || self.cursor >= self.horizon;
        found.retain(|subscription| {
            subscription.app == self.app
                && subscription.key <= self.horizon
                && self
                    .status
                    .is_none_or(|status| subscription.status == status)
                && subscription.inactive_since >= self.inactive_since
                && self.audience.may_include(subscription, &self.hosts)
        });
        if let Some(reactions) = &self.reactions {
            found.retain(|subscription| reactions.includes(subscription));
        }
        if self.audience.filter.is_some() {
            let users =
                Personal::for_audience(&*self.store, &self.app, &self.audience, &found).await?;
            let mut users = users.into_iter();
            found.retain(|subscription| {
                users
                    .next()
                    .is_some_and(|user| user.is_in(&self.audience, subscription, &self.hosts))
            });
        }
        Ok(found)
    }

    fn index(&self) -> Index {
        // One activity has few tokens. Those that start activities may be on every device.
        if let Some(PushKind::LiveActivity(token)) = &self.audience.kind
            && self.audience.users.is_none()
            && (self.audience.topics.is_none() || matches!(token, ActivityToken::Id(_)))
        {
            return Index::Activity(token.clone());
        }
        match (&self.audience.users, &self.audience.topics, self.status) {
            (Some(users), ..) => Index::Users(users.iter().cloned().collect()),
            (_, Some(topics), _) => Index::Topics(topics.iter().cloned().collect()),
            (.., Some(Status::Gone | Status::Invalid)) => Index::Inactive,
            _ if self.inactive_since.is_some() => Index::Inactive,
            _ => Index::All,
        }
    }
}
