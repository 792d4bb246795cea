//! Whose device a subscription was at an earlier time.

use std::collections::HashMap;

use crate::domain::{Name, Ownership, SubscriptionKey, Time};
use crate::store::{Result, Store};

pub enum Owner {
    User(Name),
    /// It had no user, and has lost none since.
    Nobody,
    /// Its user has been erased, or it had none and is now gone or has changed hands.
    Unknown,
}

impl Owner {
    pub fn into_user(self) -> Option<Name> {
        match self {
            Self::User(name) => Some(name),
            Self::Nobody | Self::Unknown => None,
        }
    }
}

/// Returns the owner of each subscription at the time beside it.
pub async fn owners_at(
    store: &dyn Store,
    moments: &[(SubscriptionKey, Time)],
) -> Result<Vec<Owner>> {
    let keys = moments.iter().map(|(key, _)| *key).collect();
    let present = store.subscriptions(keys).await?;
    let present: HashMap<_, _> = present.iter().map(|found| (found.key.0, found)).collect();

    let mut owners = Vec::with_capacity(moments.len());
    let mut changed = Vec::new();
    for (key, at) in moments {
        let unchanged = present
            .get(&key.0)
            .filter(|found| !found.has_lost_user_since(*at));
        let Some(subscription) = unchanged else {
            changed.push(*key);
            owners.push(Owner::Unknown);
            continue;
        };
        let ownership = Ownership::of(subscription).filter(|own| own.since <= *at);
        owners.push(ownership.map_or(Owner::Nobody, |own| Owner::User(own.user)));
    }
    if changed.is_empty() {
        return Ok(owners);
    }

    let mut former = HashMap::<_, Vec<_>>::new();
    for ownership in store.former_owners(changed).await? {
        former.entry(ownership.key.0).or_default().push(ownership);
    }
    for ((key, at), owner) in moments.iter().zip(&mut owners) {
        let mut ownerships = former.get(&key.0).into_iter().flatten();
        if let Some(own) = ownerships.find(|own| (own.since..=own.until).contains(at)) {
            *owner = Owner::User(own.user.clone());
        }
    }
    Ok(owners)
}
