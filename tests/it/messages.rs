//! What the providers receive.

use serde_json::json;

use crate::support::*;

pub async fn with_one_of_each() -> (World, Node) {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    for service in ["fcm", "push", "apns"] {
        node.register(world.sandbox.address(service, service)).await;
    }
    (world, node)
}

#[tokio::test]
async fn a_notification_takes_each_providers_shape() {
    let (world, node) = with_one_of_each().await;
    let title = "\"골\" </script>\n";
    let url = "https://example.com/match";
    let ended = node
        .send(json!({
            "audience": {"all": true},
            "notification": {"title": title, "body": "1:0", "url": url, "icon": "https://example.com/i.png"},
            "data": {"score": [1, 0], "text": "plain"}, "ttl": 60, "collapse_key": "score",
            "fcm": {"android": {"notification": {"channel_id": "news"}}}, "apns": {"aps": {"badge": 3}},
        }))
        .await;
    assert_has(&ended["stats"], json!({"total": 3, "success": 3}));
    let id = id_of(&ended);

    let fcm = &world.sandbox.message("fcm").await["payload"];
    assert_eq!(fcm["notification"], json!({"title": title, "body": "1:0"}));
    assert_eq!(
        fcm["data"],
        json!({"score": "[1,0]", "text": "plain", "broadcast": id, "url": url})
    );
    let shown = json!({"tag": "score", "channel_id": "news"});
    assert_eq!(
        fcm["android"],
        json!({"ttl": "60s", "priority": "HIGH", "collapse_key": "score", "notification": shown})
    );

    let push = world.sandbox.message("push").await;
    let shown = json!({"title": title, "body": "1:0", "icon": "https://example.com/i.png", "navigate": url, "tag": "score"});
    let data = json!({"score": [1, 0], "text": "plain"});
    let shown = merged(
        shown,
        json!({"mutable": true, "data": {"broadcast": id, "url": url, "data": data}}),
    );
    assert_eq!(
        push["payload"],
        json!({"web_push": 8030, "mutable": true, "broadcast": id, "notification": shown, "data": data})
    );
    assert_has(&push["headers"], json!({"ttl": "60", "urgency": "high"}));

    let apns = world.sandbox.message("apns").await;
    assert_eq!(
        apns["payload"]["aps"],
        json!({"alert": {"title": title, "body": "1:0"}, "sound": "default", "badge": 3})
    );
    assert_has(
        &apns["payload"],
        json!({"score": [1, 0], "broadcast": id, "url": url}),
    );
    assert_has(
        &apns["headers"],
        json!({"apns-push-type": "alert", "apns-priority": "10", "apns-collapse-id": "score"}),
    );
}

#[tokio::test]
async fn data_alone_is_a_background_push() {
    let (world, node) = with_one_of_each().await;
    let ended = node
        .send(json!({"audience": {"all": true}, "data": {"broadcast": "ours"}, "ttl": 0}))
        .await;
    assert_eq!(ended["stats"]["success"], 3);
    let fcm = world.sandbox.message("fcm").await;
    let apns = world.sandbox.message("apns").await;
    assert_has(
        &fcm["payload"],
        json!({"notification": null, "data": {"broadcast": "ours"}}),
    );
    assert_eq!(fcm["payload"]["android"]["priority"], "NORMAL");
    assert_eq!(apns["payload"]["aps"], json!({"content-available": 1}));
    assert_has(
        &apns["headers"],
        json!({"apns-push-type": "background", "apns-priority": "5", "apns-expiration": "0"}),
    );
    assert_eq!(world.sandbox.message("push").await["headers"]["ttl"], "1");
}

#[tokio::test]
async fn an_own_payload_reaches_only_browsers_and_may_fill_the_record() {
    let (world, node) = with_one_of_each().await;
    let own = |bytes| json!({"audience": {"all": true}, "webpush": {"payload": "x".repeat(bytes)}});
    assert_has(
        &node.send(own(3993)).await["stats"],
        json!({"total": 1, "success": 1}),
    );
    assert_eq!(
        world.sandbox.message("push").await["payload"],
        "x".repeat(3993)
    );
    let detail = node
        .post("/v1/broadcasts", own(3994))
        .await
        .refused(422, "message_too_large");
    assert!(
        detail.contains("3994") && detail.contains("3993"),
        "{detail}"
    );
}

#[tokio::test]
async fn each_apns_environment_has_its_own_host() {
    let (world, node) = with_one_of_each().await;
    node.register(merged(
        world.sandbox.address("apns", "debug"),
        json!({"environment": "sandbox"}),
    ))
    .await;
    assert_eq!(node.send(to_all()).await["channels"]["apns"]["success"], 2);
    assert_eq!(
        world.sandbox.message("debug").await["path"],
        format!("/development/3/device/{}", hex::encode("debug"))
    );
    assert_eq!(
        world.sandbox.message("apns").await["path"],
        format!("/3/device/{}", hex::encode("apns"))
    );
}

#[tokio::test]
async fn each_recipient_gets_its_language() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let readers = [
        ("ko-KR", "안녕"),
        ("PT_br", "Oi"),
        ("pt-PT", "Olá"),
        ("de", "Hello"),
        ("zh-TW", "妳好"),
        ("iw_IL", "שלום"),
    ];
    for (locale, _) in readers {
        node.register(merged(
            world.sandbox.address("push", locale),
            json!({"locale": locale}),
        ))
        .await;
    }
    let locales = json!({"ko": {"title": "안녕"}, "pt-BR": {"title": "Oi"}, "pt": {"title": "Olá"},
        "zh-Hans": {"title": "你好"}, "zh-Hant": {"title": "妳好"}, "he": {"title": "שלום"}});
    node.send(
        json!({"audience": {"all": true}, "notification": {"title": "Hello", "body": "Shared"}, "locales": locales}),
    )
    .await;
    for (locale, title) in readers {
        assert_has(
            &world.sandbox.message(locale).await["payload"]["notification"],
            json!({"title": title, "body": "Shared"}),
        );
    }
    let too_long = merged(
        to_all(),
        json!({"locales": {"ko": {"body": "가".repeat(1400)}}}),
    );
    assert!(
        node.post("/v1/broadcasts", too_long)
            .await
            .refused(422, "message_too_large")
            .contains("in ko")
    );
}
