//! What a broadcast shows of its audience, and what a retry rebuilds it from.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::definition::Audience;
use super::filter::{Filter, Query};
use super::narrowing::{AfterInput, Sample};
use crate::domain::{Channel, Declarations, Destination, Invalid, Name, PushKind, Time};

/// What is kept of an audience for good. It counts users and addresses but names none, so erasure
/// has nothing to find.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AudienceSummary {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub all: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topics: Option<Vec<Name>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channels: Option<Vec<Channel>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub except_topics: Option<Vec<Name>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    pub except_destinations: Option<BTreeSet<Destination>>,
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    pub filter: Option<Query>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscription_count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recipient_count: Option<usize>,
    /// The saved segment whose conditions are among these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segment: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub except_user_count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample: Option<Sample>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<AfterInput>,
    /// The segment's topics, if the broadcast has its own as well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segment_topics: Option<Vec<Name>>,
    /// The segment's sample, if the broadcast has its own as well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segment_sample: Option<Sample>,
}

impl AudienceSummary {
    /// How many users, subscriptions or recipients it names, if it names any.
    pub fn named_count(&self) -> Option<usize> {
        [
            self.user_count,
            self.subscription_count,
            self.recipient_count,
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Rebuilds the conditions of the original audience for a retry. The original was accepted at
    /// `accepted_at` and began at `start`. The users or subscriptions that it named are no longer
    /// stored, so the retry leaves out devices that have changed hands instead.
    pub fn conditions(
        &self,
        accepted_at: Time,
        start: Time,
        kind: PushKind,
        declared: &Declarations,
    ) -> Result<Audience, Invalid> {
        let chose_people =
            self.user_count.is_some() || self.except_user_count.is_some() || self.after.is_some();
        let is_of_activity = matches!(kind, PushKind::LiveActivity(_));
        let held_since = if self.subscription_count.is_some() {
            Some(accepted_at)
        } else if chose_people || is_of_activity {
            Some(start)
        } else {
            None
        };
        let filter = match &self.filter {
            Some(query) => Some(Arc::new(Filter::new(query.clone(), start, declared)?)),
            None => None,
        };
        Ok(Audience {
            topics: self.topics.clone().map(BTreeSet::from_iter),
            users: None,
            subscriptions: None,
            channels: self.channels.clone().map(BTreeSet::from_iter),
            except_topics: self.except_topics.iter().flatten().cloned().collect(),
            except_destinations: self.except_destinations.clone().unwrap_or_default(),
            filter,
            held_since,
            kind: Some(kind),
            except_users: BTreeSet::new(),
            segment_topics: self.segment_topics.clone().map(BTreeSet::from_iter),
            samples: self
                .sample
                .iter()
                .chain(&self.segment_sample)
                .cloned()
                .collect(),
            after: None,
        })
    }
}
