//! `ETag`, `If-Match` and `If-None-Match`, by which two editors do not overwrite each other.

use axum::Json;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::IntoParams;

use crate::service::{Precondition, version_of};

/// This only describes the headers. `precondition` reads them.
#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code)]
pub struct Conditions {
    /// Only if it still has this `ETag`.
    #[param(rename = "If-Match", nullable = false)]
    if_match: Option<String>,
    /// `*`: only if there is none.
    #[param(rename = "If-None-Match", nullable = false)]
    if_none_match: Option<String>,
}

/// Answers with `shown`, under the tag of what is `stored`.
pub fn with_entity_tag(stored: &impl Serialize, shown: impl Serialize) -> Response {
    let tag = format!("\"{}\"", version_of(stored));
    ([(header::ETAG, tag)], Json(shown)).into_response()
}

pub fn precondition(headers: &HeaderMap) -> Precondition {
    let Some(tags) = headers.get(header::IF_MATCH) else {
        return match headers.get(header::IF_NONE_MATCH) {
            Some(tags) if tags == "*" => Precondition::DoesNotExist,
            _ => Precondition::None,
        };
    };
    if tags == "*" {
        return Precondition::Exists;
    }
    // A proxy that compresses a reply marks its tag as weak.
    let version = |tag: &str| {
        tag.trim()
            .trim_start_matches("W/")
            .trim_matches('"')
            .to_owned()
    };
    let tags = tags.to_str().unwrap_or_default().split(',');
    Precondition::HasVersion(tags.map(version).collect())
}
