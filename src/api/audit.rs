use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::Caller;
use super::list::{List, Paging};
use super::problem::Reply;
use crate::domain::{Action, AuditEntry, Scope, name_of};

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
}

/// List who did what, newest first
#[utoipa::path(get, path = "/v1/audit", tag = "keys", params(Paging), responses(
    (status = 200, description = "One page", body = List<EntryView>),
))]
async fn list_audit(Caller(client, paging): Caller<Paging>) -> Reply<Json<List<EntryView>>> {
    let (before, limit) = paging.read::<String>()?;
    // "g" sorts after every id.
    let entries = client.directory.store.trail(&client.name, before.as_deref().unwrap_or("g"), limit + 1).await?;
    let view = |AuditEntry { id, at, author, action, target, .. }| {
        (
            id,
            EntryView {
                at: at.rfc3339(),
                key: name_of(author.as_ref()),
                key_id: author.map(|author| author.id),
                action,
                target,
            },
        )
    };
    Ok(Json(List::page(entries.into_iter().map(view).collect(), limit)))
}
