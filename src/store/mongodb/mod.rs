//! The store that several nodes share. Every write is acknowledged by a majority and touches documents one at a time,
//! so there are no transactions, and a standalone server works too.

mod broadcasts;
mod claim;
mod cluster;
mod migrate;
mod subscriptions;
mod work;

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::TryStreamExt;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Document, doc};
use mongodb::error::{ErrorKind, WriteFailure};
use mongodb::event::EventHandler;
use mongodb::event::cmap::CmapEvent;
use mongodb::options::{ClientOptions, Hint, ReadConcern, ReadPreference, WriteConcern};
use mongodb::{Client, Collection, Cursor, Database};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::meter::{DEADLINE, Meter};
use super::{Cluster, Result};
use crate::metrics::Metrics;

const DUPLICATE_KEY: i32 = 11000;
const MAX_CALLS: usize = 2048;
const DEFAULT_POOL_SIZE: u32 = 50;

pub struct MongoDb {
    database: Database,
    meter: Meter,
    /// Bounds the calls that pile up behind a server that has stopped answering.
    calls: Arc<Semaphore>,
    /// The store's clock less this machine's, in milliseconds.
    clock_offset: AtomicI64,
}

/// The client's options, and the database's name.
async fn options_of(url: &str) -> anyhow::Result<(ClientOptions, String)> {
    // The driver's errors quote the URL, which holds the password.
    let mut options = ClientOptions::parse(url).await.map_err(|error| match *error.kind {
        ErrorKind::DnsResolve { .. } => anyhow!("the host of the mongodb+srv:// URL has no usable SRV record"),
        _ => anyhow!(
            "the MongoDB URL is malformed or has an option that is not supported; check the options' spelling, and \
             percent-encode : / ? # [ ] @ in the user's name and password"
        ),
    })?;
    let name = options.default_database.clone().context("name a database, as in mongodb://HOST/fanfare")?;
    // The promises rest on these three, so the URL cannot weaken them.
    options.write_concern = Some(WriteConcern::majority());
    options.read_concern = Some(ReadConcern::majority());
    options.selection_criteria = Some(ReadPreference::Primary.into());
    options.app_name.get_or_insert_with(|| "fanfare".into());
    options.max_pool_size.get_or_insert(DEFAULT_POOL_SIZE);
    // Inside the deadline, so that the driver's own account of the trouble is what gets logged.
    options.server_selection_timeout.get_or_insert(DEADLINE - Duration::from_secs(1));
    Ok((options, name))
}

pub async fn read_secret(url: &str, name: &str) -> anyhow::Result<Option<String>> {
    let (options, database) = options_of(url).await?;
    let secrets = Client::with_options(options)?.database(&database).collection::<Document>("secrets");
    let stored = secrets.find_one(doc! {"_id": name}).await.map_err(super::StoreError::from)?;
    Ok(stored.and_then(|secret| secret.get_str("value").map(str::to_owned).ok()))
}

impl MongoDb {
    pub async fn open(url: &str, metrics: &Metrics) -> anyhow::Result<Self> {
        let (mut options, name) = options_of(url).await?;
        let waiting = metrics.mongodb_wait_queue.clone();
        options.cmap_event_handler = Some(EventHandler::callback(move |event| match event {
            CmapEvent::ConnectionCheckoutStarted(_) => waiting.inc(),
            CmapEvent::ConnectionCheckedOut(_) | CmapEvent::ConnectionCheckoutFailed(_) => waiting.dec(),
            _ => {}
        }));
        let database = Client::with_options(options)?.database(&name);
        let store = Self {
            database,
            meter: Meter::new(metrics),
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
            clock_offset: AtomicI64::new(0),
        };
        store.ping().await.context("cannot reach MongoDB")?;
        store.migrate().await?;
        Ok(store)
    }

    fn collection<T: Send + Sync>(&self, name: &str) -> Collection<T> {
        self.database.collection(name)
    }

    fn raw(&self, name: &str) -> Collection<Document> {
        self.collection(name)
    }

    async fn run<T: Send + 'static>(
        &self,
        operation: &str,
        call: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.run_within(operation, DEADLINE, call).await
    }

    /// The driver's futures must not be dropped half-way, so a call that misses its deadline runs on in its task.
    async fn run_within<T: Send + 'static>(
        &self,
        operation: &str,
        deadline: Duration,
        call: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let room = self.calls.clone().acquire_owned();
        let bounded = async {
            let permit = room.await.map_err(|_| super::StoreError::Closed)?;
            let task = tokio::spawn(async move { (call.await, permit).0 });
            task.await.map_err(|_| super::StoreError::Closed)?
        };
        self.meter.run(operation, deadline, bounded).await
    }
}

fn index(name: &str) -> Hint {
    Hint::Name(name.into())
}

fn binary(bytes: impl Into<Vec<u8>>) -> Binary {
    Binary { subtype: BinarySubtype::Generic, bytes: bytes.into() }
}

async fn all<T: DeserializeOwned + Send + Sync>(
    query: impl IntoFuture<Output = mongodb::error::Result<Cursor<T>>>,
) -> Result<Vec<T>> {
    Ok(query.await?.try_collect().await?)
}

/// False if a unique index refused the write.
fn was_unique<T>(result: mongodb::error::Result<T>) -> Result<bool> {
    Ok(if_unique(result)?.is_some())
}

fn if_unique<T>(result: mongodb::error::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(written) => Ok(Some(written)),
        Err(error) => match &*error.kind {
            ErrorKind::Write(WriteFailure::WriteError(refusal)) if refusal.code == DUPLICATE_KEY => Ok(None),
            _ => Err(error.into()),
        },
    }
}
