//! Finding out what happened: a user's deliveries, and the lists' filters.

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    a_user_sees_campaigns_and_personal_sends_and_why_one_did_not_arrive,
    a_device_shows_its_messages_only_to_whoever_had_it_then,
    broadcasts_are_found_by_state_kind_category_name_and_time,
    subscriptions_are_found_by_address_and_by_when_they_died,
    a_local_date_is_that_day_for_each_reader,
);

/// A time after all that has happened, and before all that will.
async fn moment() -> String {
    sleep_ms(5).await;
    let now = rfc3339(now_ms());
    sleep_ms(5).await;
    now
}

async fn a_user_sees_campaigns_and_personal_sends_and_why_one_did_not_arrive(world: World) {
    let node = world.node(&[]).await;
    node.send(titled("Early", json!({"users": ["ana"]}))).await;
    node.populate(&world.sandbox, &[("fcm", "good", 1100)])
        .await;
    let phone = node
        .register(merged(device("phone", "ana"), json!({"topics": ["good"]})))
        .await;
    node.register(merged(
        world.sandbox.address("apns", "gone"),
        json!({"user": "ana", "topics": ["good"]}),
    ))
    .await;
    let campaign = node
        .send(merged(
            titled("Sale", json!({"topics": ["good"]})),
            json!({"name": "Spring"}),
        ))
        .await;
    let between = moment().await;
    node.send(titled("Other's", json!({"topics": ["nobody"]})))
        .await;
    node.send(titled("By id", json!({"subscriptions": [phone]})))
        .await;
    node.send(titled("Shipped", json!({"users": ["ana", "bo"]})))
        .await;

    let all = [
        "Shipped success",
        "By id success",
        "Sale failed",
        "Sale success",
        "Early no_device",
    ];
    assert_eq!(node.history("ana", "").await, all);
    assert_eq!(
        node.history("ana", &format!("&since={between}")).await,
        all[..2]
    );
    assert_eq!(
        node.history("ana", &format!("&until={}", between.replace('Z', "+00:00")))
            .await,
        all[2..]
    );
    assert_eq!(node.history("bo", "").await, ["Shipped no_device"]);
    let failed = node.get("/v1/users/ana/deliveries").await.ok()["items"][2].take();
    assert_has(
        &failed,
        json!({"broadcast": campaign["id"], "name": "Spring", "reason": "gone", "provider_status": 410}),
    );
    assert!(
        (campaign["created_at"].as_str()..=campaign["finished_at"].as_str())
            .contains(&failed["at"].as_str())
    );
    node.get("/v1/users/ana/deliveries?since=yesterday")
        .await
        .refused(422, "invalid_parameter");

    node.call("DELETE", &format!("/v1/subscriptions/{phone}"), Value::Null)
        .await
        .ok();
    assert_eq!(
        node.history("ana", "").await,
        all,
        "a deleted device's messages were still theirs"
    );
    node.call("DELETE", "/v1/users/ana", Value::Null).await.ok();
    assert_eq!(
        (
            node.history("ana", "").await.len(),
            node.history("bo", "").await.len()
        ),
        (0, 1)
    );
}

async fn a_device_shows_its_messages_only_to_whoever_had_it_then(world: World) {
    let node = world.node(&[]).await;
    let to_device = json!({"subscriptions": [node.register(device("phone", "ana")).await]});
    let send_each_kind = async |user: &str| {
        moment().await;
        for (kind, audience) in [
            ("all", json!({"all": true})),
            ("named", json!({"users": [user]})),
            ("id", to_device.clone()),
        ] {
            node.send(titled(&format!("{user} {kind}"), audience)).await;
        }
        moment().await;
    };
    send_each_kind("ana").await;
    node.register(device("phone", "ana")).await;
    node.change_destination("fcm", json!({"held": true})).await;
    let waiting = node
        .start(titled("ana late", json!({"users": ["ana"]})))
        .await;
    let to_both = node
        .start(titled("both", json!({"users": ["ana", "bo"]})))
        .await;
    moment().await;
    node.register(device("phone", "bo")).await;
    assert!(
        node.history("bo", "")
            .await
            .iter()
            .all(|one| one == "both no_device")
    );
    node.change_destination("fcm", json!({"held": false})).await;
    node.ended(&waiting).await;
    node.ended(&to_both).await;
    send_each_kind("bo").await;
    node.post("/v1/subscriptions/logout", device("phone", "bo"))
        .await
        .ok();
    send_each_kind("nobody").await;
    node.register(device("phone", "ana")).await;

    assert_eq!(
        node.history("ana", "").await,
        [
            "both no_device",
            "ana late cancelled",
            "ana id success",
            "ana named success",
            "ana all success"
        ]
    );
    assert_eq!(
        node.history("bo", "").await,
        [
            "bo id success",
            "bo named success",
            "bo all success",
            "both success"
        ]
    );
}

async fn broadcasts_are_found_by_state_kind_category_name_and_time(world: World) {
    let node = world.node(&[]).await;
    node.put_category("offers", json!({})).await;
    let users = |count| json!({"users": Vec::from_iter(1..=count)});
    node.send(merged(
        titled("a", users(11)),
        json!({"name": "50% 'off'", "category": "offers"}),
    ))
    .await;
    node.send(merged(
        titled("b", users(10)),
        json!({"category": "offers"}),
    ))
    .await;
    let between = moment().await;
    for (title, action) in [("c", "cancel"), ("d", "pause"), ("e", "resume")] {
        let later = merged(
            titled(title, json!({"all": true})),
            json!({"send_at": in_an_hour(), "name": "Later"}),
        );
        let id = node.start(later).await;
        node.steer(&id, action).await.ok();
        if action == "cancel" {
            node.ended(&id).await;
        }
    }
    node.change_destination("fcm", json!({"held": true})).await;
    node.start(titled("f", json!({"recipients": [{"fid": "good"}]})))
        .await;

    let since = format!("since={between}");
    let until = format!("until={between}");
    for (query, titles) in [
        ("kind=campaign", "edca"),
        ("kind=personal", "fb"),
        ("category=offers", "ba"),
        ("category=offers&kind=campaign", "a"),
        ("name=50%25+'off'", "a"),
        ("name=Later&state=paused", "d"),
        ("name=later", ""),
        ("state=scheduled", "e"),
        ("state=sending", "f"),
        ("state=finished", "ba"),
        ("state=cancelled", "c"),
        (&since, "fedc"),
        (&until, "ba"),
    ] {
        let found = node.list(&format!("/v1/broadcasts?limit=1&{query}")).await;
        assert_eq!(
            String::from_iter(
                found
                    .iter()
                    .map(|one| one["notification"]["title"].as_str().unwrap())
            ),
            titles,
            "{query}"
        );
    }
    node.get("/v1/broadcasts?kind=campaigns")
        .await
        .refused(422, "invalid_parameter");
}

async fn subscriptions_are_found_by_address_and_by_when_they_died(world: World) {
    let node = world.node(&[]).await;
    let found = async |query: String| {
        Vec::from_iter(
            node.list(&format!("/v1/subscriptions?{query}"))
                .await
                .iter()
                .map(id_of),
        )
    };
    node.register(device("gone-early", ())).await;
    node.send(to_all()).await;
    let between = moment().await;
    let late = node.register(device("gone-late", ())).await;
    for (service, member) in [("fcm", "token"), ("apns", "token"), ("push", "endpoint")] {
        let address = world.sandbox.address(service, "good");
        let id = node.register(address.clone()).await;
        assert_eq!(
            found(format!("address={}", address[member].as_str().unwrap())).await,
            [id]
        );
    }
    node.send(to_all()).await;
    assert!(node.subscription(&late).await["inactive_since"].is_string());
    assert_eq!(found(format!("inactive_since={between}")).await, [late]);
    assert!(found("address=unknown".into()).await.is_empty());
}

async fn a_local_date_is_that_day_for_each_reader(world: World) {
    let node = world.node(&[]).await;
    for (token, zone) in [("east", "+13:00"), ("west", "-08:00")] {
        node.register(merged(device(token, ()), json!({"timezone": zone})))
            .await;
    }
    let day = |days: i64| rfc3339(now_ms() + days * 86_400_000)[..10].to_owned();
    let on = |date: &str| merged(to_all(), json!({"local_date": date, "local_time": "14:00"}));
    let date = day(3);
    let waiting = node.broadcast(&node.start(on(&date)).await).await;
    let due = Vec::from_iter(
        node.deliveries(&waiting)
            .await
            .iter()
            .map(|one| one["due_at"].clone()),
    );
    assert_eq!(
        due,
        [
            format!("{date}T01:00:00.000Z"),
            format!("{date}T22:00:00.000Z")
        ]
    );
    assert_has(
        &waiting,
        json!({"local_date": date, "waiting": [{"cause": "local_time", "destination": "fcm", "until": due[1]}]}),
    );
    for bad in [
        on(&day(-2)),
        on("2027-02-30"),
        on(&day(400)),
        merged(to_all(), json!({"local_date": date})),
    ] {
        node.post("/v1/broadcasts", bad)
            .await
            .refused(422, "invalid_time");
    }
}
