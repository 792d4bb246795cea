//! What every store must do. Each case runs on each kind of store, so a new kind needs one more
//! line in `on_every_store`, and then has to pass them all.

#[path = "../../../tests/it/support/mongod.rs"]
mod mongod;
#[path = "../../../tests/it/support/port.rs"]
mod port;
#[path = "../../../tests/it/support/postgres.rs"]
#[expect(dead_code, reason = "the other tests use the rest")]
mod postgres_server;

use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};

use self::postgres_server::{Database, Version};
use super::*;
use crate::config::{Settings, StoreUrl};
use crate::domain::*;
use crate::metrics::Metrics;

/// Makes a test of each named function for each kind of store.
macro_rules! on_every_store {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            use super::*;

            #[tokio::test]
            async fn sqlite() {
                $case(&Opened::sqlite().await.store).await;
            }

            #[tokio::test]
            async fn postgres() {
                for version in [Version::Oldest, Version::Newest] {
                    $case(&Opened::postgres(Database::new(version).await).await.store).await;
                }
            }

            #[tokio::test]
            async fn postgres_behind_pgbouncer() {
                for version in [Version::Oldest, Version::Newest] {
                    let database = Database::behind_pooler(version).await;
                    $case(&Opened::postgres(database).await.store).await;
                }
            }

#[tokio::test]
            async fn mongodb() {
                $case(&Opened::mongodb().await.store).await;
            }
        }
    )+};
}

mod broadcasts;
mod categories;
mod cluster;
mod everyday;
mod keys;
mod subscriptions;
mod texts;
mod transitions;
mod users;
mod webhooks;

const MINUTE: Duration = Duration::from_secs(60);
/// The app that the cases use. It has a webhook named `backend`.
const APP: &str = "default";

/// An empty store, and what it lives in.
struct Opened {
    store: Arc<dyn Store>,
    _home: Box<dyn Any>,
}

impl Opened {
    async fn sqlite() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let store = open_at(StoreUrl::Sqlite(directory.path().join("fanfare.db"))).await;
        Self {
            store,
            _home: Box::new(directory),
        }
    }

    async fn postgres(database: Database) -> Self {
        Self {
            store: open_at(StoreUrl::Postgres(database.url.clone())).await,
            _home: Box::new(database),
        }
    }

    async fn mongodb() -> Self {
        let (url, server) = mongod::empty_database().await;
        Self {
            store: open_at(StoreUrl::MongoDb(url)).await,
            _home: Box::new(server),
        }
    }
}

async fn open_at(url: StoreUrl) -> Arc<dyn Store> {
    let webhook = [
        ("URL", "http://127.0.0.1:1/"),
        ("SECRET", "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz"),
    ];
    let variables = webhook.map(|(name, value)| {
        (
            format!("FANFARE_WEBHOOKS__BACKEND__{name}"),
            value.to_owned(),
        )
    });
    let settings = Settings::load(None, &HashMap::from(variables)).unwrap();
    open(&url, Listeners::of(&settings), &Metrics::new([]))
        .await
        .unwrap()
}

fn name(text: &str) -> Name {
    Name(text.into())
}

fn attributes(values: Value) -> Attributes {
    Attributes(values.to_string())
}

fn lane() -> LaneId {
    LaneId {
        app: APP.into(),
        destination: Destination::fcm(),
    }
}

fn due() -> Wanted {
    Wanted::Due {
        lane: lane(),
        small: false,
        except: Vec::new(),
    }
}

/// A batch of one recipient, who is due.
fn batch(broadcast: BroadcastId, seq: u32) -> Batch {
    let mut ledger = Ledger::default();
    ledger.push(Time(0));
    let id = BatchId {
        broadcast,
        lane: lane(),
        seq,
    };
    Batch {
        id,
        small: false,
        members: vec![seq.into()],
        inline: None,
        ledger,
        epoch: 0,
    }
}

/// A broadcast to everyone, which is not stored yet.
fn new_broadcast(store: &Arc<dyn Store>) -> NewBroadcast {
    let input: BroadcastInput =
        read_json(br#"{"audience": {"all": true}, "data": {"$a.b": 1.5}}"#).unwrap();
    let broadcast = Broadcast {
        app: APP.into(),
        ..input.check_alone(store.now()).unwrap().broadcast
    };
    NewBroadcast {
        broadcast,
        recipients: None,
        variables: ByUser::new(),
        named: None,
        idempotency: None,
        audit_entries: Vec::new(),
        review_at: Time(0),
        batches: None,
    }
}

async fn accept_with(store: &Arc<dyn Store>, change: impl FnOnce(&mut NewBroadcast)) -> Broadcast {
    let mut new = new_broadcast(store);
    change(&mut new);
    let broadcast = new.broadcast.clone();
    let stored = store.accept(new).await.unwrap();
    assert!(matches!(stored, Stored::Whole | Stored::Unlisted));
    broadcast
}

async fn accept(store: &Arc<dyn Store>) -> Broadcast {
    accept_with(store, |_| {}).await
}

fn spec_of(new: &mut NewBroadcast) -> &mut Spec {
    Arc::make_mut(&mut new.broadcast.spec)
}

async fn end_at(store: &Arc<dyn Store>, broadcast: BroadcastId, at: Time) {
    let ending = Ending {
        at,
        totals: Totals::default(),
    };
    let end = End {
        app: APP.into(),
        category: None,
        broadcast,
        ending,
        cancelled: false,
        as_accepted: false,
        drops_variables: false,
        notice: None,
    };
    assert!(store.end(end).await.unwrap());
}

async fn add_batches(
    store: &Arc<dyn Store>,
    broadcast: BroadcastId,
    count: u32,
) -> Result<Option<Control>> {
    let batches = (0..count)
        .map(|seq| NewBatch::waiting(&batch(broadcast, seq), store.now()))
        .collect();
    let listing = Listing {
        complete: true,
        ..Listing::default()
    };
    store
        .advance(Advance {
            broadcast,
            batches,
            listing,
            review_at: store.now() + MINUTE,
        })
        .await
}

async fn due_lanes(store: &Arc<dyn Store>) -> Vec<LaneId> {
    store.due_work().await.unwrap().due_lanes
}

async fn give_back(
    store: &Arc<dyn Store>,
    batch: &Batch,
    serial: i64,
    put_off: Option<Postponement>,
) -> bool {
    store
        .record(Checkpoint {
            serial,
            ..Checkpoint::giving_back(batch, put_off, store.now())
        })
        .await
        .unwrap()
}

/// A subscription that is not stored yet. `members` are added to its registration.
fn subscription(store: &Arc<dyn Store>, token: &str, mut members: Value) -> Subscription {
    members["channel"] = "fcm".into();
    members["token"] = token.into();
    let input: RegistrationInput = read_json(members.to_string().as_bytes()).unwrap();
    let registration = input.check(&PushHosts::new(&[])).unwrap();
    registration
        .apply(&APP.into(), "", None, None, store.now())
        .unwrap()
}

async fn insert(store: &Arc<dyn Store>, subscription: Subscription) -> Subscription {
    assert_eq!(
        store
            .change_subscriptions(vec![Change::Insert(subscription.clone())])
            .await
            .unwrap(),
        [true]
    );
    subscription
}

/// How many of the writers that raced were told that they won.
fn winners(results: impl IntoIterator<Item = Result<bool>>) -> usize {
    results
        .into_iter()
        .map(Result::unwrap)
        .filter(|has_won| *has_won)
        .count()
}
