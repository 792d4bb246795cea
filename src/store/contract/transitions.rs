//! The transitions of a broadcast and its batches: fences and races.

use super::*;

on_every_store!(
    an_owner_whose_lease_was_taken_cannot_write,
    racing_owners_never_share_a_batch,
    checkpoints_that_share_a_write_each_learn_their_own_fate,
    batches_are_put_off_only_while_the_control_stands,
    a_broadcast_moves_only_forward_and_ends_once,
);

async fn an_owner_whose_lease_was_taken_cannot_write(store: &Arc<dyn Store>) {
    let id = accept(store).await.id;
    add_batches(store, id, 1).await.unwrap();
    assert!(matches!(
        add_batches(store, id, 2).await,
        Err(StoreError::Contended)
    ));
    assert_eq!(
        store.summaries(id).await.unwrap().len(),
        1,
        "no batch goes in behind one that was refused"
    );
    let mut frozen = store
        .lease(due(), store.now() - MINUTE, 1)
        .await
        .unwrap()
        .remove(0);
    let mut successor = store
        .lease(due(), store.now() + MINUTE, 1)
        .await
        .unwrap()
        .remove(0);
    assert!(
        store
            .lease(due(), store.now() + MINUTE, 1)
            .await
            .unwrap()
            .is_empty()
    );
    assert!(
        store
            .lease(Wanted::Unheld(id), store.now() + MINUTE, 1)
            .await
            .unwrap()
            .is_empty()
    );

    frozen.ledger.entries[0].state = RecipientState::Cancelled(None);
    assert!(!give_back(store, &frozen, 9, None).await);
    let earlier = successor.clone();
    successor.ledger.entries[0].state = RecipientState::Success;
    assert!(give_back(store, &successor, 2, None).await);
    assert!(
        !give_back(store, &earlier, 1, None).await,
        "a write that lands late must not undo a later one"
    );
    assert_eq!(
        store.batch(&successor.id).await.unwrap().unwrap().ledger,
        successor.ledger
    );
    assert!(matches!(
        store.remaining(id).await.unwrap(),
        Remaining::Nothing { totals, .. } if totals.sum().success == 1
    ));
    assert!(due_lanes(store).await.is_empty());
}

async fn racing_owners_never_share_a_batch(store: &Arc<dyn Store>) {
    add_batches(store, accept(store).await.id, 40)
        .await
        .unwrap();
    assert_eq!(due_lanes(store).await, [lane()]);
    let mut leased = Vec::new();
    while !due_lanes(store).await.is_empty() {
        let rounds =
            join_all([1, 1, 3, 3, 8].map(|limit| store.lease(due(), store.now() + MINUTE, limit)))
                .await;
        leased.extend(
            rounds
                .into_iter()
                .flat_map(Result::unwrap)
                .map(|batch| batch.id.seq),
        );
    }
    leased.sort();
    assert_eq!(leased, Vec::from_iter(0..40));
}

async fn checkpoints_that_share_a_write_each_learn_their_own_fate(store: &Arc<dyn Store>) {
    add_batches(store, accept(store).await.id, 20)
        .await
        .unwrap();
    let mut batches = store.lease(due(), store.now() + MINUTE, 20).await.unwrap();
    batches
        .iter_mut()
        .step_by(3)
        .for_each(|stale| stale.epoch -= 1);
    let stored = join_all(batches.iter().map(|batch| give_back(store, batch, 1, None))).await;
    assert_eq!(stored, Vec::from_iter((0..20).map(|at| at % 3 != 0)));
}

async fn batches_are_put_off_only_while_the_control_stands(store: &Arc<dyn Store>) {
    let id = accept(store).await.id;
    add_batches(store, id, 3).await.unwrap();
    let held = store.lease(due(), store.now() + MINUTE, 2).await.unwrap();
    let review_at = store.now() + MINUTE;
    let paused = store
        .steer(id, Steer::Pause { review_at })
        .await
        .unwrap()
        .unwrap();
    assert!(
        give_back(
            store,
            &held[0],
            1,
            Postponement::if_paused(paused, store.now())
        )
        .await
    );
    assert!(due_lanes(store).await.is_empty());

    store.steer(id, Steer::Resume { review_at }).await.unwrap();
    assert!(
        give_back(
            store,
            &held[1],
            1,
            Postponement::if_paused(paused, store.now())
        )
        .await
    );
    assert_eq!(
        store
            .lease(due(), store.now() + MINUTE, 9)
            .await
            .unwrap()
            .len(),
        3,
        "its holder had not yet heard"
    );
}

async fn a_broadcast_moves_only_forward_and_ends_once(store: &Arc<dyn Store>) {
    let mut broadcast = accept(store).await;
    let id = broadcast.id;
    let now = store.now();
    let claim = |due_by, horizon, except_apps| {
        store.claim(Claim {
            due_by,
            horizon: SubscriptionKey(horizon),
            until: due_by + MINUTE,
            except_apps,
            limit: 5,
        })
    };
    assert!(claim(now, 1, vec![APP.into()]).await.unwrap().is_empty());
    let claims = join_all([(); 5].map(|()| claim(now, 9, Vec::new()))).await;
    broadcast.listing.horizon = Some(SubscriptionKey(9));
    assert_eq!(
        Vec::from_iter(claims.into_iter().flat_map(Result::unwrap)),
        [Ok(broadcast)]
    );
    assert_eq!(
        claim(now + 2 * MINUTE, 20, Vec::new()).await.unwrap().len(),
        1
    );
    assert_eq!(store.remaining(id).await.unwrap(), Remaining::Listing);

    let listing = |cursor, complete| Listing {
        horizon: Some(SubscriptionKey(9)),
        cursor: SubscriptionKey(cursor),
        complete,
        first_due: None,
    };
    for listing in [listing(5, true), listing(3, false)] {
        store
            .advance(Advance {
                broadcast: id,
                batches: Vec::new(),
                listing,
                review_at: now,
            })
            .await
            .unwrap();
    }
    assert_eq!(
        store.broadcast(id).await.unwrap().unwrap().listing,
        listing(5, true)
    );
    assert_eq!(store.backlogs(EVER).await.unwrap()[APP].oldest, id);

    let ending = Ending {
        at: now,
        totals: Totals::default(),
    };
    let end = |cancelled| {
        store.end(End {
            app: APP.into(),
            category: None,
            broadcast: id,
            ending: ending.clone(),
            cancelled,
            as_accepted: false,
            drops_variables: false,
            notice: None,
        })
    };
    assert!(!end(true).await.unwrap());
    assert_eq!(
        join_all([false; 5].map(end))
            .await
            .into_iter()
            .filter(|ended| *ended.as_ref().unwrap())
            .count(),
        1
    );
    assert!(store.steer(id, Steer::Cancel).await.unwrap().is_none());
    assert!(store.backlogs(EVER).await.unwrap().is_empty());
    assert_eq!(store.remaining(id).await.unwrap(), Remaining::Ended);
}
