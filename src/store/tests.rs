//! What the engine relies on and the API cannot show: fences and races. Both stores run the same cases.

#[path = "../../tests/it/support/mongod.rs"]
mod mongod;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use super::records::{Index, UserChange};
use super::*;
use crate::config::StoreUrl;
use crate::domain::{
    Attributes, Audience, Batch, BatchId, Broadcast, BroadcastId, BroadcastInput, Cap, Control, Destination, Ending,
    LaneId, Ledger, Listing, Mutes, Name, Person, PushHosts, RecipientState, RegistrationInput, SubscriptionKey, Time,
    Totals, User, read_json,
};
use crate::metrics::Metrics;

const MINUTE: Duration = Duration::from_secs(60);

macro_rules! on_both_stores {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            use super::*;

            #[tokio::test]
            async fn sqlite() {
                let directory = tempfile::tempdir().unwrap();
                let url = StoreUrl::Sqlite(directory.path().join("fanfare.db"));
                $case(&open(&url, Listeners::default(), &Metrics::new([])).await.unwrap()).await;
            }

            #[tokio::test]
            async fn mongodb() {
                let (url, _server) = mongod::empty_database().await;
                $case(&open(&StoreUrl::MongoDb(url), Listeners::default(), &Metrics::new([])).await.unwrap()).await;
            }
        }
    )+};
}

on_both_stores!(
    an_owner_whose_lease_was_taken_cannot_write,
    racing_owners_never_share_a_batch,
    a_broadcast_moves_only_forward_and_ends_once,
    checkpoints_that_share_a_write_each_learn_their_own_fate,
    batches_are_put_off_only_while_the_control_stands,
    racing_claims_never_exceed_a_cap,
    a_long_list_of_users_is_walked_whole_and_each_device_gets_its_own_users_record,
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

async fn accept(store: &Arc<dyn Store>) -> Broadcast {
    let input: BroadcastInput = read_json(br#"{"audience": {"all": true}, "data": {"$a.b": 1.5}}"#).unwrap();
    let broadcast = input.check_alone(store.now()).unwrap().broadcast;
    let new = NewBroadcast {
        broadcast: broadcast.clone(),
        recipients: None,
        variables: Default::default(),
        named: None,
        idempotency: None,
        review_at: Time(0),
        batches: None,
    };
    assert_eq!(store.accept(new).await.unwrap(), Stored::Whole);
    broadcast
}

async fn add_batches(store: &Arc<dyn Store>, broadcast: BroadcastId, count: u32) -> Result<Option<Control>> {
    let batches = (0..count).map(|seq| NewBatch::waiting(&batch(broadcast, seq), store.now())).collect();
    let listing = Listing { complete: true, ..Listing::default() };
    store.advance(Advance { broadcast, batches, listing, review_at: store.now() + MINUTE }).await
}

async fn due_lanes(store: &Arc<dyn Store>) -> Vec<LaneId> {
    store.news().await.unwrap().due_lanes
}

async fn give_back(store: &Arc<dyn Store>, batch: &Batch, serial: i64, put_off: Option<PutOff>) -> bool {
    store.record(Checkpoint { serial, ..Checkpoint::giving_back(batch, put_off, store.now()) }).await.unwrap()
}

async fn an_owner_whose_lease_was_taken_cannot_write(store: &Arc<dyn Store>) {
    let id = accept(store).await.id;
    add_batches(store, id, 1).await.unwrap();
    assert!(matches!(add_batches(store, id, 2).await, Err(StoreError::Contended)));
    assert_eq!(store.summaries(id).await.unwrap().len(), 1, "no batch goes in behind one that was refused");
    let mut frozen = store.lease(due(), store.now() - MINUTE, 1).await.unwrap().remove(0);
    let mut successor = store.lease(due(), store.now() + MINUTE, 1).await.unwrap().remove(0);
    assert!(store.lease(due(), store.now() + MINUTE, 1).await.unwrap().is_empty());
    assert!(store.lease(Wanted::Unheld(id), store.now() + MINUTE, 1).await.unwrap().is_empty());

    frozen.ledger.entries[0].state = RecipientState::Cancelled(None);
    assert!(!give_back(store, &frozen, 9, None).await);
    let earlier = successor.clone();
    successor.ledger.entries[0].state = RecipientState::Success;
    assert!(give_back(store, &successor, 2, None).await);
    assert!(!give_back(store, &earlier, 1, None).await, "a write that lands late must not undo a later one");
    assert_eq!(store.batch(&successor.id).await.unwrap().unwrap().ledger, successor.ledger);
    assert!(
        matches!(store.remaining(id).await.unwrap(), Remaining::Nothing { totals, .. } if totals.sum().success == 1)
    );
    assert!(due_lanes(store).await.is_empty());
}

async fn racing_owners_never_share_a_batch(store: &Arc<dyn Store>) {
    add_batches(store, accept(store).await.id, 40).await.unwrap();
    assert_eq!(due_lanes(store).await, [lane()]);
    let mut leased = Vec::new();
    while !due_lanes(store).await.is_empty() {
        let rounds = join_all([1, 1, 3, 3, 8].map(|limit| store.lease(due(), store.now() + MINUTE, limit))).await;
        leased.extend(rounds.into_iter().flat_map(Result::unwrap).map(|batch| batch.id.seq));
    }
    leased.sort();
    assert_eq!(leased, Vec::from_iter(0..40));
}

async fn checkpoints_that_share_a_write_each_learn_their_own_fate(store: &Arc<dyn Store>) {
    add_batches(store, accept(store).await.id, 20).await.unwrap();
    let mut batches = store.lease(due(), store.now() + MINUTE, 20).await.unwrap();
    batches.iter_mut().step_by(3).for_each(|stale| stale.epoch -= 1);
    let stored = join_all(batches.iter().map(|batch| give_back(store, batch, 1, None))).await;
    assert_eq!(stored, Vec::from_iter((0..20).map(|at| at % 3 != 0)));
}

async fn batches_are_put_off_only_while_the_control_stands(store: &Arc<dyn Store>) {
    let id = accept(store).await.id;
    add_batches(store, id, 3).await.unwrap();
    let held = store.lease(due(), store.now() + MINUTE, 2).await.unwrap();
    let review_at = store.now() + MINUTE;
    let paused = store.steer(id, Steer::Pause { review_at }).await.unwrap().unwrap();
    assert!(give_back(store, &held[0], 1, PutOff::if_paused(paused, store.now())).await);
    assert!(due_lanes(store).await.is_empty());

    store.steer(id, Steer::Resume { review_at }).await.unwrap();
    assert!(give_back(store, &held[1], 1, PutOff::if_paused(paused, store.now())).await);
    assert_eq!(store.lease(due(), store.now() + MINUTE, 9).await.unwrap().len(), 3, "its holder had not yet heard");
}

async fn a_broadcast_moves_only_forward_and_ends_once(store: &Arc<dyn Store>) {
    let mut broadcast = accept(store).await;
    let (id, now) = (broadcast.id, store.now());
    let claim = |due_by, horizon, except_apps| {
        store.claim(Claim { due_by, horizon: SubscriptionKey(horizon), until: due_by + MINUTE, except_apps, limit: 5 })
    };
    assert!(claim(now, 1, vec!["app".into()]).await.unwrap().is_empty());
    let claims = join_all([(); 5].map(|()| claim(now, 9, Vec::new()))).await;
    broadcast.listing.horizon = Some(SubscriptionKey(9));
    assert_eq!(Vec::from_iter(claims.into_iter().flat_map(Result::unwrap)), [Ok(broadcast)]);
    assert_eq!(claim(now + 2 * MINUTE, 20, Vec::new()).await.unwrap().len(), 1);
    assert_eq!(store.remaining(id).await.unwrap(), Remaining::Listing);

    let listing = |cursor, complete| Listing {
        horizon: Some(SubscriptionKey(9)),
        cursor: SubscriptionKey(cursor),
        complete,
        first_due: None,
    };
    for listing in [listing(5, true), listing(3, false)] {
        store.advance(Advance { broadcast: id, batches: Vec::new(), listing, review_at: now }).await.unwrap();
    }
    assert_eq!(store.broadcast(id).await.unwrap().unwrap().listing, listing(5, true));
    assert_eq!(store.backlogs().await.unwrap()["app"].oldest, id);

    let ending = Ending { at: now, totals: Totals::default() };
    let end = |cancelled| {
        store.end(End {
            broadcast: id,
            ending: ending.clone(),
            cancelled,
            as_accepted: false,
            drops_variables: false,
            notice: None,
        })
    };
    assert!(!end(true).await.unwrap());
    assert_eq!(join_all([false; 5].map(end)).await.into_iter().filter(|ended| *ended.as_ref().unwrap()).count(), 1);
    assert!(store.steer(id, Steer::Cancel).await.unwrap().is_none());
    assert!(store.backlogs().await.unwrap().is_empty());
    assert_eq!(store.remaining(id).await.unwrap(), Remaining::Ended);
}

async fn racing_claims_never_exceed_a_cap(store: &Arc<dyn Store>) {
    // The second name begins as the first one's records do.
    let users = ["a", "a/offers", "b", "c"].map(|name| Name(name.into()));
    let people = BTreeSet::from_iter(users.iter().map(Person::user));
    let claim = async |broadcast| {
        let (category, cap) = (Name("offers".into()), Cap { limit: 3, per: "1h".into() });
        store
            .claim_caps(CapClaim { app: "app".into(), category, cap, broadcast, people: people.clone() })
            .await
            .unwrap()
    };
    let ids = [(); 8].map(|()| BroadcastId::generate());
    let capped = join_all(ids.iter().chain(&ids).map(|id| claim(*id))).await;
    assert_eq!(capped[..8], capped[8..], "a broadcast's claims agree");
    for person in &people {
        assert_eq!(capped[..8].iter().filter(|capped| !capped.contains(person)).count(), 3);
    }
    store.erase_user("app", &users[0]).await.unwrap();
    assert_eq!(claim(BroadcastId::generate()).await, users[1..].iter().map(Person::user).collect());
}

async fn a_long_list_of_users_is_walked_whole_and_each_device_gets_its_own_users_record(store: &Arc<dyn Store>) {
    // Users come in another order than their devices. Some have two, and every seventh device has nobody.
    let owner = |device: usize| (!device.is_multiple_of(7)).then(|| Name((device * 37 % 250).to_string()));
    let hosts = Arc::new(PushHosts::new(&[]));
    let insert = |device: usize| {
        let input = json!({"channel": "fcm", "token": format!("token-{device}"), "user": owner(device)}).to_string();
        let registration = read_json::<RegistrationInput>(input.as_bytes()).unwrap().check(&hosts).unwrap();
        Change::Insert(registration.apply(&"app".into(), "", None, None, store.now()).unwrap())
    };
    store.change_subscriptions((0..400).map(insert).collect()).await.unwrap();
    let attributes =
        |user: &Name| Attributes(if user.0.ends_with('1') { String::new() } else { json!({"n": user}).to_string() });
    let named = BTreeSet::from_iter((0..200).map(|user| Name(user.to_string())));
    let record = |name: &Name| User::from_stored(name.clone(), Some(attributes(name)), Some(Mutes::new()), 1);
    let records = named.iter().map(record).filter(|user| !user.attributes.is_empty());
    store.change_users("app", records.map(|user| UserChange { user, replaces: None }).collect()).await.unwrap();

    let audience = Arc::new(Audience { users: Some(named.clone()), ..Audience::default() });
    let (mut walk, mut found) =
        (Walk::new(store.clone(), "app".into(), hosts, audience, None).in_steps_of(2), Vec::new());
    while !walk.is_done() {
        found.extend(walk.step().await.unwrap().into_iter().map(|one| one.profile.user));
    }
    assert_eq!(
        found,
        Vec::from_iter((0..400).map(owner).filter(|user| user.as_ref().is_some_and(|user| named.contains(user))))
    );

    let page = store.page("app", Index::All, SubscriptionKey(0), 400).await.unwrap();
    let personal = Personal::of_page(&**store, "app", &page).await.unwrap().into_iter().map(|one| one.attributes);
    let expected = (0..400).map(|device| {
        owner(device).filter(|user| named.contains(user)).map(|user| attributes(&user)).unwrap_or_default()
    });
    assert_eq!(Vec::from_iter(personal), Vec::from_iter(expected));
}
