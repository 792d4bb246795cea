//! Who a broadcast is for. `Audience::includes` is the one rule that listing, counting and sending
//! all apply.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::filter::{Filter, Query};
use crate::domain::{
    Address, Attributes, Channel, Declarations, Destination, Invalid, Name, Person, PushHosts,
    RegistrationInput, Subscription, SubscriptionKey, Time, Warning, check_user, excerpt, present,
};

const MAX_LISTED: usize = 10_000;
const MAX_TOPICS: usize = 1000;

/// `all`, or any of `topics`, `users`, `subscriptions` and `where`, narrowed by `channels`,
/// `except_topics` and `except_destinations`; or `recipients` alone. Any value of a list matches,
/// and all members must hold.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Audience)]
pub struct AudienceInput {
    #[serde(default, deserialize_with = "present")]
    #[schema(nullable = false)]
    all: Option<bool>,
    #[serde(default, deserialize_with = "present")]
    #[schema(nullable = false)]
    topics: Option<Vec<Name>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(nullable = false)]
    users: Option<Vec<Name>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(nullable = false)]
    subscriptions: Option<Vec<String>>,
    /// A condition on attributes in MongoDB's query language, such as `{"plan": "pro", "age":
    /// {"$gte": 18}}`.
    #[serde(default, rename = "where", deserialize_with = "present")]
    #[schema(nullable = false, value_type = Option<BTreeMap<String, Value>>)]
    filter: Option<Query>,
    #[serde(default, deserialize_with = "present")]
    #[schema(nullable = false)]
    channels: Option<Vec<Channel>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(nullable = false)]
    except_topics: Option<Vec<Name>>,
    /// Such as `webpush:apple`.
    #[serde(default, deserialize_with = "present")]
    #[schema(nullable = false, value_type = Option<Vec<String>>)]
    except_destinations: Option<Vec<Destination>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(nullable = false)]
    recipients: Option<Vec<RegistrationInput>>,
}

/// Conditions on subscriptions. `None` sets no condition, while an empty set matches nobody.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Audience {
    pub topics: Option<BTreeSet<Name>>,
    pub users: Option<BTreeSet<Name>>,
    pub subscriptions: Option<BTreeSet<SubscriptionKey>>,
    pub channels: Option<BTreeSet<Channel>>,
    pub except_topics: BTreeSet<Name>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub except_destinations: BTreeSet<Destination>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Arc<Filter>>,
    /// A device that has lost a user since then is left out. The audience named it for somebody who
    /// no longer has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_since: Option<Time>,
    /// If true, the audience has only PushKit tokens, and if false it has none. iOS ends an app
    /// that gets any other push on such a token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub voip: Option<bool>,
}

/// An address that is sent to without being registered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipient {
    /// Its index in the request, by which deliveries name it.
    pub position: i64,
    pub address: Address,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub locale: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    #[serde(default, skip_serializing_if = "Attributes::is_empty")]
    pub variables: Attributes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vapid_key: Option<String>,
}

pub enum Target {
    Registered(Audience),
    Inline(Vec<Recipient>),
}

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
        is_voip: bool,
        declared: &Declarations,
    ) -> Result<Audience, Invalid> {
        let held_since = if self.subscription_count.is_some() {
            Some(accepted_at)
        } else if self.user_count.is_some() {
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
            voip: Some(is_voip),
        })
    }
}

impl AudienceInput {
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
        check_length("subscriptions", self.subscriptions.as_deref(), MAX_LISTED)?;
        check_length("recipients", self.recipients.as_deref(), MAX_LISTED)?;
        for destination in self.except_destinations.iter().flatten() {
            check_destination(destination, hosts)?;
        }
        for user in self.users.iter().flatten() {
            check_user("users", user)?;
        }
        let filter = match self.filter {
            Some(query) => Some(Arc::new(Filter::new(query, start, declared)?)),
            None => None,
        };

        let selects = self.topics.is_some() || self.users.is_some() || self.subscriptions.is_some();
        let narrows = self.channels.is_some()
            || self.except_topics.is_some()
            || self.except_destinations.is_some();
        let refuse = |detail| Err(Invalid::whole("invalid_audience", detail));
        match (self.all, selects, self.recipients) {
            (None, false, Some(recipients)) if !narrows && filter.is_none() => {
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
            (None, false, _) if filter.is_none() => refuse(
                "name `topics`, `users`, `subscriptions`, `where` or `recipients`, or set `all` to \
                 true",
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
                    held_since: None,
                    voip: Some(false),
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

impl Audience {
    /// Returns an audience without conditions. It is for looking subscriptions up, not for sending.
    pub fn everyone() -> Self {
        Self::default()
    }

    /// Whether the subscription is in the audience, whatever its status. `of_user` must hold its
    /// user's attributes if the audience `reads_users`.
    pub fn includes(
        &self,
        subscription: &Subscription,
        of_user: &Attributes,
        hosts: &PushHosts,
    ) -> bool {
        self.may_include(subscription, hosts)
            && self
                .filter
                .as_ref()
                .is_none_or(|filter| filter.matches(subscription, of_user))
    }

    pub fn reads_users(&self) -> bool {
        self.filter
            .as_ref()
            .is_some_and(|filter| filter.reads_users())
    }

    /// Checks every condition but the filter, which may need the user's record.
    pub fn may_include(&self, subscription: &Subscription, hosts: &PushHosts) -> bool {
        let profile = &subscription.profile;
        let has_any =
            |wanted: &BTreeSet<Name>| profile.topics.iter().any(|topic| wanted.contains(topic));
        self.topics.as_ref().is_none_or(has_any)
            && !has_any(&self.except_topics)
            && self
                .voip
                .is_none_or(|voip| voip == subscription.address.is_voip())
            && self.users.as_ref().is_none_or(|users| {
                profile
                    .user
                    .as_ref()
                    .is_some_and(|user| users.contains(user))
            })
            && self
                .subscriptions
                .as_ref()
                .is_none_or(|keys| keys.contains(&subscription.key))
            && self
                .held_since
                .is_none_or(|since| !subscription.has_lost_user_since(since))
            && self
                .channels
                .as_ref()
                .is_none_or(|channels| channels.contains(&subscription.address.channel()))
            && (self.except_destinations.is_empty()
                || !self
                    .except_destinations
                    .contains(hosts.destination(&subscription.address)))
    }

    fn could_reach(&self, destination: &Destination) -> bool {
        !self.except_destinations.contains(destination)
            && self
                .channels
                .as_ref()
                .is_none_or(|channels| channels.contains(&destination.channel()))
    }
}

impl Target {
    /// Returns the destinations in which the target could have a recipient.
    pub fn destinations<'a>(&self, hosts: &'a PushHosts) -> BTreeSet<&'a Destination> {
        match self {
            Self::Registered(audience) => hosts
                .all_destinations()
                .filter(|known| audience.could_reach(known))
                .collect(),
            Self::Inline(recipients) => recipients
                .iter()
                .map(|recipient| hosts.destination(&recipient.address))
                .collect(),
        }
    }

    /// Returns the people in whose deliveries the broadcast is listed. Returns `None` if it names
    /// nobody, and so must be searched.
    pub fn named(&self) -> Option<Vec<Person>> {
        match self {
            Self::Registered(Audience {
                users: Some(users), ..
            }) => Some(users.iter().map(Person::user).collect()),
            Self::Registered(audience) => {
                let keys = audience.subscriptions.as_ref()?;
                Some(keys.iter().copied().map(Person::subscription).collect())
            }
            Self::Inline(_) => Some(Vec::new()),
        }
    }

    pub fn filter(&self) -> Option<&Filter> {
        match self {
            Self::Registered(audience) => audience.filter.as_deref(),
            Self::Inline(_) => None,
        }
    }

    pub fn into_recipients(self) -> Option<Vec<Recipient>> {
        match self {
            Self::Registered(_) => None,
            Self::Inline(recipients) => Some(recipients),
        }
    }

    /// Keeps only the PushKit tokens, or only the other addresses. Returns a warning if that leaves
    /// out a recipient who was named.
    pub fn keep_voip(&mut self, is_voip: bool) -> Option<Warning> {
        let recipients = match self {
            Self::Registered(audience) => {
                audience.voip = Some(is_voip);
                return None;
            }
            Self::Inline(recipients) => recipients,
        };
        let named = recipients.len();
        recipients.retain(|recipient| recipient.address.is_voip() == is_voip);
        let detail = if is_voip {
            "recipients without `voip` are left out, since the header `apns-push-type` is `voip`"
        } else {
            "VoIP tokens are left out, since the header `apns-push-type` is not `voip`"
        };
        (recipients.len() < named)
            .then(|| Warning::new("voip_left_out", "audience.recipients", detail))
    }

    /// A subscription that is named by its id is meant for whoever has it now.
    pub fn pin_to_present_users(&mut self, now: Time) {
        if let Self::Registered(audience) = self
            && audience.subscriptions.is_some()
        {
            audience.held_since = Some(now);
        }
    }

    pub fn keep_only(&mut self, channel: Channel) {
        match self {
            Self::Registered(audience) => {
                let channels = audience.channels.get_or_insert_with(|| [channel].into());
                channels.retain(|listed| *listed == channel);
            }
            Self::Inline(recipients) => {
                recipients.retain(|recipient| recipient.address.channel() == channel)
            }
        }
    }
}
