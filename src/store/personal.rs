//! What a page of subscriptions' users have, read at once and only if a broadcast uses it.

use std::collections::{BTreeSet, HashMap};

use super::error::Result;
use super::traits::Store;
use crate::domain::{Attributes, Broadcast, ByUser, Mutes, Name, Subscription, User};

#[derive(Default)]
pub struct Personal {
    pub attributes: ByUser,
    pub variables: ByUser,
    pub mutes: HashMap<Name, Mutes>,
}

fn users_of<'a>(page: impl Iterator<Item = &'a Subscription>) -> Vec<Name> {
    page.filter_map(|one| one.profile.user.as_ref()).collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

impl Personal {
    async fn of_users(store: &dyn Store, app: &str, names: Vec<Name>) -> Result<Self> {
        let (users, mut personal) =
            (if names.is_empty() { Vec::new() } else { store.users(app, names).await? }, Self::default());
        personal.attributes.0.reserve(users.len());
        for User { name, attributes, muted, .. } in users {
            if !muted.is_empty() {
                personal.mutes.insert(name.clone(), muted);
            }
            personal.attributes.0.insert(name, attributes);
        }
        Ok(personal)
    }

    /// Without variables.
    pub async fn of_page(store: &dyn Store, app: &str, page: &[Subscription]) -> Result<Self> {
        Self::of_users(store, app, users_of(page.iter())).await
    }

    pub async fn read(store: &dyn Store, broadcast: &Broadcast, page: &[Option<Subscription>]) -> Result<Self> {
        let Broadcast { spec, audience, .. } = broadcast;
        let has_filter = audience.as_ref().is_some_and(|audience| audience.reads_attributes());
        if !spec.message.template && !has_filter && spec.category.is_none() {
            return Ok(Self::default());
        }
        let (names, mut variables) = (users_of(page.iter().flatten()), ByUser::default());
        if spec.has_variables {
            variables = store.variables(broadcast.id, names.clone()).await?;
        }
        Ok(Self { variables, ..Self::of_users(store, &broadcast.app, names).await? })
    }

    /// The subscription's own, and its user's.
    pub fn mutes<'a>(&'a self, Subscription { profile, .. }: &'a Subscription) -> [&'a Mutes; 2] {
        let of_user = profile.user.as_ref().and_then(|user| self.mutes.get(user));
        [&profile.muted, of_user.unwrap_or(&profile.muted)]
    }

    /// What a template sees, the later over the earlier.
    pub fn layers(&self, subscription: &Subscription) -> [Attributes; 3] {
        [&subscription.profile.attributes, self.attributes.of(subscription), self.variables.of(subscription)]
            .map(Attributes::clone)
    }
}
