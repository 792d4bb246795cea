//! The list of broadcasts, and its filters.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::access::Routes;
use super::broadcast_view::BroadcastView;
use super::caller::Caller;
use super::list::{List, Paging, Period};
use super::problem::Reply;
use super::state::Api;
use crate::domain::{self, Broadcast, BroadcastId, Kind, Name, Scope, Spec};
use crate::store::{Search, Unreadable};

/// Where the store finds more than was asked for, the rest are read in steps of this size.
const LATER_STEPS: usize = 250;
/// The work of one request is bounded, however few broadcasts match.
const MOST_SEARCHED: usize = 2500;

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Send, Scope::Read], routes!(list_broadcasts))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Params {
    state: Option<domain::State>,
    kind: Option<Kind>,
    category: Option<Name>,
    /// The whole name, in its letter case.
    name: Option<Name>,
    /// A part of the name or of a title, in any letter case.
    q: Option<String>,
    /// Those made at this time or later.
    #[param(format = DateTime)]
    since: Option<String>,
    /// Those made before this time.
    #[param(format = DateTime)]
    until: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

/// List broadcasts, newest first
///
/// A key without the scope `read` sees only its own. A page may be short, or empty, and still have a `next_cursor`.
#[utoipa::path(get, path = "/v1/broadcasts", tag = "broadcasts", params(Params), responses(
    (status = 200, description = "One page", body = List<BroadcastView>),
))]
async fn list_broadcasts(
    State(api): State<Arc<Api>>,
    Caller(client, params): Caller<Params>,
) -> Reply<Json<List<BroadcastView>>> {
    let Params { state, kind, category, name, q, since, until, cursor, limit } = params;
    let (cursor, limit) = Paging { cursor, limit }.read::<BroadcastId>()?;
    let period = Period::read(since.as_deref(), until.as_deref())?;
    let [after, before] = period.ids();
    let (before, only_campaigns) = (before.into_iter().chain(cursor).min(), kind == Some(Kind::Campaign));
    let author = client.grant.id().filter(|_| !client.grant.has(Scope::Read)).map(str::to_owned);
    let mut search = Search { author, state, only_campaigns, category, name, after, before, ..Search::default() };
    let now = api.engine.store.now();
    let part = q.map(|text| text.to_lowercase());
    let is_wanted = |broadcast: &Broadcast| {
        state.is_none_or(|state| broadcast.state(now) == state)
            && kind.is_none_or(|kind| broadcast.spec.kind() == kind)
            && period.contains(broadcast.created_at)
            && client.grant.covers_category(broadcast.spec.category.as_ref())
            && part.as_ref().is_none_or(|part| mentions(&broadcast.spec, part))
    };

    let mut found = Vec::new();
    let mut step = limit + 1;
    let mut searched = 0;
    loop {
        let page = api.engine.store.broadcasts(&client.name, search.clone(), step).await?;
        search.before = page.get(step - 1).map(Unreadable::id_of);
        searched += page.len();
        found.extend(page.into_iter().flatten().filter(is_wanted).take(limit + 1 - found.len()));
        if found.len() > limit || search.before.is_none() || searched >= MOST_SEARCHED {
            break;
        }
        step = LATER_STEPS;
    }
    let view = async |broadcast: Broadcast| api.view(&broadcast).await.map(|view| (broadcast.id, view));
    let views = futures::stream::iter(found).map(view).buffered(8).try_collect().await?;
    Ok(Json(List::searched(views, limit, search.before)))
}

/// `part` is in lower case.
fn mentions(spec: &Spec, part: &str) -> bool {
    let messages = spec.every_variant().map(|variant| spec.message_of(variant));
    let notifications = messages.flat_map(|message| message.notification.iter().chain(message.locales.values()));
    let titles = notifications.filter_map(|shown| shown.title.as_ref());
    spec.name.iter().map(|name| &name.0).chain(titles).any(|text| text.to_lowercase().contains(part))
}
