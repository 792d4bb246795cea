//! API keys, and what the caller's own key may do.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::domain::{Channel, Grant, KeyInput, Name, Scope, StoredKey, Time, name_of};
use crate::http::access::Routes;
use crate::http::extract::{Authorized, Input, Segment, idempotency_key};
use crate::http::list::{List, Paging};
use crate::http::problem::Reply;
use crate::http::state::Api;

pub fn routes() -> Routes {
    Routes::default()
        .allow(
            &[
                Scope::Send,
                Scope::Read,
                Scope::Register,
                Scope::Subscribers,
                Scope::Attributes,
            ],
            routes!(get_app),
        )
        .allow(&[Scope::Admin], routes!(create_key, list_keys))
        .allow(&[Scope::Admin], routes!(revoke_key))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Grant)]
struct GrantView {
    /// Null for a key in the settings.
    #[schema(required)]
    id: Option<String>,
    name: String,
    scopes: BTreeSet<Scope>,
    /// The only ones whose broadcasts it may send and read.
    #[schema(required)]
    categories: Option<BTreeSet<Name>>,
    #[schema(format = DateTime, required)]
    expires_at: Option<String>,
    /// A broadcast that it sends to a larger audience is sent nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_recipients: Option<u64>,
}

impl From<Grant> for GrantView {
    fn from(
        Grant {
            author,
            scopes,
            categories,
            expires_at,
            max_recipients,
        }: Grant,
    ) -> Self {
        let name = name_of(author.as_ref());
        let expires_at = expires_at.map(Time::rfc3339);
        Self {
            id: author.map(|author| author.id),
            name,
            scopes,
            categories,
            expires_at,
            max_recipients,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Key)]
struct KeyView {
    #[serde(flatten)]
    grant: GrantView,
    #[schema(format = DateTime)]
    created_at: String,
    /// It may be up to a minute behind.
    #[schema(format = DateTime, required)]
    last_used_at: Option<String>,
}

impl From<StoredKey> for KeyView {
    fn from(
        StoredKey {
            grant,
            created_at,
            last_used_at,
            ..
        }: StoredKey,
    ) -> Self {
        Self {
            grant: grant.into(),
            created_at: created_at.rfc3339(),
            last_used_at: last_used_at.map(Time::rfc3339),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct CreatedKey {
    #[serde(flatten)]
    about: KeyView,
    /// It is shown only this once.
    key: String,
}

#[derive(Serialize, ToSchema)]
struct App {
    name: String,
    /// Those that it has credentials for.
    channels: Vec<Channel>,
    version: &'static str,
    key: GrantView,
}

/// Read which app the key selects, and what the key may do
#[utoipa::path(get, path = "/v1/app", tag = "operating", responses(
    (status = 200, description = "The app", body = App),
))]
async fn get_app(State(api): State<Arc<Api>>, Authorized(caller, _): Authorized) -> Json<App> {
    Json(App {
        name: caller.app.name.to_string(),
        channels: api.services.channels(&caller),
        version: env!("CARGO_PKG_VERSION"),
        key: Grant::clone(&caller.grant).into(),
    })
}

/// Make a key
#[utoipa::path(
    post,
    path = "/v1/keys",
    tag = "keys",
    request_body = KeyInput,
    params(
        (
            "Idempotency-Key" = Option<String>,
            Header,
            nullable = false,
            description = "The same one answers the same key, with a new secret in place of the \
                           one that was lost"
        )
    ),
    responses((status = 201, description = "Only its hash is kept", body = CreatedKey))
)]
async fn create_key(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    headers: HeaderMap,
    Input(input, _permit): Input<KeyInput>,
) -> Reply<impl IntoResponse> {
    let new = api
        .services
        .create_key(&caller, input, idempotency_key(&headers)?)
        .await?;
    let created = CreatedKey {
        about: new.stored.into(),
        key: new.secret,
    };
    Ok((
        StatusCode::CREATED,
        [(header::CACHE_CONTROL, "no-store")],
        Json(created),
    ))
}

/// List the keys that were made at run time, oldest first
#[utoipa::path(get, path = "/v1/keys", tag = "keys", params(Paging), responses(
    (status = 200, description = "One page", body = List<KeyView>),
))]
async fn list_keys(
    State(api): State<Arc<Api>>,
    Authorized(caller, paging): Authorized<Paging>,
) -> Reply<Json<List<KeyView>>> {
    Ok(Json(
        api.services
            .list_keys(&caller, paging.read()?)
            .await?
            .into(),
    ))
}

/// Revoke a key
///
/// It stops working at once on this node, and within two seconds on the others. Its broadcasts go
/// on.
#[utoipa::path(delete, path = "/v1/keys/{id}", tag = "keys", params(("id" = String, Path)),
    responses((status = 204, description = "It is revoked")))]
async fn revoke_key(
    State(api): State<Arc<Api>>,
    Authorized(caller, _): Authorized,
    Segment(id): Segment,
) -> Reply<StatusCode> {
    api.services.revoke_key(&caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
