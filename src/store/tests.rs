//! What the engine relies on and the API cannot show: fences and races. Both stores run the same cases.

#[path = "../../tests/it/support/mongod.rs"]
mod mongod;

use std::time::Duration;

use futures::future::join_all;

use super::*;
use crate::domain::{BroadcastInput, Destination, Ledger, PushHosts, Standing, Totals, read_json};

const MINUTE: Duration = Duration::from_secs(60);

macro_rules! on_both_stores {
    ($($case:ident),+) => {$(
        mod $case {
            use super::*;

            #[tokio::test]
            async fn sqlite() {
                let directory = tempfile::tempdir().unwrap();
                let url = StoreUrl::Sqlite(directory.path().join("fanfare.db"));
                $case(&*open(&url, &Metrics::new([])).await.unwrap()).await;
            }

            #[tokio::test]
            async fn mongodb() {
                let (url, _server) = mongod::empty_database().await;
                $case(&*open(&StoreUrl::MongoDb(url), &Metrics::new([])).await.unwrap()).await;
            }
        }
    )+};
}

on_both_stores!(
    an_owner_whose_lease_was_taken_cannot_write,
    racing_owners_never_share_a_batch,
    a_broadcast_moves_only_forward_and_ends_once
);

fn lane() -> LaneId {
    LaneId { app: "app".into(), destination: Destination::fcm() }
}

fn due() -> Wanted {
    Wanted::Due { lane: lane(), small: false, except: Vec::new() }
}

fn batch(broadcast: BroadcastId, seq: u32) -> Batch {
    let (id, mut ledger) = (BatchId { broadcast, lane: lane(), seq }, Ledger::default());
    ledger.push(Time(0));
    Batch { id, small: false, members: vec![seq.into()], inline: None, ledger, epoch: 0 }
}

async fn an_owner_whose_lease_was_taken_cannot_write(store: &dyn Store) {
    let new = batch(BroadcastId::generate(), 0);
    assert!(store.insert_batch(&new).await.unwrap() && !store.insert_batch(&new).await.unwrap());
    let mut frozen = store.lease(due(), store.now() - MINUTE, 1).await.unwrap().remove(0);
    let mut successor = store.lease(due(), store.now() + MINUTE, 1).await.unwrap().remove(0);
    assert!(store.lease(due(), store.now() + MINUTE, 1).await.unwrap().is_empty());
    assert!(store.lease(Wanted::Unheld(new.id.broadcast), store.now() + MINUTE, 1).await.unwrap().is_empty());

    let write =
        async |batch: &Batch, serial| store.checkpoint(Checkpoint::of(batch, serial, None, store.now())).await.unwrap();
    frozen.ledger.entries[0].standing = Standing::Cancelled;
    assert!(!write(&frozen, 9).await);
    let earlier = successor.clone();
    successor.ledger.entries[0].standing = Standing::Success;
    assert!(write(&successor, 2).await);
    assert!(!write(&earlier, 1).await, "a write that lands late must not undo a later one");
    assert_eq!(store.batch(&new.id).await.unwrap().unwrap().ledger, successor.ledger);
    assert!(!store.has_open_batches(new.id.broadcast).await.unwrap() && store.due_lanes().await.unwrap().is_empty());
}

async fn racing_owners_never_share_a_batch(store: &dyn Store) {
    let broadcast = BroadcastId::generate();
    for seq in 0..40 {
        store.insert_batch(&batch(broadcast, seq)).await.unwrap();
    }
    assert_eq!(store.due_lanes().await.unwrap(), [lane()]);
    let mut leased = Vec::new();
    while !store.due_lanes().await.unwrap().is_empty() {
        let rounds = join_all([1, 1, 3, 3, 8].map(|limit| store.lease(due(), store.now() + MINUTE, limit))).await;
        leased.extend(rounds.into_iter().flat_map(Result::unwrap).map(|batch| batch.id.seq));
    }
    leased.sort();
    assert_eq!(leased, Vec::from_iter(0..40));
}

async fn a_broadcast_moves_only_forward_and_ends_once(store: &dyn Store) {
    let input: BroadcastInput = read_json(br#"{"audience": {"all": true}, "data": {"$a.b": 1.5}}"#).unwrap();
    let (broadcast, _) = input.check("app".into(), &PushHosts::new(&[]), None, store.now()).unwrap();
    let new = NewBroadcast { broadcast: broadcast.clone(), recipients: None, idempotency: None, attend_at: Time(0) };
    assert!(store.insert_broadcast(new).await.unwrap());
    let claims = join_all([(); 5].map(|()| store.claim_broadcasts(store.now() + MINUTE, 5))).await;
    assert_eq!(Vec::from_iter(claims.into_iter().flat_map(Result::unwrap)), std::slice::from_ref(&broadcast));

    let listing = |horizon, cursor, complete| Listing {
        horizon: Some(SubscriptionKey(horizon)),
        cursor: SubscriptionKey(cursor),
        complete,
    };
    for progress in [listing(9, 5, true), listing(20, 3, false)] {
        store.note_progress(broadcast.id, progress, store.now()).await.unwrap();
    }
    assert_eq!(store.broadcast(broadcast.id).await.unwrap().unwrap().listing, listing(9, 5, true));

    let ending = Ending { at: store.now(), totals: Totals::default() };
    let enders = join_all([(); 5].map(|()| store.end(broadcast.id, &ending))).await;
    assert_eq!(enders.into_iter().filter(|ended| *ended.as_ref().unwrap()).count(), 1);
    assert!(store.steer(broadcast.id, Steer::Cancel).await.unwrap().is_none());
    assert_eq!(store.backlog("app").await.unwrap().count, 0);
}
