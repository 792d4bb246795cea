//! Each fault gets its own 4xx, and nothing is stored or sent.

use base64::Engine;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn bad_broadcasts_are_refused_by_name() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    node.register(world.sandbox.address("fcm", "good")).await;
    let deep = (0..40).fold(json!(1), |inner, _| json!([inner]));
    let many = vec![world.sandbox.address("fcm", "good"); 10_001];
    for (change, code, field) in [
        (json!({"audiance": {}}), "unknown_member", "audiance"),
        (
            json!({"audience": {"all": true, "topic": ["a"]}}),
            "unknown_member",
            "audience.topic",
        ),
        (json!({"audience": {}}), "invalid_audience", "audience"),
        (json!({"audience": [true]}), "invalid_value", "audience"),
        (
            json!({"audience": {"all": false}}),
            "invalid_audience",
            "audience",
        ),
        (
            json!({"audience": {"all": true, "topics": ["a"]}}),
            "invalid_audience",
            "audience",
        ),
        (
            json!({"audience": {"channels": ["fcm"]}}),
            "invalid_audience",
            "audience",
        ),
        (
            json!({"audience": {"topics": ["a"], "users": null}}),
            "invalid_value",
            "audience.users",
        ),
        (
            json!({"audience": {"topics": [""]}}),
            "invalid_value",
            "audience.topics[0]",
        ),
        (
            json!({"audience": {"recipients": many}}),
            "audience_too_long",
            "audience.recipients",
        ),
        (
            json!({"audience": {"recipients": [{"token": "t"}]}}),
            "channel_required",
            "audience.recipients[0].channel",
        ),
        (
            json!({"notification": null}),
            "empty_message",
            "notification",
        ),
        (
            json!({"notification": {"title": "t", "url": "javascript:alert(1)"}}),
            "invalid_url",
            "notification.url",
        ),
        (
            json!({"data": {"from": "me"}}),
            "reserved_data_key",
            "data.from",
        ),
        (
            json!({"data": {"google.x": 1}}),
            "reserved_data_key",
            "data.google.x",
        ),
        (json!({"data": {"deep": deep}}), "too_deep", "data"),
        (json!({"ttl": 2_419_201}), "ttl_too_long", "ttl"),
        (json!({"delivery": 3}), "invalid_value", "delivery"),
        (
            json!({"notification": ["a", "b", null, null, null]}),
            "invalid_value",
            "notification",
        ),
        (
            json!({"notification": {"title": ""}}),
            "empty_notification",
            "notification",
        ),
        (
            json!({"fcm": {"message": {}}}),
            "invalid_value",
            "fcm.message",
        ),
        (
            json!({"default_timezone": "Asia/Seoul"}),
            "invalid_time",
            "local_time",
        ),
        (json!({"ttl": -1}), "invalid_value", "ttl"),
        (json!({"priority": "urgent"}), "invalid_value", "priority"),
        (
            json!({"fcm": {"topic": "all"}}),
            "target_in_override",
            "fcm.topic",
        ),
        (
            json!({"apns": {"headers": {"authorization": "x"}}}),
            "invalid_header",
            "apns.headers.authorization",
        ),
        (
            json!({"send_at": "2030-01-01T09:00:00"}),
            "invalid_time",
            "send_at",
        ),
        (
            json!({"send_at": rfc3339(now_ms() + 400 * 86_400_000)}),
            "invalid_time",
            "send_at",
        ),
        (
            json!({"expires_at": "2020-01-01T09:00:00Z"}),
            "expires_before_start",
            "expires_at",
        ),
        (json!({"local_time": "25:00"}), "invalid_time", "local_time"),
        (
            json!({"local_time": "09:00", "default_timezone": "Asia/Nowhere"}),
            "unknown_timezone",
            "default_timezone",
        ),
        (json!({"rate": 0}), "invalid_rate", "rate"),
    ] {
        let reply = node.post("/v1/broadcasts", merged(to_all(), change)).await;
        assert_eq!(reply.body["field"], field, "{}", reply.body);
        reply.refused(422, code);
    }
    let large = merged(to_all(), json!({"data": {"text": "x".repeat(5000)}}));
    assert!(
        node.post("/v1/broadcasts", large)
            .await
            .refused(422, "message_too_large")
            .contains("4096")
    );
    let unsent = json!({"audience": {"all": true, "channels": ["webpush"]}, "fcm": {"android": {"a": "x".repeat(70_000)}}});
    node.post("/v1/broadcasts", merged(to_all(), unsent))
        .await
        .refused(422, "message_too_large");

    let raw =
        async |body: Vec<u8>| Reply::to(node.request("POST", "/v1/broadcasts").body(body)).await;
    let nested = format!(
        r#"{{"audience":{{"all":true}},"data":{{"a":{}{}}}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    for broken in [
        &b""[..],
        b"{\"audience\":",
        b"{} {}",
        b"{\"audience\":{\"topics\":[\"\xff\"]}}",
        nested.as_bytes(),
    ] {
        raw(broken.into()).await.refused(400, "invalid_json");
    }
    raw(br#"{"audience":{"topics":[]},"audience":{"all":true},"data":{}}"#.into())
        .await
        .refused(422, "invalid_value");
    raw(vec![b' '; 16 << 20])
        .await
        .refused(413, "body_too_large");
    assert_eq!(node.get("/v1/broadcasts").await.ok()["items"], json!([]));
    assert!(world.sandbox.calls().await.is_empty());
    assert_eq!(
        raw(format!("\u{feff}{}\r\n", to_all()).into()).await.status,
        202
    );
}

#[tokio::test]
async fn bad_registrations_are_refused_by_name() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let browser = |change| merged(world.sandbox.address("push", "b"), change);
    let keys = |change| {
        browser(json!({"keys": merged(world.sandbox.about["browser_keys"].clone(), change)}))
    };
    let off_curve = base64::engine::general_purpose::URL_SAFE_NO_PAD.encode([4; 65]);
    for (registration, code) in [
        (json!({}), "address_required"),
        (json!({"channel": "fcm", "token": ""}), "invalid_address"),
        (
            json!({"channel": "fcm", "token": "x".repeat(4097)}),
            "invalid_address",
        ),
        (
            json!({"channel": "apns", "token": "../x"}),
            "invalid_address",
        ),
        (json!({"channel": "sms", "token": "t"}), "invalid_value"),
        (
            json!({"channel": "fcm", "token": "t", "topic": "a"}),
            "unknown_member",
        ),
        (
            json!({"channel": "fcm", "token": "t", "user": "u".repeat(256)}),
            "invalid_value",
        ),
        (
            json!({"channel": "fcm", "token": "t", "topics": Vec::from_iter(0..1001)}),
            "too_many_topics",
        ),
        (keys(json!({"p256dh": off_curve})), "invalid_key"),
        (keys(json!({"auth": "c2hvcnQ"})), "invalid_key"),
        (browser(json!({"keys": null})), "keys_required"),
        (
            browser(json!({"endpoint": "https://push.example.com/x"})),
            "host_not_allowed",
        ),
        (
            browser(json!({"endpoint": world.sandbox.url("push").replace("https", "http")})),
            "invalid_endpoint",
        ),
    ] {
        node.post("/v1/subscriptions", registration)
            .await
            .refused(422, code);
    }
    assert_eq!(node.get("/v1/subscriptions").await.ok()["items"], json!([]));
}

#[tokio::test]
async fn every_keyed_route_refuses_a_wrong_key_and_an_unknown_parameter() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let document = node.with_key("").get("/openapi.json").await.ok();
    let mut checked = 0;
    let keyed = |path: &str| path.starts_with("/v1/") && !path.starts_with("/v1/public/");
    for (path, methods) in document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| keyed(path))
    {
        for method in methods
            .as_object()
            .unwrap()
            .keys()
            .map(|method| method.to_uppercase())
        {
            for key in ["", "wrong"] {
                node.with_key(key)
                    .call(&method, path, Value::Null)
                    .await
                    .refused(401, "unauthorized");
            }
            node.call(&method, &format!("{path}?typo=1"), Value::Null)
                .await
                .refused(422, "unknown_parameter");
            checked += 1;
        }
    }
    assert!(checked > 20);
    for query in [
        "limit=0",
        "limit=1001",
        "limit=ten",
        "status=dead",
        "cursor=x",
        "topic=a&topic=b",
    ] {
        node.get(&format!("/v1/subscriptions?{query}"))
            .await
            .refused(422, "invalid_parameter");
    }
    node.get("/v1/subscriptions?user=")
        .await
        .refused(422, "empty_parameter");
    node.post("/v1/broadcasts?wait=301", to_all())
        .await
        .refused(422, "invalid_parameter");
    node.get("/v1/broadcasts/nonsense")
        .await
        .refused(404, "not_found");
    node.get("/v2/broadcasts").await.refused(404, "no_route");
    node.get("/console/..%2F..%2FCargo.toml")
        .await
        .refused(404, "no_route");
    node.call("PUT", "/v1/broadcasts", Value::Null)
        .await
        .refused(405, "method_not_allowed");
}
