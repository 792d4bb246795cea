//! What a page of subscriptions' users have, read at once and only if a broadcast uses it.

use super::error::Result;
use super::traits::Store;
use crate::domain::{Attributes, Broadcast, Mutes, Name, Subscription, User};

/// What one subscription's user has.
#[derive(Default)]
pub struct Personal {
    pub attributes: Attributes,
    pub variables: Attributes,
    pub muted: Mutes,
}

/// Of each subscription in a page, in its order.
type Owners<'a> = [Option<&'a Name>];

/// Asks `read` about those who are users, and puts each answer in its owner's place.
async fn for_each_owner<T: Default, F: Future<Output = Result<Vec<T>>>>(
    owners: &Owners<'_>,
    read: impl FnOnce(Vec<Name>) -> F,
) -> Result<impl Iterator<Item = T>> {
    let names = Vec::from_iter(owners.iter().flatten().copied().cloned());
    let mut answers = if names.is_empty() { Vec::new() } else { read(names).await? }.into_iter();
    Ok(owners.iter().map(move |owner| owner.and_then(|_| answers.next()).unwrap_or_default()))
}

impl Personal {
    async fn of_owners(store: &dyn Store, app: &str, owners: &Owners<'_>) -> Result<Vec<Self>> {
        let users = for_each_owner(owners, |names| store.users(app, names)).await?;
        let of_user = |User { attributes, muted, .. }| Self { attributes, muted, ..Self::default() };
        Ok(users.map(|user| user.map(of_user).unwrap_or_default()).collect())
    }

    /// One for each of `page`, without variables.
    pub async fn of_page(store: &dyn Store, app: &str, page: &[Subscription]) -> Result<Vec<Self>> {
        Self::of_owners(store, app, &Vec::from_iter(page.iter().map(|one| one.profile.user.as_ref()))).await
    }

    /// One for each of `page`, or none at all if the broadcast has no use for them.
    pub async fn read(store: &dyn Store, broadcast: &Broadcast, page: &[Option<Subscription>]) -> Result<Vec<Self>> {
        let Broadcast { spec, audience, .. } = broadcast;
        let has_filter = audience.as_ref().is_some_and(|audience| audience.reads_attributes());
        if !spec.message.template && !has_filter && spec.category.is_none() {
            return Ok(Vec::new());
        }
        let owners = Vec::from_iter(page.iter().map(|one| one.as_ref()?.profile.user.as_ref()));
        let mut all = Self::of_owners(store, &broadcast.app, &owners).await?;
        if spec.has_variables {
            let variables = for_each_owner(&owners, |names| store.variables(broadcast.id, names)).await?;
            all.iter_mut().zip(variables).for_each(|(one, variables)| one.variables = variables);
        }
        Ok(all)
    }

    /// What a template sees, the later over the earlier. `own` are the subscription's attributes.
    pub fn layers(self, own: Attributes) -> [Attributes; 3] {
        [own, self.attributes, self.variables]
    }
}
