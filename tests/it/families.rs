//! A broadcast, its retries and its corrections are one family, and the newest text is the last
//! that a device gets.

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    a_correction_is_not_stopped_by_the_cap_that_its_original_used_up,
    a_retry_never_brings_a_withdrawn_text_back,
    a_second_correction_cancels_the_first_on_any_node,
    whoever_has_the_wrong_text_gets_the_correction_at_once,
    a_retry_keeps_the_variables_and_recipients_of_those_who_failed,
    an_expired_broadcast_is_retried_only_with_a_new_expiry,
);

fn correction(title: &str, original: &Value) -> Value {
    merged(
        titled(title, json!({"all": true})),
        json!({"replaces": original["id"]}),
    )
}

async fn retry(node: &Node, broadcast: &Value, body: Value) -> Reply {
    node.post(
        &format!("/v1/broadcasts/{}/retry?wait=60", id_of(broadcast)),
        body,
    )
    .await
}

async fn refuse_once(world: &World, name: &str) {
    world
        .sandbox
        .scripts(json!({name: [{"status": 400, "body": "no"}]}))
        .await;
}

async fn a_correction_is_not_stopped_by_the_cap_that_its_original_used_up(world: World) {
    let node = world.node(&[]).await;
    node.put_category("offers", json!({"cap": {"limit": 1, "per": "1h"}}))
        .await;
    node.register(device("phone", "ana")).await;
    let as_offer = |broadcast| merged(broadcast, json!({"category": "offers"}));
    let original = node
        .send(as_offer(titled("90% off", json!({"all": true}))))
        .await;
    let corrected = node.send(as_offer(correction("9% off", &original))).await;
    node.send(as_offer(to_all())).await;
    assert_eq!(world.sandbox.titles("phone").await, ["90% off", "9% off"]);
    assert_eq!(
        node.broadcast(&id_of(&original)).await["replaced_by"],
        corrected["id"]
    );
}

async fn a_retry_never_brings_a_withdrawn_text_back(world: World) {
    let node = world.node(&[]).await;
    node.register(device("phone", "ana")).await;
    refuse_once(&world, "phone").await;
    let original = node.send(titled("90% off", json!({"all": true}))).await;
    node.hold_fcm(true).await;
    let waiting = id_of(&node.steer(&id_of(&original), "retry").await.ok());
    let corrected = node.start(correction("9% off", &original)).await;
    assert_eq!(node.ended(&waiting).await["state"], "cancelled");
    node.hold_fcm(false).await;
    node.ended(&corrected).await;

    for withdrawn in [&original, &json!({"id": waiting})] {
        retry(&node, withdrawn, Value::Null)
            .await
            .refused(409, "broadcast_replaced");
    }
    assert_eq!(world.sandbox.titles("phone").await, ["9% off"]);
    assert_has(
        &node.broadcast(&id_of(&original)).await,
        json!({"retries": [waiting], "replaced_by": corrected}),
    );
}

async fn a_second_correction_cancels_the_first_on_any_node(world: World) {
    let node = world.node(&[]).await;
    let second_node = if world.store.starts_with("sqlite") {
        None
    } else {
        Some(world.node(&[]).await)
    };
    node.populate(&world.sandbox, &[("fcm", "good", 6)]).await;
    let original = node.send(titled("first", json!({"all": true}))).await;
    let slow = node
        .start(merged(correction("second", &original), json!({"rate": 2})))
        .await;
    world.sandbox.reaches("fcm", "calls", 7).await;
    second_node
        .as_ref()
        .unwrap_or(&node)
        .send(correction("third", &original))
        .await;

    assert_eq!(node.ended(&slow).await["state"], "cancelled");
    for number in 0..6 {
        assert_eq!(
            world
                .sandbox
                .titles(&format!("good-fcm-{number}"))
                .await
                .last()
                .unwrap(),
            "third"
        );
    }
}

async fn whoever_has_the_wrong_text_gets_the_correction_at_once(world: World) {
    let node = world.node(&[]).await;
    node.register(device("early", "ana")).await;
    let original = node.send(titled("wrong", json!({"all": true}))).await;
    node.register(device("late", "bo")).await;
    let in_six_hours = &rfc3339(now_ms() + 6 * 3_600_000)[11..16];
    let corrected = node
        .start(merged(
            correction("right", &original),
            json!({"local_time": in_six_hours}),
        ))
        .await;
    eventually("the correction", async || {
        (node.broadcast(&corrected).await["stats"]["success"] == 1).then_some(())
    })
    .await;
    assert_eq!(world.sandbox.titles("early").await, ["wrong", "right"]);
    assert_eq!(node.broadcast(&corrected).await["stats"]["pending"], 1);
}

async fn a_retry_keeps_the_variables_and_recipients_of_those_who_failed(world: World) {
    let node = world.node(&[]).await;
    for user in ["ana", "bo"] {
        node.register(device(user, user)).await;
    }
    let personal = |user: &str| {
        let variables = json!({"template": true, "variables": {user: {"code": 4711}}});
        merged(
            titled("Code {{ code }}", json!({"users": [user]})),
            variables,
        )
    };
    refuse_once(&world, "ana").await;
    let failed = node.send(personal("ana")).await;
    retry(&node, &failed, Value::Null).await.ok();
    assert_eq!(world.sandbox.titles("ana").await, ["Code 4711"]);

    refuse_once(&world, "inline").await;
    let recipients = ["inline", "other"].map(|name| world.sandbox.address("fcm", name));
    let failed = node.send(hello(json!({"recipients": recipients}))).await;
    assert_has(
        &retry(&node, &failed, Value::Null).await.ok()["stats"],
        json!({"total": 1, "success": 1}),
    );
    assert_eq!(world.sandbox.titles("inline").await, ["Hello"]);

    refuse_once(&world, "bo").await;
    let failed = node.send(personal("bo")).await;
    node.call("DELETE", "/v1/users/bo", Value::Null).await.ok();
    node.register(device("bo", "bo")).await;
    retry(&node, &failed, Value::Null).await.ok();
    assert!(
        world.sandbox.titles("bo").await.is_empty(),
        "an erased user's variables are gone"
    );
}

async fn an_expired_broadcast_is_retried_only_with_a_new_expiry(world: World) {
    let node = world.node(&[]).await;
    node.register(device("phone", "ana")).await;
    node.hold_fcm(true).await;
    let expired = node
        .send(merged(
            to_all(),
            json!({"expires_at": rfc3339(now_ms() + 3000)}),
        ))
        .await;
    node.hold_fcm(false).await;
    retry(&node, &expired, Value::Null)
        .await
        .refused(409, "broadcast_expired");
    let later = json!({"expires_at": in_an_hour()});
    assert_eq!(
        retry(&node, &expired, later).await.ok()["stats"]["success"],
        1
    );
}

#[tokio::test]
async fn those_whose_outcome_a_crash_hid_are_retried_only_if_asked_for() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    node.register(device("phone", "ana")).await;
    world.sandbox.faults("fcm", json!({"hang": true})).await;
    let id = node
        .start(merged(to_all(), json!({"delivery": "at_most_once"})))
        .await;
    world.sandbox.reaches("fcm", "calls", 1).await;
    drop(node);
    world.sandbox.faults("fcm", json!({})).await;
    let node = world.node(&[]).await;
    let crashed = node.ended(&id).await;
    assert_eq!(crashed["stats"]["failures"], json!({"unknown": 1}));

    node.register(device("phone", "ana")).await;
    assert_eq!(
        retry(&node, &crashed, Value::Null).await.ok()["stats"]["total"],
        0
    );
    assert_eq!(
        retry(&node, &crashed, json!({"reasons": ["unknown"]}))
            .await
            .ok()["stats"]["success"],
        1
    );
}
