//! Connecting, and the commands that requests share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::FutureExt;
use futures::future::try_join_all;
use mongodb::Client;
use mongodb::bson::raw::cstr;
use mongodb::bson::{Document, RawDocumentBuf, doc};
use mongodb::error::ErrorKind;
use mongodb::event::EventHandler;
use mongodb::event::cmap::CmapEvent;
use mongodb::options::{
    ClientOptions, ConnectionString, ReadConcern, ReadPreference, WriteConcern,
};

use super::commands::{Commands, Update};
use super::documents::{BATCHES, BROADCASTS, SECRETS, VARIABLES};
use super::look_ups::{LookUp, TextIndex, look_up_all, read_each_once};
use super::shared_reads::{self, DevicesOf};
use super::shared_reports::{Arrival, note_reports};
use super::variables::{self, drop_variables};
use crate::domain::{Broadcast, BroadcastId, ByUser, Control, Subscription, SubscriptionKey};
use crate::metrics::Metrics;
use crate::store::clock::ServerClock;
use crate::store::error::{Result, StoreError};
use crate::store::meter::{DEADLINE, Meter};
use crate::store::notices::Listeners;
use crate::store::records::{Remaining, SHORT_READ};
use crate::store::shared::Shared;

const DEFAULT_POOL_SIZE: u32 = 50;
/// Other sends wait behind at most this many of one broadcast's variables.
const VARIABLES_AT_ONCE: usize = 250;

type Share<Q, A> = Arc<Shared<Q, A>>;
/// Each answer may fail alone, if its document is unreadable.
type ShareRead<Q, A> = Share<Q, Result<Option<A>>>;

pub struct MongoDb {
    pub(super) commands: Commands,
    pub(super) meter: Arc<Meter>,
    pub(super) listeners: Listeners,
    pub(super) clock: ServerClock,

    pub(super) new_broadcasts: Share<RawDocumentBuf, bool>,
    pub(super) new_batches: Share<RawDocumentBuf, bool>,
    pub(super) new_variables: Share<RawDocumentBuf, bool>,
    pub(super) dropped_variables: Share<BroadcastId, ()>,
    pub(super) advances: Share<Update, bool>,
    pub(super) checkpoints: Share<Update, bool>,
    pub(super) ends: Share<Update, bool>,
    pub(super) reports: Share<Arrival, ()>,

    look_ups: Share<LookUp, Vec<RawDocumentBuf>>,
    /// These are reads that many requests make alike, such as that of an app's categories.
    pub(super) common_reads: Share<Document, Vec<RawDocumentBuf>>,
    pub(super) broadcasts_by_id: ShareRead<BroadcastId, Broadcast>,
    pub(super) broadcasts_by_key: ShareRead<(String, String), (Broadcast, String)>,
    pub(super) controls: Share<BroadcastId, Option<Control>>,
    pub(super) remaining: Share<BroadcastId, Remaining>,
    pub(super) subscriptions_by_key: Share<Vec<SubscriptionKey>, Vec<Subscription>>,
    pub(super) subscriptions_by_user: Share<DevicesOf, Option<Vec<Subscription>>>,
}

fn share<
    Q: Send + 'static,
    A: Send + 'static,
    F: Future<Output = Result<Vec<A>>> + Send + 'static,
>(
    commands: &Commands,
    serve: impl Fn(Commands, Vec<Q>) -> F + Send + Sync + 'static,
) -> Share<Q, A> {
    let commands = commands.clone();
    Shared::new(move |requests| {
        let call = tokio::time::timeout(DEADLINE, serve(commands.clone(), requests));
        call.map(|answers| answers.unwrap_or(Err(StoreError::Deadline)))
    })
}

const MALFORMED: &str = "the MongoDB URL is malformed or has an option that is not supported; \
    check the options' spelling, and percent-encode : / ? # [ ] @ in the user's name and password";
const NO_DATABASE: &str = "name a database, as in mongodb://HOST/fanfare";

/// Checks a URL without looking up its hosts.
pub fn check_url(url: &str) -> anyhow::Result<()> {
    let parsed = ConnectionString::parse(url).ok().context(MALFORMED)?;
    parsed.default_database.context(NO_DATABASE).map(drop)
}

/// Returns the client's options and the database's name.
async fn options_of(url: &str) -> anyhow::Result<(ClientOptions, String)> {
    // The driver's errors quote the URL, which holds the password.
    let mut options = ClientOptions::parse(url)
        .await
        .map_err(|error| match *error.kind {
            ErrorKind::DnsResolve { .. } => {
                anyhow!("the host of the mongodb+srv:// URL has no usable SRV record")
            }
            _ => anyhow!(MALFORMED),
        })?;
    let name = options.default_database.clone().context(NO_DATABASE)?;
    // The store's promises rest on these three options, so the URL cannot weaken them.
    options.write_concern = Some(WriteConcern::majority());
    options.read_concern = Some(ReadConcern::majority());
    options.selection_criteria = Some(ReadPreference::Primary.into());
    options.app_name.get_or_insert_with(|| "fanfare".into());
    options.max_pool_size.get_or_insert(DEFAULT_POOL_SIZE);
    // This is shorter than the deadline, so that the log gets the driver's own account of the
    // trouble.
    options
        .server_selection_timeout
        .get_or_insert(DEADLINE - Duration::from_secs(1));
    Ok((options, name))
}

pub async fn collection_names(url: &str) -> anyhow::Result<Vec<String>> {
    let (options, database) = options_of(url).await?;
    let names = Client::with_options(options)?
        .database(&database)
        .list_collection_names()
        .await;
    Ok(names.map_err(StoreError::from)?)
}

pub async fn read_secret(url: &str, name: &str) -> anyhow::Result<Option<String>> {
    let (options, database) = options_of(url).await?;
    let commands = Commands::new(Client::with_options(options)?.database(&database));
    let stored = commands
        .read(doc! {"find": SECRETS, "filter": {"_id": name}})
        .await?;
    Ok(stored
        .first()
        .and_then(|secret| secret.get_str("value").map(str::to_owned).ok()))
}

impl MongoDb {
    pub(super) async fn connect(
        url: &str,
        listeners: Listeners,
        metrics: &Metrics,
    ) -> anyhow::Result<Self> {
        let (mut options, name) = options_of(url).await?;
        let waiting = metrics.mongodb_wait_queue.clone();
        options.cmap_event_handler = Some(EventHandler::callback(move |event| match event {
            CmapEvent::ConnectionCheckoutStarted(_) => waiting.inc(),
            CmapEvent::ConnectionCheckedOut(_) | CmapEvent::ConnectionCheckoutFailed(_) => {
                waiting.dec()
            }
            _ => {}
        }));
        let commands = Commands::new(Client::with_options(options)?.database(&name));
        let inserts = |collection| {
            share(&commands, move |commands, new| async move {
                commands.insert_each(collection, new).await
            })
        };
        let updates = |collection, mark| {
            share(&commands, move |commands, updates| async move {
                commands.update_each(collection, mark, updates).await
            })
        };
        let meter = Arc::new(Meter::new(metrics));
        Ok(Self {
            meter: meter.clone(),
            listeners,
            reports: share(&commands, move |commands, arrivals| {
                note_reports(commands, meter.clone(), arrivals)
            }),
            clock: ServerClock::default(),
            new_broadcasts: inserts(BROADCASTS),
            new_batches: inserts(BATCHES),
            new_variables: inserts(VARIABLES),
            dropped_variables: share(&commands, async |commands, ids: Vec<BroadcastId>| {
                drop_variables(&commands, &ids).await?;
                Ok(vec![(); ids.len()])
            }),
            advances: updates(BROADCASTS, cstr!("advanced_by")),
            checkpoints: updates(BATCHES, cstr!("recorded_by")),
            ends: updates(BROADCASTS, cstr!("ended_by")),
            look_ups: share(&commands, look_up_all),
            common_reads: share(&commands, read_each_once),
            broadcasts_by_id: share(&commands, shared_reads::broadcasts_by_id),
            broadcasts_by_key: share(&commands, shared_reads::broadcasts_by_key),
            controls: share(&commands, shared_reads::controls),
            remaining: share(&commands, shared_reads::remaining),
            subscriptions_by_key: share(&commands, shared_reads::subscriptions_by_key),
            subscriptions_by_user: share(&commands, shared_reads::subscriptions_by_user),
            commands,
        })
    }

    /// Stores a broadcast's marker, and then its variables.
    pub(super) async fn insert_variables(
        &self,
        broadcast: &Broadcast,
        by_user: ByUser,
    ) -> Result<()> {
        let marking = self.new_variables.ask(variables::marker(broadcast));
        self.meter.write("accept_variables", marking).await?;
        let document = |entry| variables::document(broadcast, entry);
        let mut documents = by_user.into_iter().map(document).peekable();
        while documents.peek().is_some() {
            let some = documents.by_ref().take(VARIABLES_AT_ONCE);
            let inserts = try_join_all(some.map(|document| self.new_variables.ask(document)));
            self.meter.write("accept_variables", inserts).await?;
        }
        Ok(())
    }

    /// Returns the documents that have any of `keys` in the index, in the order of the keys.
    pub(super) async fn look_up(
        &self,
        operation: &str,
        index: TextIndex,
        keys: Vec<String>,
    ) -> Result<Vec<RawDocumentBuf>> {
        let look_up = LookUp { index, keys };
        if look_up.keys.len() <= SHORT_READ {
            self.meter.read(operation, self.look_ups.ask(look_up)).await
        } else {
            let reading = self.look_ups.ask_alone(look_up);
            self.meter.read(operation, reading).await
        }
    }
}
