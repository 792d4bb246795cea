//! The routes that browsers call without a key.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::options;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use tower_http::cors::{AllowOrigin, Any, CorsLayer};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::apps::App;
use crate::domain::{
    AttributeChanges, Invalid, KeysInput, Name, RegistrationInput, Warning, present,
};
use crate::http::access::OpenRoutes;
use crate::http::client_address::Peer;
use crate::http::extract::{Input, NoParams, Segment, query};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::service::{BrowserProof, BrowserSubscribing, Preferences};

const BODY_BYTES: usize = 32 << 10;

pub fn routes(api: &Arc<Api>) -> OpenRoutes {
    // Only a listed origin gets this far, so it is safe to allow whichever has asked.
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_methods([Method::POST, Method::DELETE])
        .allow_headers([header::CONTENT_TYPE])
        .expose_headers([header::RETRY_AFTER])
        .max_age(Duration::from_hours(2));
    // A request passes the last layer first. The rate is checked inside CORS, so that the page can
    // read a refusal.
    let subscriptions = OpenRoutes::new()
        .routes(routes!(subscribe_browser, unsubscribe_browser))
        .routes(routes!(read_browser_preferences))
        // The CORS layer answers a preflight, but sees only the methods that have a route.
        .route("/v1/public/{app}/subscriptions", options(async || ()))
        .route("/v1/public/{app}/preferences", options(async || ()))
        .route_layer(middleware::from_fn_with_state(api.clone(), admit))
        .route_layer(cors)
        .route_layer(middleware::from_fn_with_state(api.clone(), check_origin));
    let key = OpenRoutes::new()
        .routes(routes!(get_webpush_key))
        .route_layer(CorsLayer::new().allow_origin(Any));
    subscriptions.merge(key)
}

/// Finds the app that the path names, and refuses a page that is not on one of its origins.
async fn check_origin(
    State(api): State<Arc<Api>>,
    Segment(app): Segment,
    mut request: Request,
    next: Next,
) -> Reply<Response> {
    let app = api.services.app_named(&app)?;
    // Any other method is answered with 405, wherever it comes from.
    if [Method::POST, Method::DELETE, Method::OPTIONS].contains(request.method()) {
        let origin = request
            .headers()
            .get(header::ORIGIN)
            .and_then(|origin| origin.to_str().ok());
        app.public.check_origin(origin.unwrap_or_default())?;
    }
    request.extensions_mut().insert(app);
    Ok(next.run(request).await)
}

async fn admit(
    State(api): State<Arc<Api>>,
    Extension(app): Extension<Arc<App>>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Reply<Response> {
    app.public
        .admit(peer.client(request.headers(), app.public.proxies))?;
    query::<NoParams>(request.uri())?;
    api.services.require_store()?;
    Ok(next.run(request).await)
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
async fn get_webpush_key(
    State(api): State<Arc<Api>>,
    Segment(app): Segment,
    uri: Uri,
) -> Reply<Json<WebPushKey>> {
    query::<NoParams>(&uri)?;
    let public_key = api.services.app_named(&app)?.vapid_public_key.clone();
    Ok(Json(WebPushKey { public_key }))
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
    fn into_proof(self) -> Result<BrowserProof, Invalid> {
        let auth = self.auth.or(self.keys.map(|keys| keys.auth));
        let auth = auth.ok_or_else(|| {
            Invalid::new(
                "auth_required",
                "auth",
                "give the subscription's `auth` too",
            )
        })?;
        Ok(BrowserProof {
            endpoint: self.endpoint,
            auth,
        })
    }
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
    /// A JWT that the backend has signed. Null signs out.
    #[serde(default, deserialize_with = "present")]
    user_token: Option<Option<String>>,
    locale: Option<String>,
    timezone: Option<String>,
    /// Make no new subscription. A page that only repeats itself then does not bring an erased one
    /// back.
    only_if_known: Option<bool>,
    /// The public key that the browser subscribed under. Without it, the app's current key.
    vapid_key: Option<String>,
    /// The subscription that this one succeeds, and takes the user, topics, attributes and mutes
    /// of.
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
#[utoipa::path(
    post,
    path = "/v1/public/{app}/subscriptions",
    tag = "browsers",
    security(()),
    params(("app" = String, Path, example = "default")),
    request_body = BrowserRegistration,
    responses(
        (status = 201, description = "The same for a new and a known browser", body = Subscribed)
    )
)]
async fn subscribe_browser(
    State(api): State<Arc<Api>>,
    Extension(app): Extension<Arc<App>>,
    Input(input, _permit): Input<BrowserRegistration, BODY_BYTES>,
) -> Reply<(StatusCode, Json<Subscribed>)> {
    let registration = RegistrationInput {
        endpoint: Some(input.endpoint),
        keys: Some(input.keys),
        vapid_key: input.vapid_key,
        expiration_time: input.expiration_time,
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
    let request = BrowserSubscribing {
        registration,
        user_token: input.user_token,
        previous: input
            .previous
            .map(OwnSubscription::into_proof)
            .transpose()?,
        only_if_known: input.only_if_known == Some(true),
    };
    let subscribed = api.services.subscribe_browser(&app, request).await?;
    let reply = Subscribed {
        id: subscribed.key.to_string(),
        warnings: subscribed.warnings,
    };
    Ok((StatusCode::CREATED, Json(reply)))
}

/// Read a browser's topics and mutes, and the categories for its preferences screen
#[utoipa::path(
    post,
    path = "/v1/public/{app}/preferences",
    tag = "browsers",
    security(()),
    params(("app" = String, Path, example = "default")),
    request_body = OwnSubscription,
    responses(
        (status = 200, description = "An unknown browser has no topics or mutes", body = Preferences)
    )
)]
async fn read_browser_preferences(
    State(api): State<Arc<Api>>,
    Extension(app): Extension<Arc<App>>,
    Input(own, _permit): Input<OwnSubscription, BODY_BYTES>,
) -> Reply<Json<Preferences>> {
    let proof = own.into_proof()?;
    Ok(Json(api.services.browser_preferences(&app, &proof).await?))
}

/// Unsubscribe a browser, from a page on one of `public.origins`
#[utoipa::path(delete, path = "/v1/public/{app}/subscriptions", tag = "browsers", security(()),
    params(("app" = String, Path, example = "default")), request_body = OwnSubscription,
    responses((status = 204, description = "The same whether or not anything was deleted")))]
async fn unsubscribe_browser(
    State(api): State<Arc<Api>>,
    Extension(app): Extension<Arc<App>>,
    Input(own, _permit): Input<OwnSubscription, BODY_BYTES>,
) -> Reply<StatusCode> {
    api.services
        .unsubscribe_browser(&app, &own.into_proof()?)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
