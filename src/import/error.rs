//! The errors that stop an import, and the faults of a row that all formats share.

use std::io;

use crate::directory::DirectoryError;
use crate::domain::Invalid;
use crate::store::StoreError;

pub const MAX_ROW_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("{0}")]
    Unreadable(String),
    #[error(transparent)]
    Refused(#[from] Invalid),
    #[error(transparent)]
    Directory(#[from] DirectoryError),
}

impl From<io::Error> for ImportError {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl From<StoreError> for ImportError {
    fn from(error: StoreError) -> Self {
        Self::Directory(error.into())
    }
}

impl ImportError {
    pub(super) fn stopped() -> Self {
        Self::Unreadable("the import was stopped".into())
    }
}

pub fn row_too_long() -> Invalid {
    Invalid::whole(
        "row_too_long",
        format!("the row is over {MAX_ROW_BYTES} bytes long; shorten it"),
    )
}

pub fn not_utf8() -> Invalid {
    let detail = "the text is not UTF-8, and its encoding cannot be told; save the file as \
                  UTF-8, or name the encoding as `charset` in Content-Type";
    Invalid::whole("unknown_encoding", detail)
}
