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
use crate::domain::{self, Broadcast, BroadcastId, Kind, Name, Scope};
use crate::store::{Search, Unreadable};

/// Where the store finds more than was asked for, the rest are read in pages of this size.
const LATER_PAGES: usize = 1000;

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
/// A key without the scope `read` sees only its own.
#[utoipa::path(get, path = "/v1/broadcasts", tag = "broadcasts", params(Params), responses(
    (status = 200, description = "One page", body = List<BroadcastView>),
))]
async fn list_broadcasts(
    State(api): State<Arc<Api>>,
    Caller(client, params): Caller<Params>,
) -> Reply<Json<List<BroadcastView>>> {
    let Params { state, kind, category, name, since, until, cursor, limit } = params;
    let (cursor, limit) = Paging { cursor, limit }.read::<BroadcastId>()?;
    let period = Period::read(since.as_deref(), until.as_deref())?;
    let [after, before] = period.ids();
    let (before, only_campaigns) = (before.into_iter().chain(cursor).min(), kind == Some(Kind::Campaign));
    let author = client.grant.id().filter(|_| !client.grant.has(Scope::Read)).map(str::to_owned);
    let mut search = Search { author, state, only_campaigns, category, name, after, before, ..Search::default() };
    let is_wanted = |broadcast: &Broadcast| {
        state.is_none_or(|state| broadcast.state() == state)
            && kind.is_none_or(|kind| broadcast.spec.kind() == kind)
            && period.contains(broadcast.created_at)
    };

    let (mut found, mut asked) = (Vec::new(), limit + 1);
    loop {
        let page = api.engine.store.broadcasts(&client.name, search.clone(), asked).await?;
        search.before = page.get(asked - 1).map(Unreadable::id_of);
        found.extend(page.into_iter().flatten().filter(is_wanted).take(limit + 1 - found.len()));
        if found.len() > limit || search.before.is_none() {
            break;
        }
        asked = LATER_PAGES;
    }
    let view = async |broadcast: Broadcast| api.view(&broadcast).await.map(|view| (broadcast.id, view));
    Ok(Json(List::page(futures::stream::iter(found).map(view).buffered(4).try_collect().await?, limit)))
}
