//! Opening a MongoDB store.

use anyhow::Context;

use super::client::MongoDb;
use super::migrate::migrate;
use crate::metrics::Metrics;
use crate::store::notices::Listeners;
use crate::store::traits::Cluster;

/// Connects, and brings the format up to date.
pub async fn open(url: &str, listeners: Listeners, metrics: &Metrics) -> anyhow::Result<MongoDb> {
    let store = MongoDb::connect(url, listeners, metrics).await?;
    store.ping().await.context("cannot reach MongoDB")?;
    migrate(&store).await?;
    Ok(store)
}
