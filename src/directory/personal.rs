//! The attributes, variables and mutes of the users who own a page of subscriptions. They are read
//! in one call, and only if a broadcast uses them.

use crate::domain::{
    Attributes, Audience, Broadcast, Mutes, Name, PushHosts, Spec, Subscription, User,
};
use crate::store::{Result, Store};

/// The data of one subscription's user.
#[derive(Default)]
pub struct Personal {
    pub attributes: Attributes,
    pub variables: Attributes,
    pub muted: Mutes,
    /// The user's record cannot be read, so nothing that depends on it is sent.
    pub is_damaged: bool,
}

/// The user of each subscription in a page, in the page's order.
type Owners<'a> = [Option<&'a Name>];

/// Calls `read` with the owners' names, and returns one answer for each subscription. A
/// subscription without a user gets the default.
async fn for_each_owner<T: Default, F: Future<Output = Result<Vec<T>>>>(
    owners: &Owners<'_>,
    read: impl FnOnce(Vec<Name>) -> F,
) -> Result<impl Iterator<Item = T>> {
    let names = Vec::from_iter(owners.iter().flatten().copied().cloned());
    let answers = if names.is_empty() {
        Vec::new()
    } else {
        read(names).await?
    };
    let mut answers = answers.into_iter();
    Ok(owners
        .iter()
        .map(move |owner| owner.and_then(|_| answers.next()).unwrap_or_default()))
}

impl Personal {
    async fn of_owners(store: &dyn Store, app: &str, owners: &Owners<'_>) -> Result<Vec<Self>> {
        let users = for_each_owner(owners, |names| store.users(app, names)).await?;
        let of_user = |user: User| Self {
            is_damaged: user.is_damaged(),
            attributes: user.attributes,
            muted: user.muted,
            ..Self::default()
        };
        Ok(users
            .map(|user| user.map(of_user).unwrap_or_default())
            .collect())
    }

    /// Returns one value for each subscription in `page`, without variables.
    pub async fn of_page(store: &dyn Store, app: &str, page: &[Subscription]) -> Result<Vec<Self>> {
        let owners: Vec<_> = page
            .iter()
            .map(|subscription| subscription.profile.user.as_ref())
            .collect();
        Self::of_owners(store, app, &owners).await
    }

    /// Returns what `is_in` needs for each subscription in `page`. The store is read only if the
    /// audience depends on users.
    pub async fn for_audience(
        store: &dyn Store,
        app: &str,
        audience: &Audience,
        page: &[Subscription],
    ) -> Result<Vec<Self>> {
        if audience.reads_users() {
            return Self::of_page(store, app, page).await;
        }
        Ok(page.iter().map(|_| Self::default()).collect())
    }

    /// A damaged record matches no filter. Read as empty, it would match every `$ne`.
    pub fn is_in(
        &self,
        audience: &Audience,
        subscription: &Subscription,
        hosts: &PushHosts,
    ) -> bool {
        !self.is_damaged && audience.includes(subscription, &self.attributes, hosts)
    }

    /// Returns one value for each subscription in `page`, or an empty list if the broadcast has no
    /// use for them.
    pub async fn read(
        store: &dyn Store,
        broadcast: &Broadcast,
        page: &[Option<Subscription>],
    ) -> Result<Vec<Self>> {
        let Broadcast { spec, audience, .. } = broadcast;
        let has_filter = audience
            .as_ref()
            .is_some_and(|audience| audience.reads_users());
        let depends_on_user = spec.message.template || has_filter || spec.category.is_some();
        if !depends_on_user && !spec.has_translations() {
            return Ok(Vec::new());
        }
        let owners: Vec<_> = page
            .iter()
            .map(|subscription| subscription.as_ref()?.profile.user.as_ref())
            .collect();
        let mut all = Self::of_owners(store, &broadcast.app, &owners).await?;
        // A damaged user does not fail the recipient if only the language was needed, since the
        // device has a language too.
        for personal in &mut all {
            personal.is_damaged &= depends_on_user;
        }
        if spec.has_variables {
            let variables =
                for_each_owner(&owners, |names| store.variables(broadcast.id, names)).await?;
            for (personal, variables) in all.iter_mut().zip(variables) {
                personal.variables = variables;
            }
        }
        Ok(all)
    }

    /// Gives each subscription that has no time zone the zone of its user.
    pub async fn fill_in_zones(
        store: &dyn Store,
        app: &str,
        page: &mut [Subscription],
    ) -> Result<()> {
        let owners = page.iter().map(|subscription| {
            let profile = &subscription.profile;
            profile.user.as_ref().filter(|_| profile.timezone.is_none())
        });
        let users = Self::of_owners(store, app, &Vec::from_iter(owners)).await?;
        for (subscription, user) in page.iter_mut().zip(users) {
            subscription.profile.timezone = subscription.profile.timezone_with(&user.attributes);
        }
        Ok(())
    }

    /// Returns the values that a template sees. A later layer overrides an earlier one. `own` are
    /// the subscription's attributes.
    pub fn layers(self, own: Attributes, spec: &Spec) -> Vec<Attributes> {
        if spec.hides_attributes {
            vec![self.variables]
        } else {
            vec![own, self.attributes, self.variables]
        }
    }
}
