//! Conditional writes of subscriptions, and the indexes that find them.

use super::*;

on_every_store!(
    one_of_the_writers_that_race_for_an_address_wins,
    a_change_takes_effect_only_on_the_revision_that_was_read,
    each_index_pages_in_key_order_within_its_app,
    a_dead_address_is_deactivated_unless_it_has_registered_again,
    only_the_vapid_keys_of_active_browsers_are_in_use,
);

const FIRST: SubscriptionKey = SubscriptionKey(0);

async fn change(store: &Arc<dyn Store>, change: Change) -> Result<bool> {
    Ok(store.change_subscriptions(vec![change]).await? == [true])
}

async fn keys_in(
    store: &Arc<dyn Store>,
    index: Index,
    after: SubscriptionKey,
    limit: usize,
) -> Vec<SubscriptionKey> {
    store
        .page(APP, index, after, limit)
        .await
        .unwrap()
        .iter()
        .map(|found| found.key)
        .collect()
}

async fn one_of_the_writers_that_race_for_an_address_wins(store: &Arc<dyn Store>) {
    let try_to_insert = |_| {
        change(
            store,
            Change::Insert(subscription(store, "token", json!({}))),
        )
    };
    assert_eq!(winners(join_all((0..8).map(try_to_insert)).await), 1);
    assert_eq!(keys_in(store, Index::All, FIRST, 9).await.len(), 1);
}

async fn a_change_takes_effect_only_on_the_revision_that_was_read(store: &Arc<dyn Store>) {
    let members = json!({
        "user": "a\u{0}é",
        "topics": ["news"],
        "attributes": {"plan": 1.5},
        "muted": ["offers"],
    });
    let stored = insert(store, subscription(store, "old", members)).await;
    assert_eq!(
        store
            .subscriptions(vec![stored.key, SubscriptionKey(1)])
            .await
            .unwrap(),
        std::slice::from_ref(&stored)
    );

    let moved = Subscription {
        address: Address::Token("new".into()),
        revision: stored.revision + 1,
        ..stored.clone()
    };
    let try_to_move = |_| change(store, Change::Replace(moved.clone()));
    assert_eq!(winners(join_all((0..8).map(try_to_move)).await), 1);
    let hashes = vec![
        stored.address.hash(APP),
        moved.address.hash(APP),
        moved.address.hash("other"),
    ];
    assert_eq!(
        store.subscriptions_by_hash(hashes).await.unwrap(),
        std::slice::from_ref(&moved)
    );

    let other = insert(store, subscription(store, "other", json!({}))).await;
    let onto_taken_address = Subscription {
        address: moved.address.clone(),
        revision: other.revision + 1,
        ..other
    };
    let changes = vec![Change::Replace(onto_taken_address), Change::delete(&stored)];
    assert_eq!(
        store.change_subscriptions(changes).await.unwrap(),
        [false, false]
    );
    assert!(change(store, Change::delete(&moved)).await.unwrap());
    assert!(store.topics(APP, "", 9).await.unwrap().is_empty());
}

async fn each_index_pages_in_key_order_within_its_app(store: &Arc<dyn Store>) {
    let mut keys = Vec::new();
    for (user, topics) in [
        ("bo", json!(["b", "a"])),
        ("ana", json!(["b"])),
        ("bo", json!(["Z"])),
        ("cy", json!([])),
    ] {
        let new = subscription(
            store,
            &format!("token-{}", keys.len()),
            json!({"user": user, "topics": topics}),
        );
        keys.push(insert(store, new).await.key);
    }
    let foreign = subscription(store, "foreign", json!({"user": "bo", "topics": ["a"]}));
    let foreign = insert(
        store,
        Subscription {
            app: "other".into(),
            ..foreign
        },
    )
    .await;

    assert_eq!(keys_in(store, Index::All, keys[0], 2).await, keys[1..3]);
    assert_eq!(
        keys_in(store, Index::Topics(vec![name("a"), name("b")]), FIRST, 9).await,
        keys[..2]
    );
    assert_eq!(
        keys_in(store, Index::Users(vec![name("bo"), name("ana")]), FIRST, 9).await,
        keys[..3]
    );
    let users = [name("bo"), name("cy")].into();
    assert_eq!(
        store.keys_of_users(APP, &users, keys[0], 9).await.unwrap(),
        keys[2..]
    );
    assert!(store.newest_key().await.unwrap() >= foreign.key);
    assert_eq!(
        store.topics(APP, "", 2).await.unwrap(),
        [(name("Z"), 1), (name("a"), 1)]
    );
    assert_eq!(store.topics(APP, "a", 9).await.unwrap(), [(name("b"), 2)]);
}

async fn a_dead_address_is_deactivated_unless_it_has_registered_again(store: &Arc<dyn Store>) {
    let dead = insert(
        store,
        subscription(store, "dead", json!({"topics": ["news"]})),
    )
    .await;
    let back = insert(
        store,
        subscription(store, "back", json!({"topics": ["news"]})),
    )
    .await;
    add_batches(store, accept(store).await.id, 1).await.unwrap();
    let batch = store
        .lease(due(), store.now() + MINUTE, 1)
        .await
        .unwrap()
        .remove(0);
    let deactivations = vec![
        Deactivation {
            key: dead.key,
            registered_at: dead.registered_at,
            status: Status::Gone,
        },
        Deactivation {
            key: back.key,
            registered_at: back.registered_at - MINUTE,
            status: Status::Gone,
        },
    ];
    let checkpoint = Checkpoint {
        dead: deactivations,
        ..Checkpoint::giving_back(&batch, None, store.now())
    };
    assert!(store.record(checkpoint).await.unwrap());

    assert_eq!(keys_in(store, Index::Inactive, FIRST, 9).await, [dead.key]);
    assert_eq!(store.topics(APP, "", 9).await.unwrap(), [(name("news"), 1)]);
    assert_eq!(
        store
            .inactive_before(store.now() + MINUTE, 9)
            .await
            .unwrap()[0]
            .key,
        dead.key
    );
    assert!(
        store
            .inactive_before(store.now() - MINUTE, 9)
            .await
            .unwrap()
            .is_empty()
    );
    while store.gather_notices().await.unwrap() {}
    let notices = store
        .notices(
            &queue_name(APP, "backend", EventType::SubscriptionDeactivated),
            9,
        )
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(notices.into_iter().map(|notice| notice.source)),
        [dead.key.to_string()]
    );
}

async fn only_the_vapid_keys_of_active_browsers_are_in_use(store: &Arc<dyn Store>) {
    let under = |token, key: &str| Subscription {
        vapid_key: Some(key.into()),
        ..subscription(store, token, json!({}))
    };
    insert(store, under("first", "current")).await;
    insert(store, under("second", "current")).await;
    insert(
        store,
        Subscription {
            status: Status::Gone,
            inactive_since: Some(Time(1)),
            ..under("gone", "old")
        },
    )
    .await;
    assert_eq!(store.vapid_keys_in_use(APP).await.unwrap(), ["current"]);
}
