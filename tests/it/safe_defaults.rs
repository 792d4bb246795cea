//! What must not leak or go out under default settings.

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    only_a_key_with_the_scope_reads_attributes,
    a_keys_categories_limit_what_it_reads,
    an_inline_recipient_who_is_registered_keeps_their_mutes_and_their_cap,
    a_store_that_is_started_paused_sends_nothing_until_an_operator_decides,
);

async fn only_a_key_with_the_scope_reads_attributes(world: World) {
    let node = world.node(&[]).await;
    node.register(device("phone", "ana")).await;
    node.put_category("offers", json!({})).await;
    node.call(
        "PATCH",
        "/v1/users/ana",
        json!({"attributes": {"salary": 9}, "muted": ["offers"]}),
    )
    .await
    .ok();
    let without = node
        .new_key(json!({"name": "without", "scopes": ["send", "read", "register"]}))
        .await;
    let with = node
        .new_key(json!({"name": "with", "scopes": ["send", "read", "attributes"]}))
        .await;

    let templated = merged(
        titled("{{ salary }}", json!({"users": ["ana"]})),
        json!({"template": true}),
    );
    for broadcast in [hello(json!({"where": {"salary": 9}})), templated.clone()] {
        assert_eq!(
            without
                .post("/v1/broadcasts", broadcast.clone())
                .await
                .status,
            403
        );
        assert_eq!(with.send(broadcast).await["stats"]["success"], 1);
    }
    assert_eq!(
        without
            .post("/v1/audience/count", json!({"where": {"salary": 9}}))
            .await
            .status,
        403
    );
    assert_eq!(without.get("/v1/attributes").await.status, 403);
    with.get("/v1/attributes").await.ok();
    without
        .send(merged(
            templated,
            json!({"variables": {"ana": {"salary": 1}}}),
        ))
        .await;
    assert_eq!(world.sandbox.titles("phone").await, ["Hello", "9", "1"]);

    let reply = without
        .call("PATCH", "/v1/users/ana", json!({}))
        .await
        .ok()
        .to_string();
    assert!(
        !reply.contains("offers") && !reply.contains("salary"),
        "{reply}"
    );
}

async fn a_keys_categories_limit_what_it_reads(world: World) {
    let node = world.node(&[]).await;
    let mut ids = Vec::new();
    for category in ["offers", "security"] {
        node.put_category(category, json!({})).await;
        ids.push(
            node.start(merged(to_all(), json!({"category": category})))
                .await,
        );
    }
    let marketing = node
        .new_key(json!({"name": "marketing", "scopes": ["read"], "categories": ["offers"]}))
        .await;
    assert_eq!(
        Vec::from_iter(
            marketing
                .list("/v1/broadcasts?limit=1")
                .await
                .iter()
                .map(id_of)
        ),
        ids[..1]
    );
    marketing
        .get(&format!("/v1/broadcasts/{}", ids[1]))
        .await
        .refused(403, "forbidden");
}

async fn an_inline_recipient_who_is_registered_keeps_their_mutes_and_their_cap(world: World) {
    let node = world.node(&[]).await;
    node.put_category("offers", json!({"cap": {"limit": 1, "per": "1h"}}))
        .await;
    node.register(device("capped", "cy")).await;
    let offer = |audience| merged(hello(audience), json!({"category": "offers"}));
    node.send(offer(json!({"users": ["cy"]}))).await;
    node.register(merged(device("muted", ()), json!({"muted": ["offers"]})))
        .await;
    node.register(device("user-muted", "bo")).await;
    node.call("PATCH", "/v1/users/bo", json!({"muted": ["offers"]}))
        .await
        .ok();

    let recipients = ["capped", "muted", "user-muted", "stranger"]
        .map(|name| world.sandbox.address("fcm", name));
    let ended = node.send(offer(json!({"recipients": recipients}))).await;
    assert_has(
        &ended["stats"],
        json!({"success": 1, "cancellations": {"muted": 2, "capped": 1}}),
    );
}

/// Returns the id of a broadcast that would go out as soon as a node starts.
async fn leave_unfinished(world: &World, node: &Node) -> String {
    node.register(device("phone", ())).await;
    world
        .sandbox
        .faults("fcm", json!({"answer": {"status": 503}}))
        .await;
    let id = node.start(to_all()).await;
    world.sandbox.reaches("fcm", "calls", 1).await;
    id
}

async fn a_store_that_is_started_paused_sends_nothing_until_an_operator_decides(world: World) {
    let node = world.node(&[("RETRY__INITIAL", "200ms")]).await;
    let id = leave_unfinished(&world, &node).await;
    node.stop().await;
    world.sandbox.faults("fcm", json!({})).await;

    let mut command = world.serve(&[]);
    command.arg("--paused");
    let node = World::launch(command).await;
    node.send(titled("New", json!({"all": true}))).await;
    assert_eq!(node.broadcast(&id).await["state"], "paused");
    assert_eq!(run(&node, &["resume", "--all"]).0, 0);
    node.ended(&id).await;
    assert_eq!(world.sandbox.titles("phone").await, ["New", "Hello"]);
}

#[tokio::test]
async fn a_service_that_starts_on_a_backup_pauses_what_was_unfinished_and_only_once() {
    let world = World::on_sqlite().await;
    let node = world.node(&[("RETRY__INITIAL", "200ms")]).await;
    let id = leave_unfinished(&world, &node).await;
    let copy = world.path("copy.db").display().to_string();
    assert!(
        fanfare(&["backup", &copy])
            .env("FANFARE_STORE", &world.store)
            .output()
            .unwrap()
            .status
            .success()
    );
    node.steer(&id, "cancel").await.ok();
    node.stop().await;
    world.sandbox.faults("fcm", json!({})).await;

    let store = format!("sqlite://{copy}");
    let node = world.node(&[("STORE", &store)]).await;
    assert_eq!(node.broadcast(&id).await["state"], "paused");
    assert!(node.program.output().contains("fanfare resume --all"));
    assert_eq!(run(&node, &["cancel", "--all"]).0, 0);
    assert_eq!(node.ended(&id).await["state"], "cancelled");
    assert!(world.sandbox.received().await.is_empty());

    let later = node
        .start(merged(to_all(), json!({"send_at": in_an_hour()})))
        .await;
    node.stop().await;
    assert_eq!(
        world
            .node(&[("STORE", &store)])
            .await
            .broadcast(&later)
            .await["state"],
        "scheduled"
    );
}

#[tokio::test]
async fn a_proxy_does_not_publish_the_metrics_and_the_location_stays_behind_it() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    node.with_key("").get("/metrics").await.text();
    for (name, value) in [
        ("x-forwarded-for", "192.0.2.1"),
        ("forwarded", "for=192.0.2.1"),
    ] {
        Reply::to(
            node.with_key("")
                .request("GET", "/metrics")
                .header(name, value),
        )
        .await
        .refused(401, "unauthorized");
        Reply::to(node.request("GET", "/metrics").header(name, value))
            .await
            .text();
    }

    let accepted = node.post("/v1/broadcasts", to_all()).await;
    let behind_proxy = reqwest::Url::parse("https://shop.example/push/v1/broadcasts").unwrap();
    let location = behind_proxy
        .join(accepted.headers["location"].to_str().unwrap())
        .unwrap();
    assert_eq!(
        location.path(),
        format!("/push/v1/broadcasts/{}", id_of(&accepted.body))
    );
}

#[tokio::test]
async fn a_call_rings_only_voip_tokens_and_is_not_kept() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    node.register(merged(
        world.sandbox.address("apns", "voip"),
        json!({"voip": true}),
    ))
    .await;
    node.register(world.sandbox.address("apns", "iphone")).await;
    node.register(device("android", Value::Null)).await;
    let headers = json!({"headers": {"apns-push-type": "voip"}});
    node.send(json!({"audience": {"all": true}, "data": {"caller": "bo"}, "apns": headers}))
        .await;
    assert_eq!(world.sandbox.received().await, [("voip".into(), 1)].into());
    assert_eq!(
        world.sandbox.message("voip").await["headers"]["apns-expiration"],
        "0"
    );
    assert_has(
        &world.sandbox.message("voip").await["headers"],
        json!({"apns-push-type": "voip", "apns-priority": "10"}),
    );
}
