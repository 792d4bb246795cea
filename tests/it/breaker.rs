//! What opens a breaker, and what its probes decide.

use serde_json::json;

use crate::outages::QUICK;
use crate::support::*;

#[tokio::test]
async fn retries_of_hanging_tokens_do_not_open_the_breaker() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[
            ("SEND__TIMEOUT", "2s"),
            ("RETRY__ATTEMPTS", "2"),
            ("RETRY__INITIAL", "2s"),
            ("BREAKER__OPEN_FOR", "1h"),
        ])
        .await;
    node.populate(
        &world.sandbox,
        &[("fcm", "good", 1), ("fcm", "hanging", 300)],
    )
    .await;
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"success": 1, "attempts": 601}),
    );
    assert_eq!(node.destination("fcm").await["state"], "closed");
}

#[tokio::test]
async fn a_provider_that_hangs_opens_the_breaker() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[QUICK, &[("SEND__TIMEOUT", "1s")]].concat())
        .await;
    node.populate(&world.sandbox, &[("fcm", "good", 150)]).await;
    node.send(to_all()).await;
    world.sandbox.faults("fcm", json!({"hang": true})).await;
    let id = node.start(to_all()).await;
    node.breaker_becomes("fcm", "open").await;
    world.sandbox.faults("fcm", json!({})).await;
    assert_eq!(node.ended(&id).await["stats"]["success"], 150);
}

#[tokio::test]
async fn tokens_that_always_hang_do_not_keep_the_breaker_open() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[QUICK, &[("SEND__TIMEOUT", "1s"), ("RETRY__ATTEMPTS", "2")]].concat())
        .await;
    node.populate(
        &world.sandbox,
        &[("fcm", "hanging", 600), ("fcm", "good", 600)],
    )
    .await;
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"success": 600, "failures": {"timeout": 600}}),
    );
}

#[tokio::test]
async fn a_small_send_gets_its_turn_as_the_only_probe() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[QUICK, &[("SEND__TIMEOUT", "1s"), ("BREAKER__PROBES", "1")]].concat())
        .await;
    node.populate(&world.sandbox, &[("fcm", "hanging", 2000)])
        .await;
    node.start(to_all()).await;
    node.breaker_becomes("fcm", "open").await;
    let small = node
        .send(hello(
            json!({"recipients": [world.sandbox.address("fcm", "urgent")]}),
        ))
        .await;
    assert_eq!(small["stats"]["success"], 1);
}

#[tokio::test]
async fn a_batch_that_is_always_probing_is_given_up() {
    let world = World::on_sqlite().await;
    let hasty = &[
        ("SEND__TIMEOUT", "1s"),
        ("BREAKER__OPEN_FOR", "1ms"),
        ("RETRY__GIVE_UP_AFTER", "3s"),
    ];
    let node = world.node(&[QUICK, hasty].concat()).await;
    node.populate(&world.sandbox, &[("fcm", "hanging", 1000)])
        .await;
    assert_eq!(node.send(to_all()).await["stats"]["failed"], 1000);
    assert!(world.sandbox.count("fcm", "calls").await < 600);
}

#[tokio::test]
async fn probes_whose_access_token_is_always_refused_open_it_again() {
    let world = World::on_sqlite().await;
    // Calls that are still on their way when the breaker opens get the second fault too, so they
    // are kept few.
    let node = world
        .node(&[QUICK, &[("SEND__CONCURRENCY", "20")]].concat())
        .await;
    node.populate(&world.sandbox, &[("fcm", "good", 3000)])
        .await;
    world
        .sandbox
        .faults("fcm", json!({"answer": {"status": 500}}))
        .await;
    let id = node.start(to_all()).await;
    node.breaker_becomes("fcm", "open").await;
    world
        .sandbox
        .faults("fcm", json!({"answer": {"status": 401}}))
        .await;
    node.waits_for(&id, "credentials").await;
    node.breaker_becomes("fcm", "open").await;
    let refused = world
        .sandbox
        .calls()
        .await
        .iter()
        .filter(|call| call.status == 401)
        .count();
    assert!(refused < 100, "{refused} calls with a refused token");
}

#[tokio::test]
async fn another_projects_credentials_hold_the_rest_back_unless_one_message_was_accepted() {
    let world = World::on_sqlite().await;
    let settings = &[("SEND__CONCURRENCY", "20"), ("BREAKER__OPEN_FOR", "1h")];
    let node = world.node(settings).await;
    node.populate(
        &world.sandbox,
        &[("fcm", "foreign", 900), ("fcm", "good", 1)],
    )
    .await;
    let id = node.start(to_topic("foreign")).await;
    node.breaker_becomes("fcm", "open").await;
    node.steer(&id, "cancel").await.ok();
    assert!(node.ended(&id).await["stats"]["cancelled"].as_u64() > Some(300));

    node.stop().await;
    let node = world.node(settings).await;
    node.send(to_topic("good")).await;
    assert_eq!(
        node.send(to_topic("foreign")).await["stats"]["failures"],
        json!({"credentials": 900})
    );
}

#[tokio::test]
async fn a_topic_that_a_message_chose_costs_that_broadcast_alone() {
    let world = World::on_sqlite().await;
    let node = world.node(&[("BREAKER__OPEN_FOR", "1h")]).await;
    node.populate(&world.sandbox, &[("apns", "good", 500)])
        .await;
    let typo = merged(
        to_all(),
        json!({"apns": {"headers": {"apns-topic": "com.example.typo"}}}),
    );
    assert_eq!(
        node.send(typo).await["stats"]["failures"],
        json!({"message_rejected": 500})
    );
    assert_eq!(node.send(to_all()).await["stats"]["success"], 500);
}
