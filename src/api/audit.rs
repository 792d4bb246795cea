use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::Caller;
use super::list::{List, Paging, Period};
use super::problem::Reply;
use crate::domain::{Action, AuditEntry, Name, Scope, name_of};

const STEP: usize = 1000;
/// The work of one request is bounded, however few entries match.
const MOST_SEARCHED: usize = 20_000;

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Admin], routes!(list_audit))
}

#[derive(Serialize, ToSchema)]
#[schema(as = AuditEntry)]
struct EntryView {
    #[schema(format = DateTime)]
    at: String,
    /// The key's name, or `settings` for a key in the settings.
    key: String,
    #[schema(required)]
    key_id: Option<String>,
    action: Action,
    /// The id or the name of what was acted on. Null for a file, and for an erased user.
    #[schema(required)]
    target: Option<String>,
    /// The name of the key that was made or revoked.
    #[schema(required)]
    target_name: Option<Name>,
}

impl From<AuditEntry> for EntryView {
    fn from(entry: AuditEntry) -> Self {
        Self {
            at: entry.at.rfc3339(),
            key: name_of(entry.author.as_ref()),
            key_id: entry.author.map(|author| author.id),
            action: entry.action,
            target: entry.target,
            target_name: entry.target_name,
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Params {
    /// The id or the name of the key that acted, or `settings`.
    key: Option<String>,
    action: Option<Action>,
    /// Those at this time or later.
    #[param(format = DateTime)]
    since: Option<String>,
    /// Those before this time.
    #[param(format = DateTime)]
    until: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

/// List who did what, newest first
///
/// With a filter, a page may be short, or empty, and still have a `next_cursor`.
#[utoipa::path(get, path = "/v1/audit", tag = "keys", params(Params), responses(
    (status = 200, description = "One page", body = List<EntryView>),
))]
async fn list_audit(Caller(client, params): Caller<Params>) -> Reply<Json<List<EntryView>>> {
    let (cursor, limit) = Paging { cursor: params.cursor, limit: params.limit }.read::<String>()?;
    let period = Period::read(params.since.as_deref(), params.until.as_deref())?;
    let is_wanted = |entry: &AuditEntry| {
        let author = entry.author.as_ref();
        let is_by = |key: &String| *key == name_of(author) || author.is_some_and(|author| author.id == *key);
        params.key.as_ref().is_none_or(is_by)
            && params.action.is_none_or(|action| action == entry.action)
            && period.contains(entry.at)
    };
    // "g" sorts after every id.
    let mut before = cursor.into_iter().chain(period.until.map(AuditEntry::least_id_at)).chain(["g".into()]).min();
    let mut found = Vec::new();
    let mut step = limit + 1;
    let mut searched = 0;
    while let Some(position) = before.as_ref().filter(|_| found.len() <= limit && searched < MOST_SEARCHED) {
        let entries = client.directory.store.trail(&client.name, position, step).await?;
        before = entries.last().filter(|oldest| Some(oldest.at) >= period.since).map(|oldest| oldest.id.clone());
        found.extend(entries.into_iter().filter(is_wanted).map(|entry| (entry.id.clone(), entry.into())));
        searched += step;
        step = STEP;
    }
    Ok(Json(List::searched(found, limit, before)))
}
