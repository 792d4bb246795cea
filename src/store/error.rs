//! The ways in which a call to the store can fail.

use std::sync::Arc;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// After any of these, a write may or may not have happened.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store did not answer in time")]
    Deadline,
    #[error("the store is closed")]
    Closed,
    #[error("too many writers are changing the same record")]
    Contended,
    #[error("SQLite: {0}")]
    Sqlite(Arc<rusqlite::Error>),
    #[error("PostgreSQL: {}", super::postgres::describe(.0))]
    Postgres(Arc<tokio_postgres::Error>),
    #[error("MongoDB: {}", .0.kind)]
    MongoDb(#[from] mongodb::error::Error),
    #[error("MongoDB refused a write with code {0}")]
    MongoDbWrite(i32),
    #[error("a stored record is unreadable: {0}")]
    Unreadable(String),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(Arc::new(error))
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(Arc::new(error))
    }
}

impl From<postcard::Error> for StoreError {
    fn from(error: postcard::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}
