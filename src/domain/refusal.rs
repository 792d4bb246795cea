//! Why a request is not carried out, in words that belong to no transport.

use std::time::Duration;

use super::Invalid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// The input cannot be read at all.
    Unreadable,
    /// The input can be read, and breaks a rule.
    Invalid,
    Unauthorized,
    Forbidden,
    NotFound,
    /// What is stored does not allow it.
    Conflict,
    /// Somebody else has changed the record since the caller read it.
    EditConflict,
    /// The caller should try again after this time.
    Busy(Duration),
    Unavailable,
}

#[derive(Debug)]
pub struct Refusal {
    pub kind: RefusalKind,
    /// A stable name, for programs.
    pub code: &'static str,
    /// The cause and the cure, for people.
    pub detail: String,
    /// The member or parameter that is at fault.
    pub field: Option<String>,
}

impl Refusal {
    pub fn new(kind: RefusalKind, code: &'static str, detail: impl Into<String>) -> Self {
        Self {
            kind,
            code,
            detail: detail.into(),
            field: None,
        }
    }

    pub fn forbidden(code: &'static str, detail: impl Into<String>) -> Self {
        Self::new(RefusalKind::Forbidden, code, detail)
    }

    pub fn conflict(code: &'static str, detail: impl Into<String>) -> Self {
        Self::new(RefusalKind::Conflict, code, detail)
    }

    pub fn not_found(detail: impl Into<String>) -> Self {
        Self::new(RefusalKind::NotFound, "not_found", detail)
    }

    /// Refuses a request for something that was looked up by its id, such as a broadcast.
    pub fn no_such(thing: &str) -> Self {
        Self::not_found(format!(
            "this app has no such {thing}; check the id and the key"
        ))
    }

    pub fn rate_limited(detail: impl Into<String>, retry_after: Duration) -> Self {
        Self::new(RefusalKind::Busy(retry_after), "rate_limited", detail)
    }

    pub fn store_away() -> Self {
        let detail = "the store cannot be read or written at present, and the service's log says \
                      why; try again, and give a broadcast the same Idempotency-Key";
        Self::new(RefusalKind::Unavailable, "store_unavailable", detail)
    }

    pub fn draining() -> Self {
        Self::new(
            RefusalKind::Unavailable,
            "draining",
            "this node is stopping; use another",
        )
    }

    pub fn about(self, field: &str) -> Self {
        Self {
            field: Some(field.to_owned()),
            ..self
        }
    }
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        let Invalid {
            code,
            field,
            detail,
        } = invalid;
        let kind = if code == "damaged_record" {
            RefusalKind::Conflict
        } else {
            RefusalKind::Invalid
        };
        Self {
            kind,
            code,
            detail,
            field,
        }
    }
}
