//! Opens, reads or backs up whichever kind of store a URL names.

use std::path::Path;
use std::sync::Arc;

use super::notices::Listeners;
use super::sql::{Database, SqlStore};
use super::traits::Store;
use super::{mongodb, postgres, sqlite};
use crate::config::StoreUrl;
use crate::metrics::Metrics;

/// Opens the store and brings its format up to date.
pub async fn open(
    url: &StoreUrl,
    listeners: Listeners,
    metrics: &Metrics,
) -> anyhow::Result<Arc<dyn Store>> {
    let database: Arc<dyn Database> = match url {
        StoreUrl::Sqlite(path) => Arc::new(sqlite::Sqlite::open(path)?),
        StoreUrl::Postgres(url) => postgres::open(url, metrics).await?,
        StoreUrl::MongoDb(url) => {
            return Ok(Arc::new(mongodb::open(url, listeners, metrics).await?));
        }
    };
    Ok(Arc::new(SqlStore::new(database, listeners, metrics)))
}

/// Checks the URL and the files that it names, without touching the store.
pub fn check_url(url: &StoreUrl) -> anyhow::Result<()> {
    match url {
        StoreUrl::Sqlite(_) => Ok(()),
        StoreUrl::Postgres(url) => postgres::check_url(url),
        StoreUrl::MongoDb(url) => mongodb::check_url(url),
    }
}

/// Reads a secret. It changes nothing and takes no lock, so a service may be running on the store.
pub async fn read_secret(url: &StoreUrl, name: &str) -> anyhow::Result<Option<String>> {
    match url {
        StoreUrl::Sqlite(path) => sqlite::read_secret(path, name),
        StoreUrl::Postgres(url) => postgres::read_secret(url, name).await,
        StoreUrl::MongoDb(url) => mongodb::read_secret(url, name).await,
    }
}

/// A backup has a secret of this name, until a service has started on it.
pub const BACKUP_MARK: &str = "is_backup";

/// Copies the store into a new file. A service may be running on it.
pub fn back_up(url: &StoreUrl, file: &Path) -> anyhow::Result<()> {
    match url {
        StoreUrl::Sqlite(path) => sqlite::back_up(path, file, BACKUP_MARK),
        StoreUrl::Postgres(_) | StoreUrl::MongoDb(_) => anyhow::bail!(
            "this copies only SQLite; back PostgreSQL or MongoDB up with its own tools, and after \
             a restore start with `fanfare serve --paused`"
        ),
    }
}

/// Returns the names of the database's tables or collections. It changes nothing, so it is safe on
/// a database that may not be Fanfare's.
pub async fn names_in(url: &StoreUrl) -> anyhow::Result<Vec<String>> {
    match url {
        StoreUrl::Sqlite(path) => sqlite::table_names(path),
        StoreUrl::Postgres(url) => postgres::table_names(url).await,
        StoreUrl::MongoDb(url) => mongodb::collection_names(url).await,
    }
}
