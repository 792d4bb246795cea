//! Live Activities, from an installation's tokens to what Apple is sent.

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    an_activity_starts_is_updated_and_ends_on_its_own_tokens_alone,
    a_late_or_retried_update_never_overwrites_a_newer_one,
    an_update_does_not_follow_the_phone_to_its_next_user,
);

fn event(event: &str, minutes: u32) -> Value {
    json!({"live_activity": {"event": event, "id": "order-1", "state": {"minutes": minutes}}})
}

async fn an_activity_starts_is_updated_and_ends_on_its_own_tokens_alone(world: World) {
    let node = world.node(PHONES).await;
    let sandbox = &world.sandbox;
    let tokens = json!([
        {"token": hex::encode("activity-starter"), "type": "Delivery"},
        {"token": hex::encode("activity-own"), "id": "order-1"},
        {"token": hex::encode("activity-other"), "id": "order-2"},
    ]);
    let installation = json!({"user_token": user_token("ana"), "live_activities": tokens});
    let phone = Phone::new(&node, "first");
    phone
        .put(merged(sandbox.address("apns", "iphone"), installation))
        .await
        .ok();
    let of_bo = json!({"user": "bo", "live_activity": {"type": "Delivery"}});
    node.register(merged(sandbox.address("apns", "activity-of-bo"), of_bo))
        .await;

    for audience in [json!({"all": true}), json!({"users": ["ana", "bo"]})] {
        let ordinary = node.send(hello(audience)).await;
        assert_eq!(ordinary["stats"]["total"], 1);
        assert_eq!(sandbox.reached_by(&ordinary).await, ["iphone"]);
    }

    let start = json!({"live_activity": {
        "event": "start", "id": "order-1", "type": "Delivery",
        "attributes": {"shop": "Pizza"}, "state": {"minutes": 30},
    }});
    let started = node
        .send(merged(hello(json!({"users": ["ana"]})), start))
        .await;
    assert_eq!(sandbox.reached_by(&started).await, ["activity-starter"]);
    let message = sandbox.message("activity-starter").await;
    assert_eq!(message["headers"]["apns-push-type"], "liveactivity");
    assert_has(
        &message["payload"]["aps"],
        json!({
            "event": "start", "attributes-type": "Delivery", "attributes": {"shop": "Pizza"},
            "content-state": {"minutes": 30}, "alert": {"title": "Hello"},
        }),
    );

    for (name, minutes) in [("update", 10), ("end", 0)] {
        let sent = node.send(event(name, minutes)).await;
        assert_eq!(sandbox.reached_by(&sent).await, ["activity-own"]);
        assert_has(
            &sandbox.message("activity-own").await["payload"]["aps"],
            json!({"event": name, "content-state": {"minutes": minutes}}),
        );
    }
    let left = node.list("/v1/subscriptions?user=ana").await;
    let mut kinds = Vec::from_iter(left.iter().map(|one| one["live_activity"].to_string()));
    kinds.sort();
    assert_eq!(
        kinds,
        ["null", r#"{"id":"order-2"}"#, r#"{"type":"Delivery"}"#]
    );
}

#[tokio::test]
async fn a_reinstalled_apps_tokens_have_the_environment_that_its_device_keeps() {
    let world = World::on_sqlite().await;
    let node = world.node(PHONES).await;
    let iphone = json!({"channel": "apns", "token": hex::encode("iphone")});
    let of_debug_build = merged(iphone.clone(), json!({"environment": "sandbox"}));
    Phone::new(&node, "first").put(of_debug_build).await.ok();

    let tokens = json!({"live_activities": [{"token": hex::encode("own"), "id": "order-1"}]});
    let reinstalled = Phone::new(&node, "second");
    reinstalled.put(merged(iphone, tokens)).await.ok();
    let stored = node.list("/v1/subscriptions?limit=5").await;
    let environments = Vec::from_iter(stored.iter().map(|one| &one["environment"]));
    assert_eq!(environments, ["sandbox", "sandbox"]);
}

async fn an_update_does_not_follow_the_phone_to_its_next_user(world: World) {
    let node = world.node(PHONES).await;
    let sandbox = &world.sandbox;
    let phone = Phone::new(&node, "first");
    let tokens = json!([{"token": hex::encode("activity"), "id": "order-1"}]);
    let sign_in = async |user| {
        let change = json!({"user_token": user_token(user), "live_activities": tokens});
        let address = sandbox.address("apns", "iphone");
        phone.put(merged(address, change)).await.ok();
    };
    sign_in("ana").await;
    assert_eq!(node.send(event("update", 20)).await["stats"]["success"], 1);

    let refusal = json!({"status": 400, "body": {"reason": "BadExpirationDate"}});
    sandbox.scripts(json!({"activity": [refusal]})).await;
    let failed = node.send(event("update", 15)).await;

    sign_in("bo").await;
    let path = format!("/v1/broadcasts/{}/retry?wait=30", id_of(&failed));
    let retried = node
        .post(&path, json!({"reasons": ["message_rejected"]}))
        .await;
    assert_eq!(retried.ok()["stats"]["success"], 0);
    let to_ana = merged(event("update", 10), json!({"audience": {"users": ["ana"]}}));
    for update in [event("update", 10), to_ana] {
        assert_eq!(node.send(update).await["stats"]["total"], 0);
    }
}

async fn a_late_or_retried_update_never_overwrites_a_newer_one(world: World) {
    let node = world.node(&[]).await;
    let sandbox = &world.sandbox;
    let own = json!({"live_activity": {"id": "order-1"}});
    node.register(merged(sandbox.address("apns", "activity"), own))
        .await;
    let refusal = json!({"status": 400, "body": {"reason": "BadExpirationDate"}});
    let outage = json!({"status": 503, "headers": {"retry-after": "30"}});
    sandbox
        .scripts(json!({"activity": [refusal, outage]}))
        .await;

    let failed = node.send(event("update", 30)).await;
    assert_eq!(failed["stats"]["failed"], 1);
    let late = node.start(event("update", 20)).await;
    node.waits_for(&late, "retry").await;
    let newest = node.send(event("update", 10)).await;
    assert_eq!(newest["stats"]["success"], 1);

    assert_has(
        &node.ended(&late).await,
        json!({"state": "cancelled", "replaced_by": newest["id"]}),
    );
    node.steer(&id_of(&failed), "retry")
        .await
        .refused(409, "broadcast_replaced");
    let messages = sandbox.messages().await;
    let sent = Vec::from_iter(messages.iter().map(|message| &message["payload"]["aps"]));
    let minutes = Vec::from_iter(sent.iter().map(|aps| &aps["content-state"]["minutes"]));
    assert_eq!(minutes, [30, 20, 10]);
    let timestamps = Vec::from_iter(sent.iter().map(|aps| aps["timestamp"].as_i64().unwrap()));
    assert!(
        timestamps.is_sorted_by(|earlier, later| earlier < later),
        "{timestamps:?}"
    );
}
