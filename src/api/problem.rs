//! Every refusal, as RFC 9457 `application/problem+json`.

use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::{Invalid, JsonError};
use crate::engine::AcceptError;
use crate::import::ImportError;
use crate::store::{DirectoryError, StoreError};

pub type Reply<T> = Result<T, Problem>;

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// Stable, for programs.
    code: &'static str,
    /// The cause and the cure, for people.
    detail: String,
    /// The member or parameter at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    #[serde(skip)]
    retry_after: Duration,
}

/// Travels with the response, for the metrics.
#[derive(Clone)]
pub struct Code(pub &'static str);

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code,
            detail: detail.into(),
            field: None,
            retry_after: Duration::ZERO,
        }
    }

    pub fn unreadable(code: &'static str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, detail)
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", format!("this app has no such {what}; check the id and the key"))
    }

    pub fn busy(code: &'static str, detail: impl Into<String>, retry_after: Duration) -> Self {
        Self { retry_after, ..Self::new(StatusCode::TOO_MANY_REQUESTS, code, detail) }
    }

    pub fn store_away() -> Self {
        let detail = "the store cannot be read or written at present, and the service's log says why; try again, a \
                      broadcast with the same Idempotency-Key";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", detail)
    }

    pub fn draining() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "draining", "this node is stopping; use another")
    }

    pub fn about(self, field: &str) -> Self {
        Self { field: Some(field.to_owned()), ..self }
    }

    pub fn noting(self, note: &str) -> Self {
        Self { detail: format!("{}. {note}", self.detail), ..self }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(header::CONTENT_TYPE, "application/problem+json")], Json(&self)).into_response();
        let headers = response.headers_mut();
        if [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE].contains(&status) {
            headers.insert(header::RETRY_AFTER, (self.retry_after.as_secs() + 1).into());
        } else if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response.extensions_mut().insert(Code(self.code));
        response
    }
}

impl From<Invalid> for Problem {
    fn from(Invalid { code, field, detail }: Invalid) -> Self {
        let status = if code == "damaged_record" { StatusCode::CONFLICT } else { StatusCode::UNPROCESSABLE_ENTITY };
        Self { field, ..Self::new(status, code, detail) }
    }
}

impl From<JsonError> for Problem {
    fn from(error: JsonError) -> Self {
        match error {
            JsonError::Refused(invalid) => invalid.into(),
            broken => Self::unreadable("invalid_json", format!("the body cannot be read as JSON: {broken}")),
        }
    }
}

impl From<StoreError> for Problem {
    /// The store has logged it.
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unreadable(_) => {
                let detail = format!("{error}; `fanfare doctor` says how to mend it");
                Self::new(StatusCode::CONFLICT, "damaged_record", detail)
            }
            _ => Self::store_away(),
        }
    }
}

impl From<DirectoryError> for Problem {
    fn from(error: DirectoryError) -> Self {
        match error {
            DirectoryError::Invalid(invalid) => invalid.into(),
            DirectoryError::Store(error) => error.into(),
        }
    }
}

impl From<ImportError> for Problem {
    fn from(error: ImportError) -> Self {
        match error {
            ImportError::Unreadable(detail) => Self::unreadable("unreadable_file", detail),
            ImportError::Refused(invalid) => invalid.into(),
            ImportError::Directory(error) => error.into(),
        }
    }
}

impl From<AcceptError> for Problem {
    fn from(error: AcceptError) -> Self {
        match error {
            AcceptError::BacklogFull(_) => Self::busy("backlog_full", error.to_string(), Duration::from_secs(4)),
            AcceptError::KeyTaken | AcceptError::Store(_) => Self::store_away(),
        }
    }
}

impl From<tokio::task::JoinError> for Problem {
    fn from(error: tokio::task::JoinError) -> Self {
        tracing::error!(%error, "a request's task ended early");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "interrupted", "the request was interrupted; try again")
    }
}
