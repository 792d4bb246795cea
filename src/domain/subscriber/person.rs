//! The person whom a cap counts for, and the record of who has had a device.

use super::address::Address;
use super::subscription::{Subscription, SubscriptionKey};
use crate::domain::{Name, Time};

/// Whom a cap or the index by person is about: a user, or else a subscription or an unregistered
/// address. It is stored as this text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Person(pub String);

impl Person {
    pub fn user(Name(user): &Name) -> Self {
        Self(["u/", user].concat())
    }

    pub fn subscription(key: SubscriptionKey) -> Self {
        Self(format!("s/{:x}", key.0))
    }

    pub fn unregistered(address: &Address) -> Self {
        Self(format!("a/{}", hex::encode(address.hash("").0)))
    }

    /// The name under which an inline recipient who failed is kept among its broadcast's variables.
    pub fn holder_of(address: &Address) -> Name {
        Name(Self::unregistered(address).0)
    }

    pub fn behind(subscription: &Subscription) -> Self {
        match &subscription.profile.user {
            Some(user) => Self::user(user),
            None => Self::subscription(subscription.key),
        }
    }
}

/// The time for which one user has had one subscription.
#[derive(Clone, Debug, PartialEq)]
pub struct Ownership {
    pub user: Name,
    pub key: SubscriptionKey,
    pub since: Time,
    pub until: Time,
}

impl Ownership {
    /// The `until` of an ownership that has not ended.
    pub const STILL: Time = Time(i64::MAX);

    pub fn of(subscription: &Subscription) -> Option<Self> {
        let user = subscription.profile.user.clone()?;
        Some(Self {
            user,
            key: subscription.key,
            since: subscription.user_since,
            until: Self::STILL,
        })
    }

    /// Returns the ownership that ends if `before` becomes `after`, or is deleted.
    pub fn ended(before: &Subscription, after: Option<&Subscription>, now: Time) -> Option<Self> {
        let stays = after.is_some_and(|after| after.profile.user == before.profile.user);
        if stays {
            None
        } else {
            Some(Self {
                until: after.map_or(now, |after| after.user_since),
                ..Self::of(before)?
            })
        }
    }

    pub fn overlaps(&self, from: Time, to: Time) -> bool {
        self.since <= to && from < self.until
    }
}
