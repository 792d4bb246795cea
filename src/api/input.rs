use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, HeaderName};
use serde::de::DeserializeOwned;

use super::intake::Room;
use super::problem::{Problem, Reply};
use super::state::Api;
use crate::domain::read_json;

const USUAL_BYTES: usize = 1 << 20;

/// A JSON object, whatever `Content-Type` says, and the room that it holds until the request is done with it.
pub struct Input<T, const LIMIT: usize = USUAL_BYTES>(pub T, pub Room);

impl<T: DeserializeOwned + Send + 'static, const LIMIT: usize> FromRequest<Arc<Api>> for Input<T, LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &Arc<Api>) -> Reply<Self> {
        let (value, room) = api.intake.read_json(request.into_body(), LIMIT, |bytes| read_json(bytes)).await?;
        Ok(Self(value, room))
    }
}

/// It is empty if the request has no such header.
pub fn lowercase_header(headers: &HeaderMap, name: HeaderName) -> String {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase()
}
