//! Who a broadcast is for. `Audience::includes` is the one rule that listing, counting and sending
//! all apply.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::filter::Filter;
use super::narrowing::{After, Sample};
use crate::domain::{
    Address, Attributes, Channel, Destination, Name, Person, PushHosts, PushKind, Subscription,
    SubscriptionKey, Time, Warning,
};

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
    /// It has only the addresses that take this kind of push.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<PushKind>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub except_users: BTreeSet<Name>,
    /// A subscription needs one of these as well as one of `topics`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub segment_topics: Option<BTreeSet<Name>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Sample>,
    /// This needs the store, so the walk applies it, and `includes` does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<After>,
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

#[expect(
    clippy::large_enum_variant,
    reason = "nearly every target is the large variant"
)]
pub enum Target {
    Registered(Audience),
    Inline(Vec<Recipient>),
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
        let is_excepted = |user: &Name| self.except_users.contains(user);
        let is_in_sample = |sample: &Sample| sample.includes(&Person::behind(subscription));
        self.topics.as_ref().is_none_or(has_any)
            && self.segment_topics.as_ref().is_none_or(has_any)
            && !profile.user.as_ref().is_some_and(is_excepted)
            && !has_any(&self.except_topics)
            && self
                .kind
                .as_ref()
                .is_none_or(|kind| subscription.address.takes(kind))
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
            && self.samples.iter().all(is_in_sample)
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

    /// Keeps only the addresses that take this kind of push. Returns a warning if that leaves out a
    /// recipient who was named.
    pub fn keep_kind(&mut self, kind: &PushKind) -> Option<Warning> {
        if *kind != PushKind::Ordinary
            && let Self::Registered(_) = self
        {
            self.keep_only(Channel::Apns);
        }
        let recipients = match self {
            Self::Registered(audience) => {
                audience.kind = Some(kind.clone());
                return None;
            }
            Self::Inline(recipients) => recipients,
        };
        let left_out: Vec<_> = recipients
            .extract_if(.., |recipient| !recipient.address.takes(kind))
            .collect();
        let (code, detail) = match kind {
            PushKind::Voip => (
                "voip_left_out",
                "recipients without `voip` are left out, since the header `apns-push-type` is `voip`",
            ),
            PushKind::Ordinary if left_out.first()?.address.is_voip() => (
                "voip_left_out",
                "VoIP tokens are left out, since the header `apns-push-type` is not `voip`",
            ),
            PushKind::Ordinary | PushKind::LiveActivity(_) => (
                "live_activity_left_out",
                "recipients are left out whose `live_activity` does not match the broadcast's",
            ),
        };
        (!left_out.is_empty()).then(|| Warning::new(code, "audience.recipients", detail))
    }

    /// A subscription that is named by its id is meant for whoever has it now.
    pub fn pin_to_present_users(&mut self, now: Time) {
        if let Self::Registered(audience) = self
            && audience.subscriptions.is_some()
        {
            audience.held_since = Some(now);
        }
    }

    /// An activity is meant for whoever had the phone when its token was listed. So an update that
    /// names nobody leaves out the tokens that have lost a user since.
    pub fn pin_to_first_users(&mut self) {
        if let Self::Registered(audience) = self {
            audience.held_since = Some(Time(0));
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
