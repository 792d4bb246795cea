//! Any text is stored as it is, and sorts by its bytes.

use super::*;

on_every_store!(odd_names_stay_apart_and_sort_by_their_bytes);

/// These are in byte order, which no language's order agrees with.
const NAMES: [&str; 9] = [
    "B",
    "_",
    "a",
    "a\0",
    "a\0b",
    "a\x01",
    "a\x01\x01",
    "a\"'\\?1",
    "é",
];

async fn odd_names_stay_apart_and_sort_by_their_bytes(store: &Arc<dyn Store>) {
    let names = NAMES.map(name);
    let mut keys = Vec::new();
    for (number, text) in NAMES.iter().enumerate() {
        let members = json!({"user": text, "topics": [text]});
        let new = subscription(store, &format!("token-{number}"), members);
        keys.push(insert(store, new).await.key);
    }
    let new_user = |name: &Name| UserChange {
        user: User::from_stored(
            name.clone(),
            Some(Attributes::default()),
            Some(Mutes::new()),
            1,
        ),
        replaces: None,
    };
    let changes = names.iter().map(new_user).collect();
    let are_stored = store.change_users(APP, changes).await.unwrap();
    assert_eq!(are_stored, [true; NAMES.len()]);

    let users = store.users_after(APP, "", 100).await.unwrap();
    assert_eq!(
        Vec::from_iter(users.into_iter().map(|user| user.name)),
        names
    );
    let topics = store.topics(APP, "a\0", 100).await.unwrap();
    assert_eq!(
        Vec::from_iter(topics.into_iter().map(|(topic, _)| topic)),
        names[4..]
    );

    let first = SubscriptionKey(0);
    for (name, key) in names.iter().zip(keys) {
        let user = store
            .users(APP, vec![name.clone()])
            .await
            .unwrap()
            .remove(0);
        assert_eq!(user.unwrap().name, *name);
        let only = BTreeSet::from([name.clone()]);
        let found = store.keys_of_users(APP, &only, first, 10).await.unwrap();
        assert_eq!(found, [key]);
        for index in [Index::Users, Index::Topics] {
            let page = store.page(APP, index(vec![name.clone()]), first, 10).await;
            assert_eq!(
                Vec::from_iter(page.unwrap().iter().map(|found| found.key)),
                [key]
            );
        }
    }
}
