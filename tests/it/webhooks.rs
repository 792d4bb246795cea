//! What webhooks are told, against the sandbox's receiver.

use std::collections::BTreeSet;

use ::mongodb::bson::doc;
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::support::*;

on_every_store!(
    each_event_arrives_once_and_a_hanging_receiver_holds_up_no_send,
    every_deactivation_outlasts_a_dead_receiver_and_a_kill,
    a_receiver_that_takes_only_small_calls_gets_those_and_old_events_are_given_up,
    a_test_does_not_disturb_a_repeated_call_that_is_under_way,
);

async fn node_with_webhook(world: &World, more: Settings<'_>) -> Node {
    let [url, secret] =
        ["url", "secret"].map(|name| world.sandbox.about["webhook"][name].as_str().unwrap());
    let url = format!("{url}?token=hidden");
    let own = [
        ("WEBHOOKS__BACKEND__URL", &*url),
        ("WEBHOOKS__BACKEND__SECRET", secret),
        ("RETRY__INITIAL", "100ms"),
    ];
    world.node(&[&own, more].concat()).await
}

async fn set_faults(world: &World, faults: Value) {
    world
        .sandbox
        .http
        .call("PUT", "/webhook/faults", faults)
        .await
        .ok();
}

async fn calls(world: &World) -> Vec<Value> {
    serde_json::from_value(world.sandbox.http.get("/webhook").await.ok()).unwrap()
}

/// Waits until the receiver has taken `count` items of the type.
async fn items(world: &World, event: &str, count: usize) -> Vec<Value> {
    let read = async || {
        let taken = calls(world)
            .await
            .into_iter()
            .filter(|call| call["status"] == 204);
        let bodies = taken
            .map(|call| serde_json::from_str::<Value>(call["body"].as_str().unwrap()).unwrap());
        let found = bodies
            .filter(|body| body["type"] == event)
            .flat_map(|body| body["data"]["items"].as_array().unwrap().clone());
        Some(Vec::from_iter(found)).filter(|found| found.len() >= count)
    };
    eventually(event, read).await
}

async fn status_when(node: &Node, holds: impl Fn(&Value) -> bool) -> Value {
    eventually("the webhook's status", async || {
        Some(node.get("/v1/webhooks").await.ok()["items"][0].take()).filter(&holds)
    })
    .await
}

#[tokio::test]
async fn a_receiver_that_answers_410_gets_no_more_calls_until_a_test_succeeds() {
    let world = World::on_sqlite().await;
    let node = node_with_webhook(&world, &[]).await;
    set_faults(&world, json!({"status": 410})).await;
    node.send(to_all()).await;
    status_when(&node, |status| status["disabled"] == true).await;
    set_faults(&world, json!({})).await;
    node.send(to_all()).await;
    // Without the 410, the call would be repeated after a tenth of a second.
    sleep_ms(1500).await;
    assert_eq!(calls(&world).await.len(), 1);

    node.post("/v1/webhooks/backend/test", Value::Null)
        .await
        .ok();
    items(&world, "broadcast.ended", 2).await;
}

async fn each_event_arrives_once_and_a_hanging_receiver_holds_up_no_send(world: World) {
    let settings = [
        ("BREAKER__WINDOW", "4"),
        ("BREAKER__OPEN_FOR", "50ms"),
        ("BREAKER__PROBES", "1"),
        ("RETRY__MAX", "100ms"),
        ("RETRY__ATTEMPTS", "999"),
        ("SEND__TIMEOUT", "80s"),
        ("APPS__SHOP__API_KEY", "shop"),
    ];
    let node = node_with_webhook(&world, &settings).await;
    let dead = ["gone", "malformed"];
    let mut subscriptions = Vec::new();
    for token in dead {
        subscriptions.push(node.register(device(token, "ana")).await);
    }
    set_faults(&world, json!({"hang": true})).await;
    let first = node.send(merged(to_all(), json!({"name": "First"}))).await;
    let ended = json!({"id": first["id"], "name": "First", "kind": "campaign", "state": "finished", "stats": first["stats"]});
    assert_eq!(items(&world, "broadcast.ended", 1).await, [ended]);
    let deactivated = items(&world, "subscription.deactivated", 2).await;
    for id in &subscriptions {
        assert!(
            deactivated.contains(&node.subscription(id).await),
            "{deactivated:?}"
        );
    }

    node.populate(&world.sandbox, &[("fcm", "good", 10)]).await;
    world
        .sandbox
        .faults("fcm", json!({"answer": {"status": 503}}))
        .await;
    let second = node.start(to_all()).await;
    world.sandbox.reaches("fcm", "calls", 2 + 10 + 3).await;
    world.sandbox.faults("fcm", json!({})).await;
    assert_eq!(node.ended(&second).await["stats"]["success"], 10);
    for held in [true, false] {
        node.change_destination("fcm", json!({"held": held})).await;
    }
    node.with_key("shop").send(to_all()).await;
    set_faults(&world, json!({})).await;
    let changes = items(&world, "destination.changed", 4).await;
    let changes = Value::from_iter(changes.iter().map(|one| json!([one["state"], one["held"]])));
    assert_eq!(
        changes,
        json!([
            ["open", false],
            ["closed", false],
            ["open", true],
            ["closed", false]
        ])
    );
    items(&world, "broadcast.ended", 2).await;
    status_when(&node, |status| status["backlog"] == 0).await;
    assert_eq!(items(&world, "broadcast.ended", 2).await.len(), 2);
    node.with_key("shop")
        .post("/v1/webhooks/backend/test", Value::Null)
        .await
        .refused(404, "not_found");
}

async fn every_deactivation_outlasts_a_dead_receiver_and_a_kill(world: World) {
    const DEAD: usize = 2500;
    let settings = [
        ("WEBHOOKS__BACKEND__EVENTS", "subscription.deactivated"),
        ("RETRY__INITIAL", "1h"),
        ("RETRY__MAX", "1h"),
        ("SEND__CONCURRENCY", "50"),
        ("SEND__TIMEOUT", "5s"),
    ];
    let node = node_with_webhook(&world, &settings).await;
    set_faults(&world, json!({"status": 307})).await;
    let [_, _, changed] = [
        node.register(device("gone-erased", "ana")).await,
        node.register(device("gone-back", ())).await,
        node.register(device("gone-changed", ())).await,
    ];
    node.send(to_all()).await;
    node.call(
        "PATCH",
        &format!("/v1/subscriptions/{changed}"),
        json!({"topics": ["$kept"]}),
    )
    .await
    .ok();
    status_when(&node, |status| status["last_error"].is_string()).await;
    node.call("DELETE", "/v1/users/ana", Value::Null).await.ok();
    node.register(device("gone-back", ())).await;

    node.populate(&world.sandbox, &[("fcm", "gone", DEAD)])
        .await;
    world.sandbox.faults("fcm", json!({"latency_ms": 20})).await;
    let id = node.start(to_topic("gone")).await;
    world.sandbox.reaches("fcm", "calls", 1000).await;
    drop(node);
    let node = node_with_webhook(&world, &settings).await;
    node.ended(&id).await;
    let status = status_when(&node, |status| status["backlog"] == DEAD + 3).await;
    assert!(
        status["last_error"]
            .as_str()
            .unwrap()
            .contains("redirects are not followed"),
        "{status}"
    );
    assert!(!(status.to_string() + &node.program.output()).contains("hidden"));
    assert!(
        !status["url"].as_str().unwrap().contains("/webhook"),
        "{status}"
    );
    assert_eq!(
        node.metric("fanfare_webhook_backlog", &["backend"]).await,
        (DEAD + 3) as f64
    );
    let (code, printed, _) = run(&node, &["webhooks", "test", "backend"]);
    assert!(code == 1 && printed.contains("307"), "{printed}");

    set_faults(&world, json!({})).await;
    assert_eq!(run(&node, &["webhooks", "test", "backend"]).0, 0);
    status_when(&node, |status| {
        status["backlog"] == 0 && status["last_error"].is_null()
    })
    .await;
    let arrived = items(&world, "subscription.deactivated", 0).await;
    let tokens = BTreeSet::from_iter(arrived.iter().map(|one| one["token"].as_str().unwrap()));
    assert_eq!(
        (arrived.len(), tokens.len(), tokens.contains("gone-changed")),
        (DEAD + 1, DEAD + 1, true)
    );
    let calls = calls(&world).await;
    assert!(
        calls
            .iter()
            .any(|call| call["status"] == 204 && call["id"] == calls[0]["id"]),
        "a repeat keeps its id"
    );
    assert!(calls.len() <= 20, "{} calls", calls.len());
    assert!(
        calls
            .iter()
            .all(|call| call["body"].as_str().unwrap().len() <= 100_000)
    );
}

async fn a_receiver_that_takes_only_small_calls_gets_those_and_old_events_are_given_up(
    world: World,
) {
    world.node(&[]).await.stop().await;
    let queue = "default/backend/broadcast.ended";
    let at = now_ms() - 73 * 3_600_000;
    let old = doc! {"_id": format!("{queue}/{at:016x}/old"), "queue": queue, "at": at, "source": "old", "item": "{}"};
    let sql = format!("INSERT INTO notices VALUES ('{queue}', {at}, 'old', '{{}}')");
    world
        .write_to_store(&sql, vec![doc! {"insert": "notices", "documents": [old]}])
        .await;
    set_faults(&world, json!({"status": 500})).await;
    let node = node_with_webhook(&world, &[]).await;
    status_when(&node, |status| status["backlog"] == 0).await;
    assert_eq!(node.metric("fanfare_webhook_dropped_total", &[]).await, 1.0);

    set_faults(&world, json!({"max_bytes": 20_000})).await;
    node.populate(&world.sandbox, &[("fcm", "gone", 300)]).await;
    node.send(to_all()).await;
    assert_eq!(
        items(&world, "subscription.deactivated", 300).await.len(),
        300
    );
}

async fn a_test_does_not_disturb_a_repeated_call_that_is_under_way(world: World) {
    // Unlike the sandbox's receiver, this one answers each call when it is told to.
    let (arrived, mut arrivals) = mpsc::unbounded_channel();
    let receive = async move |_body: String| {
        let (answer, status) = oneshot::channel::<StatusCode>();
        arrived.send(answer).unwrap();
        status.await.unwrap()
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
    let mut next_call = async || eventually("a call", async || arrivals.try_recv().ok()).await;
    let node = node_with_webhook(
        &world,
        &[("WEBHOOKS__BACKEND__URL", &url), ("SEND__TIMEOUT", "80s")],
    )
    .await;

    node.send(to_all()).await;
    next_call()
        .await
        .send(StatusCode::INTERNAL_SERVER_ERROR)
        .unwrap();
    let repeat = next_call().await;
    let answer_the_test = async { next_call().await.send(StatusCode::OK).unwrap() };
    let (tested, ()) = tokio::join!(
        node.post("/v1/webhooks/backend/test", Value::Null),
        answer_the_test
    );
    assert_eq!(tested.ok()["ok"], true);
    repeat.send(StatusCode::OK).unwrap();
    // The success is recorded only after the backlog has been emptied.
    let status = status_when(&node, |status| {
        status["backlog"] == 0 && status["last_success_at"].is_string()
    })
    .await;
    assert!(status["last_error"].is_null(), "{status}");
}
