//! The routes that browsers call without a key. Knowing a subscription's `auth` secret is what proves it is one's own,
//! and no answer depends on whether somebody else's exists.

use std::net::IpAddr;
use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::options;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::OpenRoutes;
use super::caller::{NoParams, Segment, query};
use super::input::Input;
use super::problem::{Problem, Reply};
use super::state::Api;
use super::tenant::Tenant;
use crate::domain::{
    Address, AttributeChanges, Channel, Invalid, KeysInput, Locator, Name, Previous, RegistrationInput, Subscription,
    SubscriptionKey, Warning, decode_base64,
};
use crate::engine::StoreState;

const BODY_BYTES: usize = 32 << 10;

/// The address that a connection came from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

pub fn routes(api: &Arc<Api>) -> OpenRoutes {
    let guarded = OpenRoutes::new().routes(routes!(subscribe_browser, unsubscribe_browser));
    let guarded = guarded.route("/v1/public/{app}/subscriptions", options(async || StatusCode::NO_CONTENT));
    guarded.layer(middleware::from_fn_with_state(api.clone(), guard)).routes(routes!(get_webpush_key))
}

/// Checks the origin and the rate, answers preflights, and lets the page read refusals too.
async fn guard(
    State(api): State<Arc<Api>>,
    Extension(Peer(peer)): Extension<Peer>,
    app: Result<Segment, Problem>,
    mut request: Request,
    next: Next,
) -> Reply<Response> {
    if ![Method::POST, Method::DELETE, Method::OPTIONS].contains(request.method()) {
        return Ok(next.run(request).await);
    }
    let tenant = api.tenant_named(&app?.0)?.clone();
    let origin = tenant.gate.check_origin(request.headers())?;
    let answer = async {
        if request.method() == Method::OPTIONS {
            return Ok(next.run(request).await);
        }
        tenant.gate.admit(peer, request.headers())?;
        query::<NoParams>(request.uri())?;
        if api.engine.store_watch.state() == StoreState::Away {
            return Err(Problem::store_away());
        }
        request.extensions_mut().insert(tenant);
        Ok(next.run(request).await)
    };
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "POST, DELETE"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "content-type"),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, "retry-after"),
        (header::ACCESS_CONTROL_MAX_AGE, "7200"),
        (header::VARY, "origin"),
    ];
    Ok(([(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)], allowed, answer.await).into_response())
}

#[derive(Serialize, ToSchema)]
struct WebPushKey {
    /// What `PushManager.subscribe` takes as `applicationServerKey`.
    public_key: String,
}

/// Read an app's public VAPID key
#[utoipa::path(get, path = "/v1/public/{app}/webpush-key", tag = "browsers", security(()),
    params(("app" = String, Path, example = "default")),
    responses((status = 200, description = "The key", body = WebPushKey)))]
async fn get_webpush_key(State(api): State<Arc<Api>>, Segment(app): Segment, uri: Uri) -> Reply<Response> {
    query::<NoParams>(&uri)?;
    let public_key = api.tenant_named(&app)?.vapid_public_key.clone();
    Ok(([(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")], Json(WebPushKey { public_key })).into_response())
}

/// An endpoint with its `auth`, given beside it or in `keys` as a browser's own JSON has it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct OwnSubscription {
    endpoint: String,
    auth: Option<String>,
    keys: Option<OwnKeys>,
    #[serde(rename = "expirationTime")]
    _expiration_time: Option<f64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct OwnKeys {
    auth: String,
    #[serde(rename = "p256dh")]
    _p256dh: Option<String>,
}

impl OwnSubscription {
    async fn find(&self, tenant: &Tenant) -> Reply<Option<Subscription>> {
        let auth = self.auth.as_ref().or(self.keys.as_ref().map(|keys| &keys.auth));
        let auth = auth.ok_or_else(|| Invalid::new("auth_required", "auth", "give the subscription's `auth` too"))?;
        let found = tenant.directory.find(&Locator::new(Channel::WebPush, "endpoint", &self.endpoint)?).await?;
        Ok(found.filter(|found| has_auth(found, auth)))
    }
}

fn has_auth(subscription: &Subscription, auth: &str) -> bool {
    // Nothing is left to compare with. The endpoint itself is a secret, and its browser must be able to mend the record.
    if subscription.has_lost_address() {
        return true;
    }
    let Address::Browser { keys, .. } = &subscription.address else { return false };
    let secrets = decode_base64(&keys.auth).zip(decode_base64(auth));
    secrets.is_some_and(|(stored, given)| verify_slices_are_equal(&stored, &given).is_ok())
}

/// A browser's own JSON, and what the page adds.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BrowserRegistration {
    endpoint: String,
    keys: KeysInput,
    #[serde(rename = "expirationTime")]
    expiration_time: Option<f64>,
    /// They replace its topics among `public.topics`; those that the backend set stay.
    topics: Option<Vec<Name>>,
    add_topics: Option<Vec<Name>>,
    remove_topics: Option<Vec<Name>>,
    /// Categories that this browser is not sent.
    muted: Option<Vec<Name>>,
    add_muted: Option<Vec<Name>>,
    remove_muted: Option<Vec<Name>>,
    /// Among `public.attributes`. They are merged over the subscription's own; null removes one.
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    attributes: Option<AttributeChanges>,
    user: Option<Name>,
    /// The HMAC-SHA256 of `user` under `public.secret`, in hex.
    signature: Option<String>,
    locale: Option<String>,
    timezone: Option<String>,
    /// Make no new subscription. A page that only repeats itself then does not bring an erased one back.
    only_if_known: Option<bool>,
    /// The public key that the browser subscribed under. Without it, the app's current key.
    vapid_key: Option<String>,
    /// The subscription that this one succeeds, and takes the user, topics, attributes and mutes of.
    previous: Option<OwnSubscription>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Receipt)]
struct Subscribed {
    id: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<Warning>,
}

/// Subscribe a browser, from a page on one of `public.origins`
#[utoipa::path(post, path = "/v1/public/{app}/subscriptions", tag = "browsers", security(()),
    params(("app" = String, Path, example = "default")), request_body = BrowserRegistration,
    responses((status = 201, description = "The same for a new and a known browser", body = Subscribed)))]
async fn subscribe_browser(
    Extension(tenant): Extension<Arc<Tenant>>,
    Input(input, _room): Input<BrowserRegistration, BODY_BYTES>,
) -> Reply<(StatusCode, Json<Subscribed>)> {
    let (gate, directory, auth) = (&tenant.gate, &tenant.directory, input.keys.auth.clone());
    [&input.topics, &input.add_topics, &input.remove_topics]
        .into_iter()
        .flatten()
        .try_for_each(|topics| gate.check_topics(topics))?;
    input.user.iter().try_for_each(|user| gate.check_user(user, input.signature.as_deref()))?;
    let only_if_known = input.only_if_known == Some(true);
    let previous = match input.previous {
        Some(previous) => previous.find(&tenant).await?,
        None => None,
    };
    let input = RegistrationInput {
        endpoint: Some(input.endpoint),
        keys: Some(input.keys),
        vapid_key: input.vapid_key,
        previous: previous.as_ref().map(|previous| Previous::Text(previous.address.text().to_owned())),
        expiration_time: input.expiration_time,
        user: input.user,
        topics: input.topics,
        add_topics: input.add_topics,
        remove_topics: input.remove_topics,
        muted: input.muted,
        add_muted: input.add_muted,
        remove_muted: input.remove_muted,
        attributes: input.attributes,
        locale: input.locale,
        timezone: input.timezone,
        ..RegistrationInput::default()
    };
    let stored = directory.find(&input.locator()?).await?;
    let mut registration = input.check(&tenant.hosts)?;
    gate.check_attributes(&registration.attributes)?;
    directory.convert(&mut registration.attributes).await?;

    let own = stored.as_ref().filter(|stored| has_auth(stored, &auth));
    tenant
        .check_mutes(&registration.mutes, async { Ok(own.map(|own| own.profile.muted.clone()).unwrap_or_default()) })
        .await?;
    let is_unwanted = only_if_known && stored.is_none() && previous.is_none();
    let key = if is_unwanted || (stored.is_some() && own.is_none()) {
        // Nothing changes for somebody else's endpoint, or for an erased one, and the answer looks like any other.
        SubscriptionKey::generate(directory.store.now())
    } else {
        registration.replace_only(gate.topics());
        directory.register(&registration).await?.0.key
    };
    Ok((StatusCode::CREATED, Json(Subscribed { id: key.to_string(), warnings: registration.warnings })))
}

/// Unsubscribe a browser, from a page on one of `public.origins`
#[utoipa::path(delete, path = "/v1/public/{app}/subscriptions", tag = "browsers", security(()),
    params(("app" = String, Path, example = "default")), request_body = OwnSubscription,
    responses((status = 204, description = "The same whether or not anything was deleted")))]
async fn unsubscribe_browser(
    Extension(tenant): Extension<Arc<Tenant>>,
    Input(own, _room): Input<OwnSubscription, BODY_BYTES>,
) -> Reply<StatusCode> {
    if let Some(subscription) = own.find(&tenant).await? {
        tenant.directory.delete(subscription.key).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
