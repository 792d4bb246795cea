//! Listing an app's broadcasts, newest first.

use futures::{StreamExt, TryStreamExt};

use super::broadcast_status::BroadcastStatus;
use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest, Period};
use super::services::Services;
use crate::domain::{Broadcast, BroadcastId, Kind, Name, Scope, Spec, State};
use crate::store::{Search, Unreadable};

/// If the first read does not fill the page, the search goes on in steps of this size.
const LATER_STEP: usize = 250;
/// One request looks at no more broadcasts than this, however few match.
const MOST_SEARCHED: usize = 2500;
const STATUSES_AT_ONCE: usize = 8;

pub struct BroadcastFilter {
    pub state: Option<State>,
    pub kind: Option<Kind>,
    pub category: Option<Name>,
    pub name: Option<Name>,
    pub reference: Option<Name>,
    /// A part of the name or of a title, in any letter case.
    pub text: Option<String>,
    pub period: Period,
}

impl Services {
    pub async fn list_broadcasts(
        &self,
        caller: &Caller,
        filter: BroadcastFilter,
        PageRequest {
            after: cursor,
            limit,
        }: PageRequest<BroadcastId>,
    ) -> Result<Page<BroadcastId, BroadcastStatus>> {
        let sees_only_own = !caller.grant.has(Scope::Read);
        let mut search = Search {
            author: caller
                .grant
                .id()
                .filter(|_| sees_only_own)
                .map(str::to_owned),
            state: filter.state,
            only_campaigns: filter.kind == Some(Kind::Campaign),
            category: filter.category,
            name: filter.name,
            reference: filter.reference,
            after: filter.period.id_before(),
            before: filter.period.id_after().into_iter().chain(cursor).min(),
            ..Search::default()
        };
        let now = self.now();
        let text = filter.text.map(|text| text.to_lowercase());
        // The store may find more than was asked for, so the rest is decided here.
        let is_wanted = |broadcast: &Broadcast| {
            filter
                .state
                .is_none_or(|state| broadcast.state(now) == state)
                && filter.kind.is_none_or(|kind| broadcast.spec.kind() == kind)
                && filter.period.contains(broadcast.created_at)
                && caller
                    .grant
                    .covers_category(broadcast.spec.category.as_ref())
                && text
                    .as_ref()
                    .is_none_or(|text| mentions(&broadcast.spec, text))
        };

        let mut found = Vec::new();
        let mut step = limit + 1;
        let mut searched = 0;
        loop {
            let candidates = self
                .store
                .broadcasts(&caller.app.name, search.clone(), step)
                .await?;
            search.before = candidates.get(step - 1).map(Unreadable::id_of);
            searched += candidates.len();
            let wanted = candidates.into_iter().flatten().filter(is_wanted);
            found.extend(wanted.map(|broadcast| (broadcast.id, broadcast)));
            if found.len() > limit || search.before.is_none() || searched >= MOST_SEARCHED {
                break;
            }
            step = LATER_STEP;
        }

        let Page { items, next } = Page::of(found, limit).or_continue_at(search.before);
        let statuses = futures::stream::iter(items).map(|broadcast| self.status(broadcast));
        Ok(Page {
            items: statuses.buffered(STATUSES_AT_ONCE).try_collect().await?,
            next,
        })
    }
}

fn mentions(spec: &Spec, lowercase_text: &str) -> bool {
    let messages = spec.every_variant().map(|variant| spec.message_of(variant));
    let notifications =
        messages.flat_map(|message| message.notification.iter().chain(message.locales.values()));
    let titles = notifications.filter_map(|notification| notification.title.as_ref());
    let name = spec.name.iter().map(|name| &name.0);
    name.chain(titles)
        .any(|text| text.to_lowercase().contains(lowercase_text))
}
