//! Which subscriptions a list or an export is of.

use std::collections::BTreeSet;

use strum::VariantArray;

use super::errors::Result;
use super::services::Services;
use crate::apps::App;
use crate::directory::Walk;
use crate::domain::{
    Audience, Channel, Filter, Locator, Name, Query, Status, SubscriptionKey, Time,
};

/// The conditions that select subscriptions. All of them must hold.
pub struct Selection {
    pub topic: Option<Name>,
    pub user: Option<Name>,
    pub channel: Option<Channel>,
    pub status: Option<Status>,
    pub filter: Option<Query>,
    pub inactive_since: Option<Time>,
    /// A whole token, installation id or endpoint.
    pub address: Option<String>,
}

impl Services {
    pub(super) async fn walk_selection(&self, app: &App, selection: Selection) -> Result<Walk> {
        let mut audience = Audience {
            topics: selection.topic.map(|topic| [topic].into()),
            users: selection.user.map(|user| [user].into()),
            channels: selection.channel.map(|channel| [channel].into()),
            ..Audience::everyone()
        };
        if let Some(address) = &selection.address {
            audience.subscriptions = Some(subscriptions_at(app, address).await?);
        }
        if let Some(query) = selection.filter {
            let declared = self.store.declarations(&app.name).await?;
            let filter = Filter::new(query, self.now(), &declared)?;
            self.check_filter(app, &filter)
                .await
                .map_err(|refusal| refusal.about("where"))?;
            audience.filter = Some(filter.into());
        }
        Ok(app
            .walk(audience, selection.status)
            .inactive_since(selection.inactive_since))
    }
}

/// An address does not tell its channel, so it is looked for on each.
async fn subscriptions_at(app: &App, address: &str) -> Result<BTreeSet<SubscriptionKey>> {
    let on_channel = |channel: &Channel| Locator::new(*channel, "address", address);
    let locators: Vec<_> = Channel::VARIANTS.iter().flat_map(on_channel).collect();
    let found = app.directory.look_up(&locators).await?;
    let subscriptions = locators.iter().filter_map(|locator| found.get(locator));
    Ok(subscriptions.map(|subscription| subscription.key).collect())
}
