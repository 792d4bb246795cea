//! Several apps in one service.

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    apps_see_nothing_of_each_other,
    one_apps_trouble_holds_up_no_other
);

async fn with_shop(world: &World, settings: Settings<'_>) -> (Node, Http) {
    let shop = [
        ("APPS__SHOP__API_KEY", "shop-key"),
        (
            "APPS__SHOP__FCM__CREDENTIALS",
            world.sandbox.setting("FCM__CREDENTIALS"),
        ),
        ("APPS__SHOP__FCM__URL", world.sandbox.setting("FCM__URL")),
    ];
    let node = world.node(&[&shop, settings].concat()).await;
    let shop = node.with_key("shop-key");
    (node, shop)
}

async fn apps_see_nothing_of_each_other(world: World) {
    let (node, shop) = with_shop(&world, &[]).await;
    let device = json!({"channel": "fcm", "token": "shared", "user": "u", "topics": ["t"]});
    let subscription = node.register(device.clone()).await;
    let keyed = |api: &Http| {
        Reply::to(
            api.request("POST", "/v1/broadcasts?wait=60")
                .header("idempotency-key", "k")
                .json(&to_all()),
        )
    };
    let broadcast = id_of(&keyed(&node).await.ok());

    let document = node.get("/openapi.json").await.ok();
    let mut checked = 0;
    for (path, methods) in document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| path.contains("{id}"))
    {
        let id = if path.starts_with("/v1/broadcasts") {
            &broadcast
        } else {
            &subscription
        };
        let body = if path == "/v1/broadcasts/{id}" {
            json!({"rate": 1})
        } else {
            json!({})
        };
        for method in methods.as_object().unwrap().keys() {
            shop.call(
                &method.to_uppercase(),
                &path.replace("{id}", id),
                body.clone(),
            )
            .await
            .refused(404, "not_found");
            checked += 1;
        }
    }
    assert_eq!(checked, 12);
    shop.post(
        "/v1/broadcasts",
        merged(to_all(), json!({"replaces": broadcast})),
    )
    .await
    .refused(404, "not_found");
    shop.get("/v1/destinations/apns:production")
        .await
        .refused(404, "not_found");
    shop.post("/v1/subscriptions", world.sandbox.address("push", "b"))
        .await
        .refused(422, "host_not_allowed");
    for list in ["subscriptions", "broadcasts", "topics"] {
        assert_eq!(
            shop.get(&format!("/v1/{list}")).await.ok()["items"],
            json!([])
        );
    }
    assert_eq!(shop.get("/v1/subscriptions/export").await.text(), "");
    for audience in [
        json!({"subscriptions": [subscription]}),
        json!({"users": ["u"]}),
        json!({"topics": ["t"]}),
    ] {
        assert_eq!(shop.send(hello(audience)).await["stats"]["total"], 0);
    }
    assert_ne!(id_of(&keyed(&shop).await.ok()), broadcast);
    assert_ne!(shop.register(device).await, subscription);
    assert_eq!(
        shop.call("DELETE", "/v1/users/u", Value::Null).await.ok()["deleted"],
        1
    );
    assert_eq!(node.subscription(&subscription).await["user"], "u");

    let key_of = async |app| {
        node.get(&format!("/v1/public/{app}/webpush-key"))
            .await
            .ok()
    };
    assert_ne!(key_of("default").await, key_of("shop").await);
    assert_eq!(
        node.metric("broadcast_success_total", &["default"]).await,
        1.0
    );
    assert_eq!(node.metric("broadcast_success_total", &["shop"]).await, 0.0);
}

async fn one_apps_trouble_holds_up_no_other(world: World) {
    let (node, shop) = with_shop(
        &world,
        &[("INTAKE__BACKLOG", "1"), ("BREAKER__OPEN_FOR", "1h")],
    )
    .await;
    node.populate(&world.sandbox, &[("fcm", "failing", 150)])
        .await;
    shop.populate(&world.sandbox, &[("fcm", "good", 150)]).await;
    world
        .sandbox
        .scripts(json!({"failing-fcm-0": [crate::answers::project_quota()]}))
        .await;
    world.sandbox.faults("fcm", json!({"hang": true})).await;
    node.start(to_topic("failing")).await;
    world.sandbox.reaches("fcm", "unanswered", 150).await;
    world.sandbox.faults("fcm", json!({})).await;
    node.breaker_becomes("fcm", "open").await;
    // The other answers may open the breaker before the one that asks for a pause is read.
    eventually("a pause", async || {
        let destination = node.destination("fcm").await;
        destination["paused_until"].is_string().then_some(())
    })
    .await;
    node.post("/v1/broadcasts", to_all())
        .await
        .refused(429, "backlog_full");

    assert_eq!(shop.send(to_all()).await["stats"]["success"], 150);
    assert_has(
        &shop.destination("fcm").await,
        json!({"state": "closed", "paused_until": null}),
    );
}
