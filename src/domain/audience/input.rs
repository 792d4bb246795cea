//! An audience as a caller gives it, and its checks.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::definition::{Audience, Recipient, Target};
use super::filter::{Filter, Query};
use super::narrowing::{After, AfterInput, Sample};
use super::summary::AudienceSummary;
use crate::domain::{
    Channel, Declarations, Destination, Invalid, Name, PushHosts, PushKind, RegistrationInput,
    SubscriptionKey, Time, Warning, check_user, excerpt, present,
};

const MAX_LISTED: usize = 10_000;
const MAX_TOPICS: usize = 1000;

/// `all`, or any of `topics`, `users`, `subscriptions`, `where`, `segment` and `after`, narrowed by
/// `channels`, `sample` and the `except_` members; or `recipients` alone. Any value of a list
/// matches, and all members must hold.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Audience)]
pub struct AudienceInput {
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub(super) all: Option<bool>,
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub(super) topics: Option<Vec<Name>>,
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub(super) users: Option<Vec<Name>>,
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub(super) subscriptions: Option<Vec<String>>,
    /// A condition on attributes in MongoDB's query language, such as `{"plan": "pro", "age":
    /// {"$gte": 18}}`.
    #[serde(default, rename = "where", deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, value_type = Option<BTreeMap<String, Value>>)]
    pub(super) filter: Option<Query>,
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub(super) channels: Option<Vec<Channel>>,
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub(super) except_topics: Option<Vec<Name>>,
    /// Such as `webpush:apple`.
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, value_type = Option<Vec<String>>)]
    pub(super) except_destinations: Option<Vec<Destination>>,
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub(super) recipients: Option<Vec<RegistrationInput>>,
    /// The name of a saved segment, which the other members narrow.
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub segment: Option<Name>,
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub(super) except_users: Option<Vec<Name>>,
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub(super) sample: Option<Sample>,
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub after: Option<AfterInput>,
    /// These two are the segment's, where the audience has its own as well.
    #[serde(skip)]
    pub(super) segment_topics: Option<Vec<Name>>,
    #[serde(skip)]
    pub(super) segment_sample: Option<Sample>,
}

impl AudienceInput {
    pub fn everyone() -> Self {
        Self {
            all: Some(true),
            ..Self::default()
        }
    }
    pub fn nobody() -> Self {
        Self {
            users: Some(Vec::new()),
            ..Self::default()
        }
    }

    pub(super) fn selects(&self) -> bool {
        self.topics.is_some() || self.users.is_some() || self.subscriptions.is_some()
    }

    pub fn summary(&self) -> AudienceSummary {
        AudienceSummary {
            all: self.all == Some(true),
            topics: self.topics.clone(),
            channels: self.channels.clone(),
            except_topics: self.except_topics.clone(),
            except_destinations: self.except_destinations.clone().map(BTreeSet::from_iter),
            filter: self.filter.clone(),
            user_count: self.users.as_ref().map(Vec::len),
            subscription_count: self.subscriptions.as_ref().map(Vec::len),
            recipient_count: self.recipients.as_ref().map(Vec::len),
            segment: self.segment.clone(),
            except_user_count: self.except_users.as_ref().map(Vec::len),
            sample: self.sample.clone(),
            after: self.after.clone(),
            segment_topics: self.segment_topics.clone(),
            segment_sample: self.segment_sample.clone(),
        }
    }

    pub fn has_filter(&self) -> bool {
        self.filter.is_some()
    }

    /// `start` is what `$ago` and `$ahead` count from.
    pub fn check(
        self,
        hosts: &PushHosts,
        start: Time,
        declared: &Declarations,
    ) -> Result<(Target, Vec<Warning>), Invalid> {
        check_length("topics", self.topics.as_deref(), MAX_TOPICS)?;
        check_length("except_topics", self.except_topics.as_deref(), MAX_TOPICS)?;
        check_length("users", self.users.as_deref(), MAX_LISTED)?;
        check_length("except_users", self.except_users.as_deref(), MAX_LISTED)?;
        check_length("subscriptions", self.subscriptions.as_deref(), MAX_LISTED)?;
        check_length("recipients", self.recipients.as_deref(), MAX_LISTED)?;
        for destination in self.except_destinations.iter().flatten() {
            check_destination(destination, hosts)?;
        }
        for user in self.users.iter().flatten() {
            check_user("users", user)?;
        }
        for user in self.except_users.iter().flatten() {
            check_user("except_users", user)?;
        }
        if let Some(sample) = &self.sample {
            sample.check()?;
        }
        let after: Option<After> = self.after.as_ref().map(AfterInput::check).transpose()?;
        let selects = self.selects();
        let filter = match self.filter {
            Some(query) => Some(Arc::new(Filter::new(query, start, declared)?)),
            None => None,
        };

        let has_condition = filter.is_some() || after.is_some();
        let narrows = self.channels.is_some()
            || self.except_users.is_some()
            || self.sample.is_some()
            || self.except_topics.is_some()
            || self.except_destinations.is_some();
        let refuse = |detail| Err(Invalid::whole("invalid_audience", detail));
        match (self.all, selects, self.recipients) {
            (None, false, Some(recipients)) if !narrows && !has_condition => {
                check_inline_recipients(recipients, hosts)
            }
            (_, _, Some(_)) => {
                refuse("`recipients` stands alone; leave the audience's other members out")
            }
            (Some(false), ..) => refuse(
                "`all` can only be true; leave it out and name `topics`, `users` or \
                 `subscriptions`",
            ),
            (Some(true), true, _) => {
                refuse("give either `all` or `topics`, `users` and `subscriptions`, not both")
            }
            (None, false, _) if !has_condition => refuse(
                "name `topics`, `users`, `subscriptions`, `where`, `segment`, `after` or \
                 `recipients`, or set `all` to true",
            ),
            _ => {
                let subscriptions = self.subscriptions.map(|ids| {
                    ids.iter()
                        .filter_map(|id| SubscriptionKey::parse(id))
                        .collect()
                });
                let audience = Audience {
                    topics: self.topics.map(BTreeSet::from_iter),
                    users: self.users.map(BTreeSet::from_iter),
                    subscriptions,
                    channels: self.channels.map(BTreeSet::from_iter),
                    except_topics: self.except_topics.into_iter().flatten().collect(),
                    except_destinations: self.except_destinations.into_iter().flatten().collect(),
                    filter,
                    // The people are chosen once, at the start, and not before each attempt.
                    held_since: after.map(|_| start),
                    except_users: self.except_users.into_iter().flatten().collect(),
                    segment_topics: self.segment_topics.map(BTreeSet::from_iter),
                    samples: self.sample.into_iter().chain(self.segment_sample).collect(),
                    after,
                    kind: Some(PushKind::Ordinary),
                };
                Ok((Target::Registered(audience), Vec::new()))
            }
        }
    }
}

fn check_length<T>(field: &str, list: Option<&[T]>, max: usize) -> Result<(), Invalid> {
    let length = list.unwrap_or_default().len();
    if length > max {
        let detail = format!("`{field}` has {length} values; send at most {max} in one broadcast");
        return Err(Invalid::new("audience_too_long", field, detail));
    }
    Ok(())
}

/// Refuses an unknown destination, since a misspelt name would leave nobody out.
fn check_destination(destination: &Destination, hosts: &PushHosts) -> Result<(), Invalid> {
    if hosts.all_destinations().any(|known| known == destination) {
        return Ok(());
    }
    let names: Vec<_> = hosts.all_destinations().map(Destination::name).collect();
    let detail = format!(
        "`{}` is not a destination; use one of {}",
        excerpt(destination.name()),
        names.join(", ")
    );
    Err(Invalid::new(
        "invalid_audience",
        "except_destinations",
        detail,
    ))
}

fn check_inline_recipients(
    inputs: Vec<RegistrationInput>,
    hosts: &PushHosts,
) -> Result<(Target, Vec<Warning>), Invalid> {
    let mut seen = HashSet::new();
    let mut warnings = Vec::new();
    let mut recipients = Vec::with_capacity(inputs.len());
    for (position, mut input) in (0..).zip(inputs) {
        let locate = |invalid: Invalid| invalid.within(&format!("recipients[{position}]"));
        let has_topics = [&input.topics, &input.add_topics, &input.remove_topics]
            .iter()
            .any(|list| list.is_some());
        let has_mutes = [&input.muted, &input.add_muted, &input.remove_muted]
            .iter()
            .any(|list| list.is_some());
        if has_topics
            || has_mutes
            || input.user.is_some()
            || input.attributes.is_some()
            || input.previous.is_some()
        {
            let detail = "a recipient is not registered, so it takes no `user`, `topics`, `muted`, \
                          `attributes` or `previous`; a template's values go in its `variables`";
            return Err(locate(Invalid::whole("unknown_member", detail)));
        }
        let variables = input
            .variables
            .take()
            .map(|variables| variables.values)
            .unwrap_or_default();
        let checked = input.check(hosts).map_err(locate)?;
        for warning in checked.warnings {
            let field = warning
                .field
                .map(|field| format!("audience.recipients[{position}].{field}"));
            warnings.push(Warning { field, ..warning });
        }
        if seen.insert(checked.address.hash("")) {
            recipients.push(Recipient {
                position,
                address: checked.address,
                locale: checked.locale,
                timezone: checked.timezone,
                vapid_key: checked.vapid_key,
                variables,
            });
        }
    }
    Ok((Target::Inline(recipients), warnings))
}
