//! One kind of work must not hold up another. Each test looks at what came first, or at what was
//! counted meanwhile.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    a_due_retry_goes_before_the_untried,
    a_cancel_stops_the_listing,
    paused_broadcasts_cost_no_store_calls
);

async fn start_many(node: &Node, count: usize, broadcast: Value) -> Vec<String> {
    stream::iter(0..count)
        .map(|_| node.start(broadcast.clone()))
        .buffered(32)
        .collect()
        .await
}

async fn register_ada(node: &Node, world: &World) -> Value {
    node.register(merged(
        world.sandbox.address("fcm", "ada"),
        json!({"user": "ada"}),
    ))
    .await;
    hello(json!({"users": ["ada"]}))
}

async fn store_calls(node: &Node) -> f64 {
    node.metric("fanfare_store_duration_seconds_count", &[])
        .await
}

#[tokio::test]
async fn paced_broadcasts_do_not_hold_up_unpaced_ones() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    node.populate(
        &world.sandbox,
        &[("fcm", "paced", 200), ("fcm", "urgent", 101)],
    )
    .await;
    start_many(&node, 100, merged(to_topic("paced"), json!({"rate": 1}))).await;
    world.sandbox.reaches("fcm", "calls", 200).await;
    let mut fewest = usize::MAX;
    for _ in 0..5 {
        world.sandbox.forget().await;
        assert_eq!(node.send(to_topic("urgent")).await["stats"]["success"], 101);
        let calls = world.sandbox.calls().await;
        let last_urgent = calls
            .iter()
            .rposition(|call| call.name.starts_with("urgent"))
            .unwrap();
        fewest = fewest.min(last_urgent + 1 - 101);
    }
    // If it had to take turns with the paced ones, each of them would make a call first. A busy
    // machine may delay one send, but not all five.
    assert!(fewest < 100, "{fewest} paced calls went first");
}

#[tokio::test]
async fn a_one_user_send_does_not_wait_for_long_walks() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 5000)])
        .await;
    let to_ada = register_ada(&node, &world).await;
    let nobody = json!({"topics": ["good"], "except_topics": ["fcm"]});
    start_many(&node, 200, hello(nobody)).await;
    assert_eq!(node.send(to_ada).await["stats"]["success"], 1);
    let walks = node.list("/v1/broadcasts?limit=100").await;
    let unfinished = walks
        .iter()
        .filter(|walk| walk["finished_at"].is_null())
        .count();
    assert!(unfinished > 50, "it waited for all but {unfinished}");
}

#[tokio::test]
async fn an_immediate_send_does_not_wait_behind_reminders() {
    let world = World::on_sqlite().await;
    let node = world.node(&[("FCM__RATE", "5")]).await;
    let to_ada = register_ada(&node, &world).await;
    node.change_destination("fcm", json!({"held": true})).await;
    let reminder = hello(json!({"recipients": [world.sandbox.address("fcm", "reminded")]}));
    start_many(
        &node,
        1000,
        merged(reminder, json!({"send_at": rfc3339(now_ms() + 2000)})),
    )
    .await;
    node.change_destination("fcm", json!({"held": false})).await;
    world.sandbox.reaches("fcm", "calls", 10).await;

    let before = world.sandbox.calls().await.len();
    assert_eq!(node.send(to_ada).await["stats"]["success"], 1);
    let place = world
        .sandbox
        .calls()
        .await
        .iter()
        .position(|call| call.name == "ada")
        .unwrap();
    // A lane that served them in order would first call at least the reminders that it has already
    // taken on.
    assert!(
        place - before < 10,
        "{} reminders went first",
        place - before
    );
}

async fn a_due_retry_goes_before_the_untried(world: World) {
    let node = world
        .node(&[("FCM__RATE", "200"), ("RETRY__INITIAL", "1s")])
        .await;
    node.populate(&world.sandbox, &[("fcm", "good", 3000)])
        .await;
    // One failing recipient is early in its batch. The other is so late that the batch is given
    // back before its retry is due.
    let failing = ["good-fcm-5", "good-fcm-995"];
    world
        .sandbox
        .scripts(Value::from_iter(
            failing.map(|name| (name, json!([{"status": 503}]))),
        ))
        .await;
    node.start(to_all()).await;
    let gaps = async || {
        sleep_ms(300).await;
        let calls = world.sandbox.calls().await;
        let gap = |name: &&str| {
            let mut own = calls.iter().filter(|call| call.name == *name);
            own.next()
                .zip(own.next())
                .map(|(first, second)| second.at - first.at)
        };
        failing.iter().map(gap).collect::<Option<Vec<_>>>()
    };
    let gaps = eventually("the retries", gaps).await;
    assert!(gaps.iter().all(|gap| (700..3000).contains(gap)), "{gaps:?}");
}

async fn a_cancel_stops_the_listing(world: World) {
    let node = world.node(&[]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 12_000)])
        .await;
    node.change_destination("fcm", json!({"held": true})).await;
    let mut totals = HashSet::new();
    for _ in 0..3 {
        let id = node.start(to_all()).await;
        node.steer(&id, "cancel").await.ok();
        totals.insert(node.ended(&id).await["stats"]["total"].as_u64().unwrap());
    }
    assert!(totals.iter().any(|total| *total < 12_000), "{totals:?}");
}

async fn paused_broadcasts_cost_no_store_calls(world: World) {
    let node = world.node(&[("LEASE", "2s")]).await;
    let to_ada = register_ada(&node, &world).await;
    let calls_in_two_leases = async || {
        let before = store_calls(&node).await;
        sleep_ms(4000).await;
        store_calls(&node).await - before
    };
    let with_none = calls_in_two_leases().await;

    node.change_destination("fcm", json!({"held": true})).await;
    let ids = start_many(&node, 200, to_ada).await;
    stream::iter(&ids)
        .for_each_concurrent(32, async |id| drop(node.steer(id, "pause").await.ok()))
        .await;
    node.change_destination("fcm", json!({"held": false})).await;
    calls_in_two_leases().await;
    let with_paused = calls_in_two_leases().await;
    assert!(
        with_paused <= 1.5 * with_none,
        "{with_paused} store calls, against {with_none}"
    );

    node.steer(&ids[7], "resume").await.ok();
    assert_eq!(node.ended(&ids[7]).await["stats"]["success"], 1);
    world.sandbox.assert_each_got_one(1).await;
}
