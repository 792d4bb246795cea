//! Reading, changing and erasing a user.

use serde::Serialize;
use utoipa::ToSchema;

use super::caller::Caller;
use super::errors::Result;
use super::services::Services;
use crate::apps::App;
use crate::directory::UserPatch;
use crate::domain::{
    Action, Attributes, Audience, Mutes, Name, Refusal, Scope, Subscription, User,
};
use crate::store::{self, Erased};

pub struct UserDetails {
    pub name: Name,
    pub attributes: Attributes,
    pub muted: Mutes,
    pub is_damaged: bool,
    /// It is `None` for a caller who may not see them.
    pub subscriptions: Option<Vec<Subscription>>,
}

#[derive(Serialize, ToSchema)]
pub struct Erasure {
    /// The number of subscriptions that the user had.
    deleted: usize,
    /// Only if the user had a record of attributes or mutes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    had_record: bool,
    /// Only if there were deliveries, former devices or variables of theirs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    had_history: bool,
}

impl Services {
    pub async fn user(&self, caller: &Caller, name: Name) -> Result<UserDetails> {
        let record = self.user_record(&caller.app, &name).await?;
        details(&caller.app, name, record).await
    }

    pub async fn change_user(&self, caller: &Caller, mut patch: UserPatch) -> Result<UserDetails> {
        let app = &caller.app;
        if let Some(changes) = &mut patch.attributes {
            app.directory.convert(changes).await?;
        }
        let present_mutes = async {
            let record = self.user_record(app, &patch.name).await?;
            Ok(record.map(|record| record.muted).unwrap_or_default())
        };
        self.check_mutes(app, &patch.mutes, present_mutes).await?;
        let record = app.directory.patch_user(&patch).await?;
        if caller.grant.has(Scope::Subscribers) {
            return details(app, patch.name, Some(record)).await;
        }
        // This key sees only what it has set. Otherwise an empty change would read any user.
        let User {
            name,
            attributes,
            muted,
            ..
        } = patch.apply(None)?;
        Ok(UserDetails {
            name,
            attributes,
            muted,
            is_damaged: false,
            subscriptions: None,
        })
    }

    pub async fn erase_user(&self, caller: &Caller, name: Name) -> Result<Erasure> {
        // The entry has no target, or the trail would keep the name that is to be erased.
        self.record(caller, Action::EraseUser, None).await?;
        self.erase_from_segments(&caller.app, &name).await?;
        let (
            deleted,
            Erased {
                had_record,
                had_history,
            },
        ) = caller.app.directory.erase(name).await?;
        Ok(Erasure {
            deleted,
            had_record,
            had_history,
        })
    }

    async fn user_record(&self, app: &App, name: &Name) -> store::Result<Option<User>> {
        let mut records = self.store.users(&app.name, vec![name.clone()]).await?;
        Ok(records.pop().flatten())
    }
}

async fn details(app: &App, name: Name, record: Option<User>) -> Result<UserDetails> {
    let theirs = Audience {
        users: Some([name.clone()].into()),
        ..Audience::everyone()
    };
    let mut subscriptions = app.walk(theirs, None).step().await?;
    if record.is_none() && subscriptions.is_empty() {
        let detail = "this app has neither a record nor a subscription of that user; names are \
                      case-sensitive";
        return Err(Refusal::not_found(detail));
    }
    let is_damaged = record.as_ref().is_some_and(User::is_damaged);
    let (mut attributes, muted) = record
        .map(|record| (record.attributes, record.muted))
        .unwrap_or_default();
    let of_devices = subscriptions
        .iter_mut()
        .map(|subscription| &mut subscription.profile.attributes);
    app.directory
        .read_as_declared(of_devices.chain([&mut attributes]).collect())
        .await?;
    Ok(UserDetails {
        name,
        attributes,
        muted,
        is_damaged,
        subscriptions: Some(subscriptions),
    })
}
