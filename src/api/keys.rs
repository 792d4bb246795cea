use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use serde::Serialize;
use strum::VariantArray;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Segment};
use super::input::Input;
use super::keyring::KEY_PREFIX;
use super::list::{List, Paging};
use super::problem::{Problem, Reply};
use super::sending::idempotency_key;
use super::state::Api;
use crate::domain::{
    Action, Channel, Grant, Invalid, KeyInput, Name, Scope, StoredKey, Time, hash_key, name_of, random_secret,
};
use crate::store::Damaged;

const MAX_KEYS: usize = 1000;

pub fn routes() -> Routes {
    Routes::default()
        .allow(&[Scope::Send, Scope::Read, Scope::Register, Scope::Subscribers, Scope::Attributes], routes!(get_app))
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
}

impl From<Grant> for GrantView {
    fn from(Grant { author, scopes, categories, expires_at }: Grant) -> Self {
        let (name, expires_at) = (name_of(author.as_ref()), expires_at.map(Time::rfc3339));
        Self { id: author.map(|author| author.id), name, scopes, categories, expires_at }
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
    fn from(StoredKey { grant, created_at, last_used_at, .. }: StoredKey) -> Self {
        Self { grant: grant.into(), created_at: created_at.rfc3339(), last_used_at: last_used_at.map(Time::rfc3339) }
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
async fn get_app(State(api): State<Arc<Api>>, Caller(client, _): Caller) -> Json<App> {
    let channels = Channel::VARIANTS.iter().copied().filter(|channel| api.engine.lanes.serve(&client.name, *channel));
    let key = Grant::clone(&client.grant).into();
    Json(App { name: client.name.to_string(), channels: channels.collect(), version: env!("CARGO_PKG_VERSION"), key })
}

/// Make a key
#[utoipa::path(post, path = "/v1/keys", tag = "keys", request_body = KeyInput,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false,
        description = "The same one answers the same key, with a new secret in place of the one that was lost")),
    responses((status = 201, description = "Only its hash is kept", body = CreatedKey)))]
async fn create_key(
    State(api): State<Arc<Api>>,
    Caller(client, _): Caller,
    headers: HeaderMap,
    Input(input, _room): Input<KeyInput>,
) -> Reply<impl IntoResponse> {
    let (key, created_at) = ([KEY_PREFIX, &random_secret()].concat(), api.engine.store.now());
    let grant = input.check(created_at)?;
    for category in grant.categories.iter().flatten() {
        client.check_category("categories", Some(category)).await?;
    }
    let request = idempotency_key(&client, &headers)?.as_deref().map(hash_key);
    let _turn = api.making_key.lock().await;
    let keys = api.keyring.list(&client.name).await?;
    let hash = hash_key(&key);
    let stored = match keys.iter().find(|earlier| request.is_some() && earlier.request == request) {
        // Only its hash is kept, so the secret of the first answer cannot be shown again.
        Some(earlier) if earlier.grant.is_like(&grant) => StoredKey { hash, ..earlier.clone() },
        Some(earlier) => {
            let detail = format!("this `Idempotency-Key` made {} from another body; use a new one", earlier.id());
            return Err(Invalid::new("idempotency_key_reused", "Idempotency-Key", detail).into());
        }
        None if keys.len() >= MAX_KEYS => {
            let detail =
                format!("the app has {MAX_KEYS} keys, which is the most; revoke some that are unused or expired");
            return Err(Problem::new(StatusCode::CONFLICT, "too_many_keys", detail));
        }
        None => StoredKey { app: client.name.to_string(), hash, grant, created_at, request, last_used_at: None },
    };
    client.record_about_key(Action::CreateKey, &stored.grant).await?;
    api.engine.store.add_key(&stored).await?;
    api.keyring.refresh().await?;
    Ok((StatusCode::CREATED, [(header::CACHE_CONTROL, "no-store")], Json(CreatedKey { about: stored.into(), key })))
}

/// List the keys that were made at run time, oldest first
#[utoipa::path(get, path = "/v1/keys", tag = "keys", params(Paging), responses(
    (status = 200, description = "One page", body = List<KeyView>),
))]
async fn list_keys(State(api): State<Arc<Api>>, Caller(client, paging): Caller<Paging>) -> Reply<Json<List<KeyView>>> {
    let (after, limit) = paging.read::<String>()?;
    let found = api.keyring.list(&client.name).await?.into_iter().filter(|key| Some(key.id()) > after.as_deref());
    Ok(Json(List::page(found.map(|key| (key.id().to_owned(), key.into())).collect(), limit)))
}

/// Revoke a key
///
/// It stops working at once on this node, and within two seconds on the others. Its broadcasts go on.
#[utoipa::path(delete, path = "/v1/keys/{id}", tag = "keys", params(("id" = String, Path)),
    responses((status = 204, description = "It is revoked")))]
async fn revoke_key(State(api): State<Arc<Api>>, Caller(client, _): Caller, Segment(id): Segment) -> Reply<StatusCode> {
    let damaged = Damaged::Key { id: id.clone() };
    match api.keyring.list(&client.name).await?.iter().find(|key| key.id() == id) {
        Some(key) => client.record_about_key(Action::RevokeKey, &key.grant).await?,
        // Whose it was cannot be read, and it opens nothing.
        None if api.engine.store.damage().forget(&damaged) => {
            client.record(Action::RevokeKey, Some(id.clone())).await?
        }
        None => return Err(Problem::not_found("key")),
    }
    // In a task of its own, so that a caller who hangs up cannot leave the key deleted and still accepted.
    tokio::spawn(async move { api.engine.store.delete_key(&id).await.and(api.keyring.refresh().await) }).await??;
    Ok(StatusCode::NO_CONTENT)
}
