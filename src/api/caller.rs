//! Who is calling, and with what in the URL.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::problem::{Problem, Reply};
use super::state::Api;
use super::tenant::{Tenant, hash_key};
use crate::domain::{Invalid, excerpt, explain};
use crate::engine::StoreState;

/// These tell what is wrong, so they answer while the store is away.
const WITHOUT_STORE: [&str; 3] = ["/v1/app", "/v1/doctor", "/v1/destinations"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoParams {}

/// The app that the key selects, and the query. One extractor does both, so that no route can let a typo pass.
pub struct Caller<Params = NoParams>(pub Arc<Tenant>, pub Params);

impl<Params: DeserializeOwned> FromRequestParts<Arc<Api>> for Caller<Params> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Reply<Self> {
        let refuse = |detail| Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail);
        let (_, key) = (parts.headers.get(header::AUTHORIZATION))
            .and_then(|value| value.to_str().ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| refuse("send the API key in the header `Authorization: Bearer KEY`"))?;
        let tenant = (api.keys.get(&hash_key(key.trim())))
            .ok_or_else(|| refuse("no app has this key; use the one shown at the first start, or set `api_key`"))?;
        tenant.admit()?;
        let params = query(&parts.uri)?;
        if api.engine.store_watch.state() == StoreState::Away && !WITHOUT_STORE.contains(&parts.uri.path()) {
            return Err(Problem::store_away());
        }
        Ok(Self(tenant.clone(), params))
    }
}

pub fn query<Params: DeserializeOwned>(uri: &Uri) -> Result<Params, Invalid> {
    let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    if let Some((name, _)) = pairs.into_iter().find(|(_, value)| value.is_empty()) {
        let name = excerpt(&name);
        let detail = format!("the query parameter `{name}` is empty; give it a value or leave it out");
        return Err(Invalid::new("empty_parameter", name, detail));
    }
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs)).map_err(|error| {
        let invalid = explain("", &error);
        let code = if invalid.code == "unknown_member" { "unknown_parameter" } else { "invalid_parameter" };
        Invalid { code, detail: format!("in the query, {}", invalid.detail), ..invalid }
    })
}

/// The route's one variable part.
pub struct Segment(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        let Path(text) = Path::from_request_parts(parts, state)
            .await
            .map_err(|_| Problem::unreadable("invalid_path", "the path must be percent-encoded UTF-8"))?;
        Ok(Self(text))
    }
}
