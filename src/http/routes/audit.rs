//! The audit trail.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::domain::{Action, AuditEntry, Name, Scope, name_of};
use crate::http::access::Routes;
use crate::http::extract::Authorized;
use crate::http::list::{List, Paging, read_period};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::service::AuditFilter;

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
async fn list_audit(
    State(api): State<Arc<Api>>,
    Authorized(caller, params): Authorized<Params>,
) -> Reply<Json<List<EntryView>>> {
    let Params {
        key,
        action,
        since,
        until,
        cursor,
        limit,
    } = params;
    let page = Paging { cursor, limit }.read()?;
    let filter = AuditFilter {
        key,
        action,
        period: read_period(since, until)?,
    };
    Ok(Json(
        api.services.list_audit(&caller, filter, page).await?.into(),
    ))
}
