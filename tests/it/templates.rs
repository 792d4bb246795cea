//! Templates, from the request to the wire.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    thousands_of_users_each_get_their_own_text_through_a_kill,
    values_are_layered_in_every_locale_and_on_every_channel
);

fn personal(audience: Value, title: &str, more: Value) -> Value {
    merged(
        json!({"audience": audience, "template": true, "notification": {"title": title}}),
        more,
    )
}

async fn thousands_of_users_each_get_their_own_text_through_a_kill(world: World) {
    const USERS: usize = 3000;
    let node = world.node(&[]).await;
    let without_items = 1234;
    let device =
        |user: usize| json!({"channel": "fcm", "token": format!("device-{user}"), "user": user});
    node.import_all("/v1/subscriptions/import", ndjson((0..USERS).map(device)))
        .await;
    let record =
        |user: usize| json!({"user": user, "attributes": {"name": format!("\"{user}\" é")}});
    node.import_all("/v1/import/users", ndjson((0..USERS).map(record)))
        .await;
    let with_items = || (0..USERS).filter(|user| *user != without_items);
    let variables: Value = with_items()
        .map(|user| (user.to_string(), json!({"items": user * 7})))
        .collect();
    let audience = json!({"users": Vec::from_iter(0..USERS)});
    let id = node
        .start(personal(
            audience,
            "Hi {{ name }}, {{ items }} items",
            json!({"variables": variables, "rate": 1000}),
        ))
        .await;
    world.sandbox.reaches("fcm", "calls", 500).await;
    drop(node);
    assert!(
        world.sandbox.count("fcm", "calls").await < 2700,
        "the kill must come in the middle"
    );

    let node = world.node(&[]).await;
    assert_has(
        &node.ended(&id).await["stats"],
        json!({"success": USERS - 1, "failures": {"template": 1}}),
    );
    let failed = node
        .list(&format!("/v1/broadcasts/{id}/deliveries?outcome=failed"))
        .await;
    assert_has(
        &failed[0],
        json!({"attempts": 0, "provider_message": "notification.title: `items` is undefined"}),
    );
    let expected: BTreeMap<_, _> = with_items()
        .map(|user| {
            (
                format!("device-{user}"),
                format!("Hi \"{user}\" é, {} items", user * 7),
            )
        })
        .collect();
    let messages = world.sandbox.http.get("/messages").await.ok();
    for message in messages
        .as_array()
        .unwrap()
        .iter()
        .filter(|message| message["service"] == "fcm")
    {
        assert_eq!(
            message["payload"]["notification"]["title"],
            expected[message["name"].as_str().unwrap()]
        );
    }
    assert_eq!(world.sandbox.received().await.len(), USERS - 1);
}

async fn values_are_layered_in_every_locale_and_on_every_channel(world: World) {
    let node = world.node(&[]).await;
    let own = json!({"a": "device", "b": "device", "c": "device"});
    for (service, locale) in [("fcm", "en"), ("push", "de-AT"), ("apns", "en")] {
        node.register(merged(
            world.sandbox.address(service, service),
            json!({"user": "ana", "locale": locale, "attributes": own}),
        ))
        .await;
    }
    node.patch_user("ana", json!({"b": "{{ a }}", "c": "user", "n": 3}))
        .await;
    let broadcast = json!({
        "audience": {"all": true}, "template": true, "variables": {"ana": {"c": "a&b"}},
        "notification": {"title": "{{ a }} {{ b }} {{ c }}", "badge": "{{ n }}", "url": "https://shop.example/?q={{ c }}"},
        "locales": {"de": {"title": "Hallo {{ c }}"}}, "data": {"deep": {"c": "{{ c }}"}},
    });
    let samples = &node
        .post(
            "/v1/broadcasts",
            merged(broadcast.clone(), json!({"dry_run": true})),
        )
        .await
        .ok()["samples"];
    assert_has(
        &samples[1],
        json!({"user": "ana", "channel": "webpush", "data": {"deep": {"c": "a&b"}}}),
    );
    assert_has(
        &node.send(broadcast).await,
        json!({"template": true, "variables": null}),
    );

    let title = "device {{ a }} a&b";
    let url = "https://shop.example/?q=a%26b";
    let fcm = &world.sandbox.message("fcm").await["payload"];
    assert_eq!(
        (&fcm["notification"]["title"], &fcm["data"]["deep"]),
        (&json!(title), &json!(r#"{"c":"a&b"}"#))
    );
    assert_eq!(fcm["webpush"]["fcm_options"]["link"], url);
    assert_has(
        &world.sandbox.message("apns").await["payload"]["aps"],
        json!({"alert": {"title": title}, "badge": 3}),
    );
    assert_has(
        &world.sandbox.message("push").await["payload"]["notification"],
        json!({"title": "Hallo a&b", "navigate": url}),
    );
    assert_has(
        &samples[1]["notification"],
        json!({"title": "Hallo a&b", "url": url, "badge": 3}),
    );
}

#[tokio::test]
async fn a_result_that_cannot_be_sent_fails_its_recipient_alone() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let inline = |name, variables| {
        merged(
            world.sandbox.address("fcm", name),
            json!({"variables": variables}),
        )
    };
    let recipients = [
        inline("fits", json!({"text": "Hi", "times": 2})),
        inline("long", json!({"text": "ten bytes ", "times": 500})),
        inline("endless", json!({"text": "", "times": 99_000})),
        inline("unknown", json!({"times": 1, "text": null})),
    ];
    let broadcast = personal(
        json!({"recipients": recipients}),
        "{% for _ in range(times) %}{{ text }}{% endfor %}",
        json!({}),
    );
    let samples = node
        .post(
            "/v1/broadcasts",
            merged(broadcast.clone(), json!({"dry_run": true})),
        )
        .await
        .ok()["samples"]
        .take();
    let ended = node.send(broadcast).await;
    assert_has(
        &ended["stats"],
        json!({"success": 1, "attempts": 1, "failures": {"template": 3}}),
    );
    for (at, (delivery, cause)) in node.deliveries(&ended).await[1..]
        .iter()
        .zip(["too large for fcm", "fuel", "`text`"])
        .enumerate()
    {
        assert!(
            delivery["provider_message"]
                .as_str()
                .unwrap()
                .contains(cause),
            "{delivery}"
        );
        assert_eq!(samples[at + 1]["error"], delivery["provider_message"]);
    }
    assert_eq!(
        node.metric("broadcast_failed_total", &["template"]).await,
        3.0
    );
}

#[tokio::test]
async fn braces_are_text_without_template_and_a_bad_template_is_refused() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let audience = json!({"recipients": [world.sandbox.address("fcm", "plain")]});
    node.send(personal(audience, "{{ a", json!({"template": false})))
        .await;
    assert_eq!(
        world.sandbox.message("plain").await["payload"]["notification"]["title"],
        "{{ a"
    );
    let all = || json!({"all": true});
    for (broadcast, code, field) in [
        (
            personal(all(), "{{ a", json!({})),
            "invalid_template",
            "notification.title",
        ),
        (
            personal(all(), "a", json!({"locales": {"de": {"body": "{% if %}"}}})),
            "invalid_template",
            "locales.de.body",
        ),
        (
            personal(
                all(),
                "a",
                json!({"template": false, "variables": {"1": {"a": 1}}}),
            ),
            "invalid_variables",
            "variables",
        ),
    ] {
        assert_has(
            &node.post("/v1/broadcasts", broadcast).await.body,
            json!({"status": 422, "code": code, "field": field}),
        );
    }
    let overridden = personal(all(), "a", json!({"apns": {"note": "{{ a }}"}}));
    assert_eq!(
        node.send(overridden).await["warnings"][0]["code"],
        "template_in_override"
    );
}
