//! Turns the errors of the lower layers into what a caller is told.

use std::time::Duration;

use crate::directory::DirectoryError;
use crate::domain::{Refusal, RefusalKind};
use crate::engine::AcceptError;
use crate::import::ImportError;
use crate::store::StoreError;

pub type Result<T> = std::result::Result<T, Refusal>;

const RETRY_AFTER_FULL_BACKLOG: Duration = Duration::from_secs(4);

/// The store has logged the cause, which may hold details that a caller must not see.
impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unreadable(_) => Self::conflict(
                "damaged_record",
                format!("{error}; `fanfare doctor` says how to mend it"),
            ),
            _ => Self::store_away(),
        }
    }
}

impl From<DirectoryError> for Refusal {
    fn from(error: DirectoryError) -> Self {
        match error {
            DirectoryError::Invalid(invalid) => invalid.into(),
            DirectoryError::Store(error) => error.into(),
        }
    }
}

impl From<ImportError> for Refusal {
    fn from(error: ImportError) -> Self {
        match error {
            ImportError::Unreadable(detail) => {
                Self::new(RefusalKind::Unreadable, "unreadable_file", detail)
            }
            ImportError::Refused(invalid) => invalid.into(),
            ImportError::Directory(error) => error.into(),
        }
    }
}

impl From<AcceptError> for Refusal {
    fn from(error: AcceptError) -> Self {
        match error {
            AcceptError::BacklogFull(_) | AcceptError::ScheduleFull(_) => Self::new(
                RefusalKind::Busy(RETRY_AFTER_FULL_BACKLOG),
                "backlog_full",
                error.to_string(),
            ),
            AcceptError::KeyTaken | AcceptError::Store(_) => Self::store_away(),
        }
    }
}

impl From<tokio::task::JoinError> for Refusal {
    fn from(error: tokio::task::JoinError) -> Self {
        tracing::error!(%error, "a request's task ended early");
        Self::new(
            RefusalKind::Unavailable,
            "interrupted",
            "the request was interrupted; try again",
        )
    }
}
