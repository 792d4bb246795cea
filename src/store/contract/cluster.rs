//! What nodes share besides their work: destinations, secrets and each other's presence. Also
//! reading a store whole.

use super::*;
use crate::store::pages::Page;

on_every_store!(
    a_destinations_changes_do_not_undo_each_other,
    racing_nodes_agree_on_a_secret,
    a_shared_store_tells_of_the_other_nodes_that_are_alive,
    a_dump_has_every_row_and_can_be_restored_in_the_other_kind,
);

async fn a_destinations_changes_do_not_undo_each_other(store: &Arc<dyn Store>) {
    let lane = lane();
    let change = async |change| store.change_destination(&lane, change, None).await.unwrap();
    let pause_until = |time| DestinationChange::PauseUntil(Time(time));
    join_all(
        [
            DestinationChange::Rate(Some(5.0)),
            pause_until(9),
            pause_until(3),
        ]
        .map(change),
    )
    .await;
    let notice = Notice {
        at: store.now(),
        source: "hold".into(),
        item: Some("{}".into()),
    };
    let held = store
        .change_destination(&lane, DestinationChange::Hold, Some(notice))
        .await
        .unwrap();
    let expected = DestinationRecord {
        lane: lane.clone(),
        rate: Some(5.0),
        held: true,
        released_at: Time(0),
        paused_until: Time(9),
    };
    assert_eq!(held, expected);
    assert_eq!(store.due_work().await.unwrap().destinations, [expected]);
    assert_eq!(
        store
            .count_notices(&queue_name(APP, "backend", EventType::DestinationChanged))
            .await
            .unwrap(),
        1
    );

    let released = change(DestinationChange::Release).await;
    assert!(!released.held && released.released_at > Time(0));
    assert_eq!(
        change(DestinationChange::Release).await,
        released,
        "only the end of a hold restarts the clocks"
    );
}

async fn racing_nodes_agree_on_a_secret(store: &Arc<dyn Store>) {
    let kept =
        join_all(["a", "b", "c"].map(|candidate| store.keep_secret("name", candidate))).await;
    assert_eq!(
        BTreeSet::from_iter(kept.into_iter().map(Result::unwrap)).len(),
        1
    );
    assert!(store.has_secret("name").await.unwrap());
    store.forget_secret("name").await.unwrap();
    assert!(!store.has_secret("name").await.unwrap());
}

async fn a_shared_store_tells_of_the_other_nodes_that_are_alive(store: &Arc<dyn Store>) {
    store.ping().await.unwrap();
    store.check_writes().await.unwrap();
    let presence = |node: &str, until| Presence {
        node: node.into(),
        until,
        busy: Vec::new(),
    };
    let other = presence("other", store.now() + MINUTE);
    store.announce(&other, &[lane().to_string()]).await.unwrap();
    store
        .announce(&presence("this", store.now() + MINUTE), &[])
        .await
        .unwrap();
    store
        .announce(&presence("dead", store.now() - MINUTE), &[])
        .await
        .unwrap();

    let known = store.is_shared().then_some(other);
    assert_eq!(
        store.served_until(&lane()).await.unwrap(),
        known.as_ref().map(|other| other.until)
    );
    assert_eq!(store.peers("this").await.unwrap(), Vec::from_iter(known));
    store.close().await.unwrap();
}

async fn a_dump_has_every_row_and_can_be_restored_in_the_other_kind(store: &Arc<dyn Store>) {
    let id = accept(store).await.id;
    add_batches(store, id, 3).await.unwrap();
    let copy = if store.is_shared() {
        Opened::sqlite().await
    } else {
        Opened::mongodb().await
    };
    copy.store.mark_as_partial(true).await.unwrap();
    let (sender, mut pages) = tokio::sync::mpsc::channel(100);
    store.dump(sender).await.unwrap();
    let mut dumped = 0;
    while let Some((count, page)) = pages.recv().await {
        dumped += count as u64;
        if let Page::Rows(rows) = page {
            copy.store.restore(rows).await.unwrap();
        }
    }
    copy.store.mark_as_partial(false).await.unwrap();

    assert_eq!(dumped, store.count_rows().await.unwrap());
    assert_eq!(
        copy.store.broadcast(id).await.unwrap(),
        store.broadcast(id).await.unwrap()
    );
    assert_eq!(
        copy.store
            .lease(due(), copy.store.now() + MINUTE, 9)
            .await
            .unwrap()
            .len(),
        3
    );
}
