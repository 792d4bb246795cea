//! API keys and the audit trail.

use super::*;

on_every_store!(
    a_key_is_replaced_by_its_id_and_its_last_use_only_moves_forward,
    the_trail_pages_back_within_its_app
);

async fn a_key_is_replaced_by_its_id_and_its_last_use_only_moves_forward(store: &Arc<dyn Store>) {
    let input: KeyInput = read_json(br#"{"name": "shop", "scopes": ["send"]}"#).unwrap();
    let grant = input.check(store.now()).unwrap();
    let key = StoredKey {
        app: APP.into(),
        hash: hash_key("lost"),
        grant,
        created_at: Time(1),
        request: None,
        last_used_at: None,
    };
    store.add_key(&key).await.unwrap();
    store
        .add_key(&StoredKey {
            hash: hash_key("new"),
            ..key.clone()
        })
        .await
        .unwrap();
    join_all([5, 9, 7].map(|at| store.note_key_use(key.id(), Time(at)))).await;

    let stored = store.keys().await.unwrap();
    assert_eq!(
        Vec::from_iter(stored.iter().map(|key| &key.hash)),
        [&hash_key("new")]
    );
    assert_eq!(stored[0].last_used_at, Some(Time(9)));
    store.delete_key(key.id()).await.unwrap();
    // A use that is noted late must not bring the key back.
    store.note_key_use(key.id(), Time(10)).await.unwrap();
    assert!(store.keys().await.unwrap().is_empty());
}

async fn the_trail_pages_back_within_its_app(store: &Arc<dyn Store>) {
    let entry = |app, at| AuditEntry::new(app, None, Action::EraseUser, None, Time(at));
    store
        .add_to_trail(vec![
            entry(APP, 1),
            entry(APP, 3),
            entry("other", 4),
            entry(APP, 2),
        ])
        .await
        .unwrap();
    let times = |entries: &[AuditEntry]| Vec::from_iter(entries.iter().map(|entry| entry.at.0));
    let newest = store.trail(APP, "g", 2).await.unwrap();
    assert_eq!(times(&newest), [3, 2]);
    assert_eq!(
        times(&store.trail(APP, &newest[1].id, 2).await.unwrap()),
        [1]
    );

    while store.purge(Time(3), Time(0)).await.unwrap() {}
    assert_eq!(times(&store.trail(APP, "g", 9).await.unwrap()), [3]);
}
