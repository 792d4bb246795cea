//! Several versions of one message.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::receipts::{receipts, report};
use crate::support::*;

on_every_store!(
    five_thousand_users_split_by_weight_through_a_kill,
    variants_work_with_locales_templates_and_a_retry
);

fn split() -> Value {
    let variants = [("a", 1), ("b", 3)].map(
        |(name, weight)| json!({"name": name, "weight": weight, "notification": {"title": name}}),
    );
    json!({"audience": {"all": true}, "variants": variants})
}

/// Returns the title that each recipient got, by the recipient's name.
async fn titles(sandbox: &Sandbox) -> HashMap<String, String> {
    let title = |message: &Value| {
        let payload = &message["payload"];
        let title = payload["notification"]["title"]
            .as_str()
            .or(payload["aps"]["alert"]["title"].as_str());
        (
            message["name"].as_str().unwrap().to_owned(),
            title.unwrap().to_owned(),
        )
    };
    sandbox.messages().await.iter().map(title).collect()
}

async fn five_thousand_users_split_by_weight_through_a_kill(world: World) {
    const USERS: usize = 5000;
    const WITH_TABLET: usize = 200;
    let node = world.node(&[("SEND__CONCURRENCY", "100")]).await;
    let of_user = |on, name: &str, user| {
        merged(
            world.sandbox.address(on, &format!("{name}-{user}")),
            json!({"user": user}),
        )
    };
    let tablets = (0..WITH_TABLET).map(|user| of_user("apns", "tablet", user));
    let phones = (0..USERS).map(|user| of_user("fcm", "phone", user));
    node.import_all("/v1/subscriptions/import", ndjson(tablets.chain(phones)))
        .await;
    let id = node.start(merged(split(), json!({"rate": 2000}))).await;
    world.sandbox.reaches("fcm", "accepted", 500).await;
    drop(node);
    let mut got = titles(&world.sandbox).await;
    assert!(got.len() < USERS, "the kill came too late");
    let node = world.node(&[]).await;

    let ended = node.ended(&id).await;
    for (device, title) in titles(&world.sandbox).await {
        assert_eq!(
            *got.entry(device).or_insert(title.clone()),
            title,
            "a repeat has the same variant"
        );
    }
    let count = |variant: &str, figure: &str| {
        ended["variant_stats"][variant]["stats"][figure]
            .as_u64()
            .unwrap() as usize
    };
    for figure in [
        "total",
        "success",
        "failed",
        "cancelled",
        "pending",
        "attempts",
    ] {
        assert_eq!(
            ended["stats"][figure],
            count("a", figure) + count("b", figure),
            "{figure}"
        );
    }
    assert_eq!(got.len(), USERS + WITH_TABLET);
    assert!(
        (0..WITH_TABLET)
            .all(|user| got[&format!("phone-{user}")] == got[&format!("tablet-{user}")])
    );
    assert_eq!(
        got.values().filter(|title| *title == "a").count(),
        count("a", "success")
    );
    let users_of_a = (0..USERS)
        .filter(|user| got[&format!("phone-{user}")] == "a")
        .count();
    assert!(users_of_a.abs_diff(USERS / 4) <= USERS / 30, "{users_of_a}");
    assert_eq!(
        node.list("/v1/users/7/deliveries?limit=9").await[0]["variant"],
        got["phone-7"]
    );
}

async fn variants_work_with_locales_templates_and_a_retry(world: World) {
    let node = world.node(&[]).await;
    let devices = (0..40).flat_map(|user| {
        let own = |on, name, locale| {
            merged(
                world.sandbox.address(on, &format!("{name}-{user}")),
                json!({"user": user, "locale": locale, "attributes": {"n": user}}),
            )
        };
        [own("push", "browser", "en"), own("apns", "phone", "de-AT")]
    });
    node.import_all("/v1/subscriptions/import", ndjson(devices))
        .await;
    let variants = ["a", "b"].map(|name| {
        json!({
            "name": name, "notification": {"title": format!("{name} for {{{{ n }}}}")},
            "locales": {"de": {"title": format!("{name} für {{{{ n }}}}")}},
        })
    });
    let input =
        json!({"audience": {"all": true}, "template": true, "track": true, "variants": variants});
    let preview = node
        .post(
            "/v1/broadcasts",
            merged(input.clone(), json!({"dry_run": true})),
        )
        .await
        .ok();
    assert_eq!(
        preview["messages"]["apns"]["variants"]["b"]["locales"]["de"]["message"]["aps"]["alert"]["title"],
        "b für {{ n }}"
    );
    assert_eq!(
        preview["samples"][0]["notification"]["title"],
        format!(
            "{} for 0",
            preview["samples"][0]["variant"].as_str().unwrap()
        )
    );

    world
        .sandbox
        .faults("apns", json!({"answer": {"status": 400, "body": "no"}}))
        .await;
    let first = node.send(input).await;
    world.sandbox.faults("apns", json!({})).await;
    let retry = node
        .ended(&id_of(&node.steer(&id_of(&first), "retry").await.ok()))
        .await;
    let got = titles(&world.sandbox).await;
    for user in 0..40 {
        let variant = &got[&format!("browser-{user}")][..1];
        assert_eq!(
            [
                &got[&format!("browser-{user}")],
                &got[&format!("phone-{user}")]
            ],
            [
                &format!("{variant} for {user}"),
                &format!("{variant} für {user}")
            ]
        );
    }
    let of_b = Vec::from_iter(
        receipts(&world.sandbox)
            .await
            .into_iter()
            .filter(|(name, _)| name.starts_with("phone") && got[name].starts_with('b')),
    );
    for (_, receipt) in &of_b {
        report(&node, receipt, "clicked").await.ok();
    }
    let by_variant = node.broadcast(&id_of(&retry)).await["variant_stats"].take();
    assert_eq!(
        by_variant["a"]["engagement"],
        json!({"received": 0, "clicked": 0})
    );
    assert_eq!(
        by_variant["b"]["engagement"],
        json!({"received": of_b.len(), "clicked": by_variant["b"]["stats"]["success"]})
    );

    let mut too_long = split();
    too_long["variants"][1]["notification"]["body"] = "x".repeat(5000).into();
    assert!(
        node.post("/v1/broadcasts", too_long)
            .await
            .refused(422, "message_too_large")
            .starts_with("in the variant `b`")
    );
}
