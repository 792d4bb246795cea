//! Users' records, the attributes in use, variables, and erasure.

use super::*;

on_every_store!(
    one_of_the_writers_that_race_for_a_record_wins,
    users_come_in_byte_order_and_in_the_places_of_their_names,
    the_names_in_use_follow_users_and_subscriptions,
    declarations_belong_to_their_app,
    only_the_variables_that_a_retry_needs_are_kept,
    erasure_takes_all_of_one_user_and_nothing_of_another,
);

fn record(user: &str, values: Value, revision: i64) -> User {
    User::from_stored(
        name(user),
        Some(attributes(values)),
        Some(Mutes::new()),
        revision,
    )
}

async fn write(store: &Arc<dyn Store>, user: User, replaces: Option<i64>) -> Result<bool> {
    Ok(store
        .change_users(APP, vec![UserChange { user, replaces }])
        .await?
        == [true])
}

async fn accept_with_variables(store: &Arc<dyn Store>, users: &[&str]) -> Broadcast {
    let with_variables = |new: &mut NewBroadcast| {
        spec_of(new).has_variables = true;
        new.variables = users
            .iter()
            .map(|user| (name(user), attributes(json!({"for": user}))))
            .collect();
        new.named = Some(users.iter().map(|user| Person::user(&name(user))).collect());
    };
    accept_with(store, with_variables).await
}

async fn one_of_the_writers_that_race_for_a_record_wins(store: &Arc<dyn Store>) {
    let creating =
        (1..=8).map(|revision| write(store, record("ana", json!({"n": revision}), revision), None));
    assert_eq!(winners(join_all(creating).await), 1);
    let stored = store
        .users(APP, vec![name("ana")])
        .await
        .unwrap()
        .remove(0)
        .unwrap();
    let replacing = (11..=18).map(|revision| {
        write(
            store,
            record("ana", json!({"n": 0}), revision),
            Some(stored.revision),
        )
    });
    assert_eq!(winners(join_all(replacing).await), 1);
}

async fn users_come_in_byte_order_and_in_the_places_of_their_names(store: &Arc<dyn Store>) {
    for user in ["é", "a/b", "a", "Z"] {
        write(store, record(user, json!({"name": user}), 1), None)
            .await
            .unwrap();
    }
    let listed = store.users_after(APP, "Z", 2).await.unwrap();
    assert_eq!(
        Vec::from_iter(listed.into_iter().map(|user| user.name)),
        [name("a"), name("a/b")]
    );
    assert!(store.users_after("other", "", 9).await.unwrap().is_empty());

    let found = store
        .users(APP, ["é", "nobody", "é"].map(name).into())
        .await
        .unwrap();
    let expected = Some(record("é", json!({"name": "é"}), 1));
    assert_eq!(found, [expected.clone(), None, expected]);
}

async fn the_names_in_use_follow_users_and_subscriptions(store: &Arc<dyn Store>) {
    let in_use = async || store.typed_names("default/", "default0", 9).await.unwrap();
    write(
        store,
        record("ana", json!({"plan": "pro", "age": 30}), 1),
        None,
    )
    .await
    .unwrap();
    let device = insert(
        store,
        subscription(store, "token", json!({"attributes": {"plan": true}})),
    )
    .await;
    assert_eq!(
        in_use().await,
        [
            "default/age.number",
            "default/plan.boolean",
            "default/plan.text"
        ]
    );
    assert_eq!(
        store.count_holders(APP, "plan").await.unwrap(),
        HolderCounts {
            users: 1,
            subscriptions: 1
        }
    );

    write(store, record("ana", json!({"plan": "free"}), 2), Some(1))
        .await
        .unwrap();
    store
        .change_subscriptions(vec![Change::delete(&device)])
        .await
        .unwrap();
    assert_eq!(in_use().await, ["default/plan.text"]);
    assert_eq!(
        store.count_holders(APP, "age").await.unwrap(),
        HolderCounts::default()
    );
}

async fn declarations_belong_to_their_app(store: &Arc<dyn Store>) {
    store
        .declare(APP, "zip", Some(DeclaredType::Number))
        .await
        .unwrap();
    store
        .declare(APP, "zip", Some(DeclaredType::Text))
        .await
        .unwrap();
    assert_eq!(
        store.declarations(APP).await.unwrap().type_of("zip"),
        Some(DeclaredType::Text)
    );
    assert!(store.declarations("other").await.unwrap().is_empty());
    store.declare(APP, "zip", None).await.unwrap();
    assert!(store.declarations(APP).await.unwrap().is_empty());
}

async fn only_the_variables_that_a_retry_needs_are_kept(store: &Arc<dyn Store>) {
    let broadcast = accept_with_variables(store, &["ana", "bo"]).await;
    let found = store
        .variables(broadcast.id, ["bo", "nobody"].map(name).into())
        .await
        .unwrap();
    assert_eq!(
        found,
        [attributes(json!({"for": "bo"})), Attributes::default()]
    );

    store
        .keep_for_retry(&broadcast, Keep::VariablesOf([name("bo")].into()))
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(store.all_variables(broadcast.id).await.unwrap().into_keys()),
        [name("bo")]
    );

    let inline = accept(store).await;
    let failed = ByUser::from([(name("a/1"), attributes(json!({"position": 0})))]);
    store
        .keep_for_retry(&inline, Keep::Recipients(failed.clone()))
        .await
        .unwrap();
    assert_eq!(store.all_variables(inline.id).await.unwrap(), failed);
    assert!(store.erase_variables(APP, vec![name("a/1")]).await.unwrap());
    assert!(!store.erase_variables(APP, vec![name("a/1")]).await.unwrap());
}

async fn erasure_takes_all_of_one_user_and_nothing_of_another(store: &Arc<dyn Store>) {
    // The name `a/b` looks like the key of a record of user `a`, and must not be taken for one.
    let users = ["a", "a/b"];
    let broadcast = accept_with_variables(store, &users).await;
    let ownership = |user, until| Ownership {
        user: name(user),
        key: SubscriptionKey(7),
        since: Time(1),
        until: Time(until),
    };
    for user in users {
        write(store, record(user, json!({"n": 1}), 1), None)
            .await
            .unwrap();
        store
            .note_former_devices(APP, vec![ownership(user, 5)])
            .await
            .unwrap();
        store
            .note_former_devices(APP, vec![ownership(user, 9)])
            .await
            .unwrap();
    }

    assert_eq!(
        store.erase_user(APP, &name("a")).await.unwrap(),
        Erased {
            had_record: true,
            had_history: true
        }
    );
    assert_eq!(
        store.erase_user(APP, &name("a")).await.unwrap(),
        Erased::default()
    );
    assert_eq!(store.users_after(APP, "", 9).await.unwrap().len(), 1);
    assert_eq!(
        Vec::from_iter(store.all_variables(broadcast.id).await.unwrap().into_keys()),
        [name("a/b")]
    );
    assert_eq!(
        store.former_devices(APP, &name("a/b"), 9).await.unwrap(),
        [ownership("a/b", 9)]
    );
    assert!(
        store
            .former_devices(APP, &name("a"), 9)
            .await
            .unwrap()
            .is_empty()
    );
    assert!(
        store
            .broadcasts_naming(APP, vec![Person::user(&name("a"))], None, 9)
            .await
            .unwrap()
            .is_empty()
    );
}
