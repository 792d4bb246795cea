//! Registering, changing, listing and erasing subscriptions.

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    registering_again_replaces_what_is_given,
    patching_changes_and_clears,
    a_rotated_token_hands_its_profile_on,
    logging_out_clears_only_that_users_device,
    lists_are_filtered_and_paged,
    racing_changes_are_all_kept,
    a_device_that_registers_while_its_gone_is_on_the_way_stays_active,
    a_retry_never_reaches_the_devices_next_user,
    erasure_leaves_no_trace_of_the_user,
);

fn token(name: &str, profile: Value) -> Value {
    merged(json!({"channel": "fcm", "token": name}), profile)
}

async fn registering_again_replaces_what_is_given(world: World) {
    let node = world.node(&[]).await;
    let register = async |profile| node.post("/v1/subscriptions", token("gone", profile)).await;
    let first =
        register(json!({"user": 42, "topics": ["a"], "locale": "ko-KR", "timezone": "Asia/Seoul"}))
            .await;
    assert_eq!(first.status, 201);
    node.send(to_all()).await;
    assert_eq!(
        node.subscription(&id_of(&first.body)).await["status"],
        "gone"
    );

    let again = register(json!({"user": null, "locale": "en"})).await;
    assert_eq!(again.status, 200);
    assert_has(
        &again.body,
        json!({"id": first.body["id"], "status": "active", "user": "42", "topics": ["a"]}),
    );
    assert_has(
        &again.body,
        json!({"locale": "en", "timezone": "Asia/Seoul"}),
    );
    assert_has(
        &register(json!({"user": "43"})).await.body,
        json!({"user": "43", "topics": []}),
    );
    assert_eq!(
        node.register(json!({"channel": "fcm", "fid": "gone"}))
            .await,
        id_of(&first.body)
    );

    let browser = merged(
        world.sandbox.address("push", "b"),
        json!({"expirationTime": null}),
    );
    assert_has(
        &node.post("/v1/subscriptions", browser).await.ok(),
        json!({"channel": "webpush", "keys": null}),
    );
}

async fn patching_changes_and_clears(world: World) {
    let node = world.node(&[]).await;
    let path = format!(
        "/v1/subscriptions/{}",
        node.register(token("t", json!({"user": "u", "topics": ["a", "b"]})))
            .await
    );
    let patch = async |change| node.call("PATCH", &path, change).await;
    assert_has(
        &patch(json!({"add_topics": ["c"], "remove_topics": ["a"]}))
            .await
            .ok(),
        json!({"topics": ["b", "c"]}),
    );
    assert_has(
        &patch(json!({"user": null, "locale": "fr"})).await.ok(),
        json!({"user": null, "locale": "fr"}),
    );
    patch(json!({"timezone": "Mars/Olympus"}))
        .await
        .refused(422, "unknown_timezone");
    assert_eq!(
        node.list("/v1/subscriptions?topic=a").await.len()
            + node.list("/v1/subscriptions?user=u").await.len(),
        0
    );
    assert_eq!(node.call("DELETE", &path, Value::Null).await.status, 204);
    node.get(&path).await.refused(404, "not_found");
    assert_eq!(node.send(to_topic("b")).await["stats"]["total"], 0);
}

async fn a_rotated_token_hands_its_profile_on(world: World) {
    let node = world.node(&[]).await;
    node.register(token("old", json!({"user": "u", "topics": ["a"]})))
        .await;
    node.register(token(
        "new",
        json!({"previous": {"channel": "fcm", "token": "old"}}),
    ))
    .await;
    node.register(token("new", json!({"previous": "new"})))
        .await;
    let all = node.list("/v1/subscriptions?limit=10").await;
    assert_eq!(all.len(), 1);
    assert_has(
        &all[0],
        json!({"token": "new", "user": "u", "topics": ["a"]}),
    );
}

async fn logging_out_clears_only_that_users_device(world: World) {
    let node = world.node(&[]).await;
    let id = node
        .register(token("t", json!({"user": "second", "topics": ["a"]})))
        .await;
    let log_out = async |user| {
        node.post(
            "/v1/subscriptions/logout",
            token("t", json!({"user": user})),
        )
        .await
        .ok()
    };
    assert_eq!(log_out("first").await["logged_out"], false);
    assert_has(
        &node.subscription(&id).await,
        json!({"user": "second", "topics": ["a"]}),
    );
    assert_eq!(log_out("second").await["logged_out"], true);
    assert_has(
        &node.subscription(&id).await,
        json!({"user": null, "topics": [], "status": "active"}),
    );
}

async fn lists_are_filtered_and_paged(world: World) {
    let node = world.node(&[]).await;
    node.populate(
        &world.sandbox,
        &[
            ("fcm", "good", 450),
            ("fcm", "gone", 7),
            ("push", "good", 5),
        ],
    )
    .await;
    node.send(to_topic("gone")).await;
    for (query, count) in [
        ("limit=231", 462),
        ("limit=2&status=gone", 7),
        ("status=active&topic=fcm", 450),
        ("limit=1&channel=webpush", 5),
        ("topic=good&channel=webpush&status=gone", 0),
    ] {
        assert_eq!(
            node.list(&format!("/v1/subscriptions?{query}")).await.len(),
            count,
            "{query}"
        );
    }
    assert!(node.get("/v1/subscriptions?limit=462").await.ok()["next_cursor"].is_null());
}

async fn racing_changes_are_all_kept(world: World) {
    let node = world.node(&[]).await;
    let replies = futures::future::join_all(
        (0..20).map(|_| node.post("/v1/subscriptions", token("t", json!({})))),
    )
    .await;
    assert_eq!(
        replies.iter().filter(|reply| reply.status == 201).count(),
        1
    );
    assert!(
        replies
            .iter()
            .all(|reply| reply.body["id"] == replies[0].body["id"])
    );
    let path = format!("/v1/subscriptions/{}", id_of(&replies[0].body));
    futures::future::join_all(
        (0..20).map(|topic| node.call("PATCH", &path, json!({"add_topics": [topic]}))),
    )
    .await;
    assert_eq!(
        node.get(&path).await.ok()["topics"]
            .as_array()
            .unwrap()
            .len(),
        20
    );
}

async fn a_device_that_registers_while_its_gone_is_on_the_way_stays_active(world: World) {
    let node = world.node(&[]).await;
    let id = node.register(token("gone", json!({}))).await;
    world.sandbox.faults("fcm", json!({"hang": true})).await;
    let broadcast = node.start(to_all()).await;
    world.sandbox.reaches("fcm", "unanswered", 1).await;
    node.register(token("gone", json!({}))).await;
    world.sandbox.faults("fcm", json!({})).await;
    assert_eq!(node.ended(&broadcast).await["stats"]["gone_410"], 1);
    assert_eq!(node.subscription(&id).await["status"], "active");
}

async fn a_retry_never_reaches_the_devices_next_user(world: World) {
    let node = world.node(&[("RETRY__INITIAL", "50ms")]).await;
    node.register(token("shared", json!({"user": "first"})))
        .await;
    world
        .sandbox
        .faults("fcm", json!({"hang": true, "answer": {"status": 503}}))
        .await;
    let broadcast = node.start(hello(json!({"users": ["first"]}))).await;
    world.sandbox.reaches("fcm", "unanswered", 1).await;
    node.register(token("shared", json!({"user": "second"})))
        .await;
    world.sandbox.faults("fcm", json!({})).await;
    assert_has(
        &node.ended(&broadcast).await["stats"],
        json!({"cancelled": 1, "attempts": 1}),
    );
    assert_eq!(world.sandbox.count("fcm", "calls").await, 1);
}

async fn erasure_leaves_no_trace_of_the_user(world: World) {
    let node = world.node(&[]).await;
    let user = "erased/user@example.com";
    node.register(token("bystander", json!({"user": "other"})))
        .await;
    node.register(token("erased-phone", json!({"user": user})))
        .await;
    node.register(merged(
        world.sandbox.address("push", "erased-browser"),
        json!({"user": user}),
    ))
    .await;
    world
        .sandbox
        .scripts(json!({"erased-phone": [{"status": 400, "body": "bad token erased-phone"}]}))
        .await;
    let ended = node.send(hello(json!({"users": [user]}))).await;

    let erase = async || {
        node.call("DELETE", "/v1/users/erased%2Fuser@example.com", Value::Null)
            .await
            .ok()
    };
    assert_eq!(
        [erase().await, erase().await],
        [
            json!({"deleted": 2, "had_history": true}),
            json!({"deleted": 0})
        ]
    );
    let deliveries = node.deliveries(&ended).await;
    assert_eq!(
        (
            deliveries.len(),
            node.list("/v1/subscriptions?limit=10").await.len()
        ),
        (2, 1)
    );
    let left = json!([
        deliveries,
        node.get("/v1/broadcasts").await.ok(),
        node.get("/v1/subscriptions/export").await.ok()
    ]);
    assert!(!left.to_string().contains("erased"), "{left}");
}
