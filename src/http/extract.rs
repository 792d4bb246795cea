//! The parts of a request, read and checked for the routes.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Uri};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::problem::{Problem, Reply};
use super::state::Api;
use crate::domain::{Invalid, Refusal, excerpt, explain, read_json};
use crate::flow::IntakePermit;
use crate::service::{Caller, check_idempotency_key};

const USUAL_BODY_BYTES: usize = 1 << 20;
const MAX_WAIT_SECONDS: f64 = 300.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoParams {}

/// The caller and the query. One extractor gives both, so that no route can let a misspelt
/// parameter pass.
pub struct Authorized<Params = NoParams>(pub Caller, pub Params);

impl<S: Send + Sync, Params: DeserializeOwned> FromRequestParts<S> for Authorized<Params> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        let caller = parts.extensions.remove();
        let caller =
            caller.ok_or_else(|| Refusal::forbidden("forbidden", "this route names no scope"))?;
        Ok(Self(caller, query(&parts.uri)?))
    }
}

pub fn query<Params: DeserializeOwned>(uri: &Uri) -> Result<Params, Invalid> {
    let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    if let Some((name, _)) = pairs.into_iter().find(|(_, value)| value.is_empty()) {
        let name = excerpt(&name);
        let detail =
            format!("the query parameter `{name}` is empty; give it a value or leave it out");
        return Err(Invalid::new("empty_parameter", name, detail));
    }
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs)).map_err(|error| {
        let invalid = explain("", &error);
        let code = if invalid.code == "unknown_member" {
            "unknown_parameter"
        } else {
            "invalid_parameter"
        };
        Invalid {
            code,
            detail: format!("in the query, {}", invalid.detail),
            ..invalid
        }
    })
}

/// The one variable part of the route's path.
pub struct Segment(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        match Path::from_request_parts(parts, state).await {
            Ok(Path(text)) => Ok(Self(text)),
            Err(_) => Err(Problem::unreadable(
                "invalid_path",
                "the path must be percent-encoded UTF-8",
            )),
        }
    }
}

/// A JSON body, whatever `Content-Type` says, and its share of the intake window. Keep the share
/// until the body is dropped.
pub struct Input<T, const LIMIT: usize = USUAL_BODY_BYTES>(pub T, pub IntakePermit);

impl<T: DeserializeOwned + Send + 'static, const LIMIT: usize> FromRequest<Arc<Api>>
    for Input<T, LIMIT>
{
    type Rejection = Problem;

    async fn from_request(request: Request, api: &Arc<Api>) -> Reply<Self> {
        let (value, permit) = api
            .intake
            .read_json(request.into_body(), LIMIT, |bytes| read_json(bytes))
            .await?;
        Ok(Self(value, permit))
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// Seconds to wait for the broadcast's end.
    #[param(minimum = 0, maximum = 300)]
    pub wait: Option<f64>,
}

impl Wait {
    pub fn max_wait(&self) -> Result<Duration, Invalid> {
        match self.wait.unwrap_or(0.0) {
            seconds @ 0.0..=MAX_WAIT_SECONDS => Ok(Duration::from_secs_f64(seconds)),
            _ => Err(Invalid::new(
                "invalid_parameter",
                "wait",
                "`wait` is in seconds, from 0 to 300",
            )),
        }
    }
}

pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>, Invalid> {
    let Some(value) = headers.get("idempotency-key") else {
        return Ok(None);
    };
    let key = value.to_str().unwrap_or_default();
    check_idempotency_key("Idempotency-Key", key)?;
    Ok(Some(key))
}

/// Returns an empty text if the request has no such header.
pub fn lowercase_header(headers: &HeaderMap, name: HeaderName) -> String {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
        .to_ascii_lowercase()
}
