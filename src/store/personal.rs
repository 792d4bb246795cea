//! What a page of subscriptions' users have, read at once and only if a broadcast uses it.

use std::collections::BTreeSet;

use super::error::Result;
use super::traits::Store;
use crate::domain::{Attributes, Broadcast, ByUser, Name, Subscription};

#[derive(Default)]
pub struct Personal {
    pub attributes: ByUser,
    pub variables: ByUser,
}

fn users_of<'a>(page: impl Iterator<Item = &'a Subscription>) -> Vec<Name> {
    page.filter_map(|one| one.profile.user.as_ref()).collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

async fn attributes_of(store: &dyn Store, app: &str, names: Vec<Name>) -> Result<ByUser> {
    let users = if names.is_empty() { Vec::new() } else { store.users(app, names).await? };
    Ok(ByUser(users.into_iter().map(|user| (user.name, user.attributes)).collect()))
}

impl Personal {
    pub async fn attributes(store: &dyn Store, app: &str, page: &[Subscription]) -> Result<ByUser> {
        attributes_of(store, app, users_of(page.iter())).await
    }

    pub async fn read(store: &dyn Store, broadcast: &Broadcast, page: &[Option<Subscription>]) -> Result<Self> {
        let Broadcast { spec, audience, .. } = broadcast;
        if !spec.message.template && !audience.as_ref().is_some_and(|audience| audience.reads_attributes()) {
            return Ok(Self::default());
        }
        let (names, mut variables) = (users_of(page.iter().flatten()), ByUser::default());
        if spec.has_variables {
            variables = store.variables(broadcast.id, names.clone()).await?;
        }
        Ok(Self { attributes: attributes_of(store, &broadcast.app, names).await?, variables })
    }

    /// What a template sees, the later over the earlier.
    pub fn layers(&self, subscription: &Subscription) -> [Attributes; 3] {
        [&subscription.profile.attributes, self.attributes.of(subscription), self.variables.of(subscription)]
            .map(Attributes::clone)
    }
}
