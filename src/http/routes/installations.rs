//! The routes that phones call. An installation's own secret takes the place of a key.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;

use crate::apps::App;
use crate::domain::{InstallationId, InstallationInput, Refusal};
use crate::http::access::{OpenRoutes, bearer};
use crate::http::client_address::Peer;
use crate::http::extract::{Input, NoParams, Segment, query};
use crate::http::problem::{Problem, Reply};
use crate::http::state::Api;
use crate::service::Installation;

const BODY_BYTES: usize = 32 << 10;

pub fn routes() -> OpenRoutes {
    OpenRoutes::new().routes(routes!(
        put_installation,
        get_installation,
        delete_installation
    ))
}

/// A phone that has been admitted: its app, and which installation it is.
struct Phone(Arc<App>, InstallationId);

impl FromRequestParts<Arc<Api>> for Phone {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Reply<Self> {
        let Segment(app) = Segment::from_request_parts(parts, api).await?;
        let app = api.services.app_named(&app)?;
        let peer = parts
            .extensions
            .get::<Peer>()
            .ok_or_else(Refusal::draining)?;
        app.public
            .admit_phone(peer.client(&parts.headers, app.public.proxies))?;
        let id = bearer(&parts.headers).and_then(|secret| InstallationId::new(&app.name, secret));
        let id = id.ok_or_else(|| {
            let detail = "send the installation's own random secret, of 32 to 512 characters, in \
                          the header `Authorization: Bearer SECRET`";
            Problem::new(StatusCode::UNAUTHORIZED, "invalid_secret", detail)
        })?;
        query::<NoParams>(&parts.uri)?;
        api.services.require_store()?;
        Ok(Self(app, id))
    }
}

/// All installations share one URL, so no cache may keep the answer.
fn private(installation: Installation) -> Response {
    ([(header::CACHE_CONTROL, "no-store")], Json(installation)).into_response()
}

/// Register or update a phone
///
/// Call it at every start of the app. The same secret with a new address is a token refresh. A new
/// secret with a known address takes that subscription over, and keeps its user only if
/// `user_token` proves the same one.
#[utoipa::path(
    put,
    path = "/v1/public/{app}/installation",
    tag = "phones",
    security(("installation_secret" = [])),
    params(("app" = String, Path, example = "default")),
    request_body = InstallationInput,
    responses((status = 200, description = "The installation", body = Installation))
)]
async fn put_installation(
    State(api): State<Arc<Api>>,
    Phone(app, id): Phone,
    Input(input, _permit): Input<InstallationInput, BODY_BYTES>,
) -> Reply<Response> {
    Ok(private(api.services.install(&app, id, input).await?))
}

/// Read a phone's user and preferences
#[utoipa::path(
    get,
    path = "/v1/public/{app}/installation",
    tag = "phones",
    security(("installation_secret" = [])),
    params(("app" = String, Path, example = "default")),
    responses((status = 200, description = "The installation", body = Installation))
)]
async fn get_installation(State(api): State<Arc<Api>>, Phone(app, id): Phone) -> Reply<Response> {
    Ok(private(api.services.installation(&app, &id).await?))
}

/// Delete a phone's subscription, and its tokens of Live Activities
#[utoipa::path(
    delete,
    path = "/v1/public/{app}/installation",
    tag = "phones",
    security(("installation_secret" = [])),
    params(("app" = String, Path, example = "default")),
    responses((status = 204, description = "The same whether or not anything was deleted"))
)]
async fn delete_installation(
    State(api): State<Arc<Api>>,
    Phone(app, id): Phone,
) -> Reply<StatusCode> {
    api.services.uninstall(&app, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
