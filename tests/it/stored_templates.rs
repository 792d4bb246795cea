//! Templates that are stored under a name, and the filters for numbers, plurals and dates.

use serde_json::json;

use crate::support::*;

on_every_store!(a_broadcast_is_merged_over_its_template_and_keeps_that_text);

async fn a_broadcast_is_merged_over_its_template_and_keeps_that_text(world: World) {
    let node = world.node(&[]).await;
    node.register(device("phone", "ana")).await;
    let path = "/v1/templates/order_shipped";
    let template = json!({
        "notification": {"title": "Order {{ order }}", "body": "It is on its way"},
        "data": {"screen": "orders", "tab": "all"}, "ttl": 60,
    });
    let stored = node.put(path, template.clone()).await.ok();
    assert_has(&stored, merged(template, json!({"name": "order_shipped"})));
    assert_eq!(node.list("/v1/templates?limit=1").await, [stored]);

    let broadcast = json!({
        "audience": {"users": ["ana"]}, "template": "order_shipped", "variables": {"ana": {"order": 7}},
        "notification": {"body": "It comes today"}, "data": {"tab": "open"},
    });
    let misspelt = merged(broadcast.clone(), json!({"template": "order_shiped"}));
    let detail = node
        .post("/v1/broadcasts", misspelt)
        .await
        .refused(422, "unknown_template");
    assert!(detail.contains("order_shipped"), "{detail}");
    node.hold_fcm(true).await;
    let id = node.start(broadcast.clone()).await;

    let etag = node.get(path).await.headers["etag"].clone();
    let rewrite = async |header: &str, value| {
        let request = node.request("PUT", path).header(header, value);
        Reply::to(request.json(&json!({"notification": {"title": "New"}})))
            .await
            .status
    };
    assert_eq!(rewrite("if-none-match", "*").await, 412);
    assert_eq!(rewrite("if-match", etag.to_str().unwrap()).await, 200);
    assert_eq!(rewrite("if-match", etag.to_str().unwrap()).await, 412);
    let rewritten = node.start(broadcast.clone()).await;
    assert_eq!(node.delete(path).await.status, 204);
    node.post("/v1/broadcasts", broadcast)
        .await
        .refused(422, "unknown_template");
    assert_eq!(
        node.broadcast(&rewritten).await["notification"]["title"],
        "New"
    );
    node.steer(&rewritten, "cancel").await.ok();
    node.ended(&rewritten).await;

    node.hold_fcm(false).await;
    assert_has(
        &node.ended(&id).await,
        json!({"template": true, "template_name": "order_shipped", "ttl": 60}),
    );
    let payload = &world.sandbox.message("phone").await["payload"];
    assert_eq!(
        payload["notification"],
        json!({"title": "Order 7", "body": "It comes today"})
    );
    assert_has(&payload["data"], json!({"screen": "orders", "tab": "open"}));
}

#[tokio::test]
async fn filters_follow_the_language_of_the_text_and_the_zone_of_the_recipient() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    for (token, place) in [
        (
            "german",
            json!({"locale": "de-AT", "timezone": "Europe/Vienna"}),
        ),
        ("polish", json!({"locale": "pl"})),
        ("french", json!({"locale": "fr"})),
    ] {
        node.register(merged(device(token, "ana"), place)).await;
    }
    let price_and_time = r#"{{ price | number(2) }}, {{ at | date("%d.%m. %H:%M") }}"#;
    let likes = r##"{{ likes | plural(one="# like", few="a few", other="# likes") }}"##;
    let title = format!("{likes}, {price_and_time}");
    let values = json!({
        "likes": 3, "price": 12345.5, "at": "2026-03-01T23:30:00Z", "text": "ab👩‍👩‍👧cdef",
    });
    let broadcast = json!({
        "audience": {"users": ["ana"]}, "template": true, "variables": {"ana": values},
        "notification": {"title": title, "body": "{{ text | truncate(4) }}"},
        "locales": {"de": {"title": title}, "pl": {"title": likes}},
        "default_timezone": "America/New_York",
    });
    node.send(broadcast.clone()).await;
    for (token, title) in [
        ("german", "3 likes, 12.345,50, 02.03. 00:30"),
        ("polish", "a few"),
        ("french", "3 likes, 12,345.50, 01.03. 18:30"),
    ] {
        assert_eq!(
            world.sandbox.message(token).await["payload"]["notification"],
            json!({"title": title, "body": "ab👩‍👩‍👧…"})
        );
    }

    let misspelt = json!({"notification": {"title": "{{ text | trunkate(4) }}"}});
    let reply = node
        .post("/v1/broadcasts", merged(broadcast, misspelt))
        .await;
    assert_eq!(reply.status, 422);
    assert!(
        reply.body["detail"].as_str().unwrap().contains("truncate"),
        "{}",
        reply.body
    );
}
