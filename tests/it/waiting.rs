//! What an operator can mend makes recipients wait, and they are told why.

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    all_that_waited_for_refused_credentials_arrives_once_they_are_mended,
    a_held_destination_waits_for_a_node_that_is_configured_for_it,
    a_users_list_has_the_true_cause_of_a_wait,
);

const QUICK: Settings = &[
    ("RETRY__INITIAL", "100ms"),
    ("RETRY__ATTEMPTS", "2"),
    ("BREAKER__OPEN_FOR", "200ms"),
];

async fn refuse_the_key(world: &World) {
    let refusal = json!({"status": 400, "body": {"error": "invalid_grant", "error_description": "Invalid JWT Signature."}});
    world
        .sandbox
        .faults("oauth", json!({"answer": refusal}))
        .await;
}

async fn all_that_waited_for_refused_credentials_arrives_once_they_are_mended(world: World) {
    refuse_the_key(&world).await;
    let node = world.node(QUICK).await;
    let mut ids = Vec::new();
    for number in 0..30 {
        let user = format!("user-{number}");
        node.register(device(&user, &*user)).await;
        let variables = json!({"template": true, "variables": {&user: {"number": number}}});
        ids.push(
            node.start(merged(
                titled("Order {{ number }}", json!({"users": [user]})),
                variables,
            ))
            .await,
        );
    }
    for id in &ids {
        node.waits_for(id, "credentials").await;
    }
    // That is more refusals than a recipient has attempts.
    world.sandbox.reaches("oauth", "calls", 4).await;
    assert_eq!(
        node.metric("fanfare_credentials_refused", &["fcm"]).await,
        1.0
    );
    assert!(node.program.output().contains("Invalid JWT Signature"));
    assert_eq!(run(&node, &["doctor"]).0, 1);
    let (code, output, errors) = run(&node, &["send", "--user", "user-0", "--title", "Now"]);
    assert_eq!(code, 4, "{output}{errors}");
    assert!((output + &errors).contains("credentials"));

    world.sandbox.faults("oauth", json!({})).await;
    for id in &ids {
        assert_eq!(node.ended(id).await["stats"]["success"], 1);
    }
    assert_eq!(world.sandbox.titles("user-7").await, ["Order 7"]);
    assert_eq!(
        node.metric("fanfare_credentials_refused", &["fcm"]).await,
        0.0
    );
}

#[tokio::test]
async fn recipients_are_given_up_if_the_credentials_are_never_mended() {
    let world = World::on_sqlite().await;
    refuse_the_key(&world).await;
    let node = world
        .node(&[QUICK, &[("RETRY__GIVE_UP_AFTER", "2s")]].concat())
        .await;
    node.register(device("phone", ())).await;
    assert_eq!(
        node.send(to_all()).await["stats"]["failures"],
        json!({"credentials": 1})
    );
}

async fn a_held_destination_waits_for_a_node_that_is_configured_for_it(world: World) {
    let node = world.node(&[]).await;
    node.register(device("phone", ())).await;
    node.hold_fcm(true).await;
    let before = node.start_and_list(to_all()).await;
    node.stop().await;

    let node = world.node(&[("FCM__CREDENTIALS", "")]).await;
    let meanwhile = node.start(to_all()).await;
    for id in [&before, &meanwhile] {
        node.waits_for(id, "held").await;
    }
    // Without the hold, they would be given up after one lease of three seconds.
    sleep_ms(5000).await;
    node.stop().await;

    let node = world.node(&[]).await;
    node.hold_fcm(false).await;
    for id in [&before, &meanwhile] {
        assert_eq!(node.ended(id).await["stats"]["success"], 1);
    }
}

async fn a_users_list_has_the_true_cause_of_a_wait(world: World) {
    let node = world.node(&[]).await;
    node.register(device("phone", "ana")).await;
    node.hold_fcm(true).await;
    let id = node.start_and_list(hello(json!({"users": ["ana"]}))).await;
    let cause = async || -> Value {
        node.get("/v1/users/ana/deliveries").await.ok()["items"][0]["waiting"].take()
    };
    assert_eq!(cause().await, "held");
    node.steer(&id, "pause").await.ok();
    node.hold_fcm(false).await;
    assert_eq!(cause().await, "paused");

    let in_six_hours = &rfc3339(now_ms() + 6 * 3_600_000)[11..16];
    let later = node
        .start_and_list(merged(to_all(), json!({"local_time": in_six_hours})))
        .await;
    assert_eq!(node.broadcast(&later).await["state"], "scheduled");
}
