//! Mutes, caps and quiet hours.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    a_category_is_checked_and_cannot_be_deleted_while_in_use,
    a_mute_holds_for_a_broadcast_under_way_and_for_a_second_attempt,
    a_cap_of_two_holds_for_six_broadcasts_at_once_through_a_kill,
    a_cap_rolls_on_and_counts_a_device_without_a_user_by_itself,
    quiet_hours_hold_by_zone_until_they_end_change_or_expire,
    mutes_survive_registering_and_an_export,
);

fn offer() -> Value {
    merged(to_all(), json!({"category": "offers"}))
}

async fn a_category_is_checked_and_cannot_be_deleted_while_in_use(world: World) {
    let node = world.node(&[]).await;
    let path = "/v1/categories/offers";
    node.post("/v1/broadcasts", offer())
        .await
        .refused(422, "unknown_category");
    node.call("PATCH", "/v1/users/ana", json!({"add_muted": ["offers"]}))
        .await
        .refused(422, "unknown_category");
    for (bad, field) in [
        (json!({"cap": {"limit": 0, "per": "1h"}}), "cap.limit"),
        (json!({"cap": {"limit": 2, "per": "32d"}}), "cap.per"),
        (
            json!({"quiet_hours": {"from": "10pm", "until": "08:00"}}),
            "quiet_hours.from",
        ),
        (
            json!({"quiet_hours": {"from": "08:00", "until": "08:00"}}),
            "quiet_hours.until",
        ),
        (json!({"caps": {}}), "caps"),
        (json!({"name": "other"}), "name"),
    ] {
        let reply = node.call("PUT", path, bad).await;
        assert_eq!((reply.status, &reply.body["field"]), (422, &json!(field)));
    }
    let whole = json!({"name": "offers", "cap": {"limit": 2, "per": "24h"}, "quiet_hours": {"from": "22:00", "until": "08:00"}});
    assert_eq!(node.put_category("offers", whole.clone()).await, whole);
    let bare = node.put_category("%24a%2Fb", json!({})).await;
    assert_eq!(
        bare,
        json!({"name": "$a/b", "cap": null, "quiet_hours": null})
    );
    assert_eq!(
        node.list("/v1/categories?limit=1").await,
        [bare, node.get(path).await.ok()]
    );

    node.call("PATCH", "/v1/users/ana", json!({"add_muted": ["offers"]}))
        .await
        .ok();
    let id = node
        .start(merged(offer(), json!({"send_at": in_an_hour()})))
        .await;
    assert!(
        node.call("DELETE", path, Value::Null)
            .await
            .refused(409, "category_in_use")
            .contains(&id)
    );
    node.steer(&id, "cancel").await.ok();
    node.ended(&id).await;
    assert_eq!(node.call("DELETE", path, Value::Null).await.status, 204);
    node.get(path).await.refused(404, "not_found");
    let kept = node
        .call(
            "PATCH",
            "/v1/users/ana",
            json!({"muted": ["offers", "$a/b"]}),
        )
        .await
        .ok();
    assert_eq!(kept["muted"], json!(["$a/b", "offers"]));
}

async fn a_mute_holds_for_a_broadcast_under_way_and_for_a_second_attempt(world: World) {
    let node = world.node(&[("RETRY__INITIAL", "1s")]).await;
    node.put_category("offers", json!({})).await;
    let phone = node.register(device("bo-phone", "bo")).await;
    for (token, user) in [
        ("bo-tablet", "bo"),
        ("ana-phone", "ana"),
        ("ana-tablet", "ana"),
    ] {
        node.register(device(token, user)).await;
    }
    node.change_destination("fcm", json!({"held": true})).await;
    let id = node.start(offer()).await;
    assert_eq!(
        node.broadcast(&id).await["waiting"],
        json!([{"cause": "held", "destination": "fcm", "until": null}])
    );
    node.call("PATCH", "/v1/users/ana", json!({"muted": ["offers"]}))
        .await
        .ok();
    world
        .sandbox
        .scripts(json!({"bo-phone": [{"status": 503, "headers": {"retry-after": "3"}}]}))
        .await;
    node.change_destination("fcm", json!({"held": false})).await;

    assert!(node.waits_for(&id, "retry").await["until"].is_string());
    node.call(
        "PATCH",
        &format!("/v1/subscriptions/{phone}"),
        json!({"add_muted": ["offers"]}),
    )
    .await
    .ok();
    let ended = node.ended(&id).await;
    assert_has(
        &ended["stats"],
        json!({"success": 1, "cancelled": 3, "cancellations": {"muted": 3}}),
    );
    assert_eq!(
        world.sandbox.received().await,
        [("bo-tablet".into(), 1)].into()
    );
    assert_eq!(
        node.list(&format!("/v1/broadcasts/{id}/deliveries?reason=muted"))
            .await
            .len(),
        3
    );
    assert_eq!(
        node.metric("broadcast_cancelled_total", &["muted"]).await,
        3.0
    );

    assert_eq!(
        node.send(to_all()).await["stats"]["success"],
        4,
        "a mute is of one category"
    );
    node.call(
        "PATCH",
        "/v1/users/ana",
        json!({"remove_muted": ["offers"]}),
    )
    .await
    .ok();
    assert_eq!(node.send(offer()).await["stats"]["success"], 3);
}

async fn a_cap_of_two_holds_for_six_broadcasts_at_once_through_a_kill(world: World) {
    const USERS: usize = 150;
    let settings = [("SEND__CONCURRENCY", "10")];
    let first = world.node(&settings).await;
    let mut second = None;
    if !world.store.starts_with("sqlite") {
        second = Some(world.node(&settings).await);
    }
    // Each user is on two destinations, so that different lanes claim one user's cap.
    let of_user = |user| {
        ["fcm", "apns"].map(|on| {
            merged(
                world.sandbox.address(on, &format!("{on}-{user}")),
                json!({"user": user}),
            )
        })
    };
    first
        .import_all(
            "/v1/subscriptions/import",
            ndjson((0..USERS).flat_map(of_user)),
        )
        .await;
    first
        .put_category("offers", json!({"cap": {"limit": 2, "per": "24h"}}))
        .await;
    for service in ["fcm", "apns"] {
        world
            .sandbox
            .faults(service, json!({"latency_ms": 50}))
            .await;
    }
    let through = |number: usize| {
        second
            .as_ref()
            .filter(|_| number % 2 == 1)
            .unwrap_or(&first)
    };
    let send = |number| {
        through(number).start(merged(
            offer(),
            json!({"notification": {"title": format!("{number}")}}),
        ))
    };
    let ids = futures::future::join_all((0..6).map(send)).await;
    world.sandbox.reaches("fcm", "accepted", 40).await;
    drop(first);

    let node = match second {
        Some(node) => node,
        None => world.node(&settings).await,
    };
    let mut success = 0;
    let mut capped = 0;
    for id in &ids {
        let stats = node.ended(id).await["stats"].take();
        success += stats["success"].as_u64().unwrap() as usize;
        capped += stats["cancellations"]["capped"].as_u64().unwrap_or(0) as usize;
    }
    assert_eq!((success, capped), (USERS * 2 * 2, USERS * 2 * 4));
    let mut got = BTreeMap::<_, BTreeSet<_>>::new();
    let messages = world.sandbox.http.get("/messages").await.ok();
    for message in messages
        .as_array()
        .unwrap()
        .iter()
        .filter(|message| message["broadcast"].is_string())
    {
        let payload = &message["payload"];
        let title = payload["notification"]["title"]
            .as_str()
            .or(payload["aps"]["alert"]["title"].as_str())
            .unwrap();
        got.entry(message["name"].as_str().unwrap().to_owned())
            .or_default()
            .insert(title.to_owned());
    }
    for user in 0..USERS {
        let [phone, tablet] = ["fcm", "apns"].map(|on| &got[&format!("{on}-{user}")]);
        assert!(
            phone.len() == 2 && phone == tablet,
            "user {user} got {phone:?} and {tablet:?}"
        );
    }
}

async fn a_cap_rolls_on_and_counts_a_device_without_a_user_by_itself(world: World) {
    let node = world.node(&[]).await;
    node.put_category("offers", json!({"cap": {"limit": 1, "per": "1h"}}))
        .await;
    node.import_all(
        "/v1/subscriptions/import",
        ndjson([device("one", ()), device("two", ()), device("ana", "ana")]),
    )
    .await;
    let inline = merged(
        offer(),
        json!({"audience": {"recipients": [{"fid": "inline"}]}}),
    );
    let mistyped = merged(
        offer(),
        json!({"template": true, "notification": {"title": "{{ nmae }}"}}),
    );
    for (broadcast, reached) in [
        (mistyped, 0),
        (offer(), 3),
        (offer(), 0),
        (inline.clone(), 1),
        (inline, 0),
    ] {
        assert_eq!(node.send(broadcast).await["stats"]["success"], reached);
    }
    node.call("DELETE", "/v1/users/ana", Value::Null).await.ok();
    node.register(device("ana", "ana")).await;
    assert_has(
        &node.send(offer()).await["stats"],
        json!({"success": 1, "cancellations": {"capped": 2}}),
    );

    node.put_category("offers", json!({"cap": {"limit": 1, "per": "1s"}}))
        .await;
    sleep_ms(1100).await;
    assert_eq!(node.send(offer()).await["stats"]["success"], 3);
}

/// A zone whose clock shows 08:00 at `moment`, a whole second. An offset may have seconds, so no
/// test waits a minute.
fn zone_with_morning_at(moment: i64) -> String {
    let seconds = (8 * 3600 - moment / 1000).rem_euclid(86_400);
    let (sign, seconds) = if seconds > 43_200 {
        ('-', 86_400 - seconds)
    } else {
        ('+', seconds)
    };
    format!(
        "{sign}{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

async fn quiet_hours_hold_by_zone_until_they_end_change_or_expire(world: World) {
    let node = world.node(&[("RETRY__GIVE_UP_AFTER", "1s")]).await;
    node.put_category(
        "offers",
        json!({"quiet_hours": {"from": "22:00", "until": "08:00"}}),
    )
    .await;
    let soon = now_ms() / 1000 * 1000 + 4000;
    let later = soon + 7_200_000;
    let past = soon - 7_200_000;
    for (name, morning) in [("awake", past), ("soon", soon), ("later", later)] {
        let registered = node.post(
            "/v1/subscriptions",
            merged(
                device(name, name),
                json!({"timezone": zone_with_morning_at(morning)}),
            ),
        );
        assert_eq!(registered.await.ok()["warnings"], Value::Null);
    }
    node.register(device("zoneless", "zoneless")).await;
    let by_default = merged(
        offer(),
        json!({"default_timezone": zone_with_morning_at(later + 60_000)}),
    );
    let id = node.start(by_default.clone()).await;
    let expiring = merged(
        by_default,
        json!({"audience": {"users": ["later"]}, "expires_at": rfc3339(soon)}),
    );
    let expiring = node.start(expiring).await;

    world.sandbox.reaches("fcm", "accepted", 2).await;
    let calls = world.sandbox.calls().await;
    assert_eq!(
        Vec::from_iter(calls.iter().map(|call| &call.name)),
        ["awake", "soon"]
    );
    assert!(
        calls[1].at >= soon,
        "it came {} ms early",
        soon - calls[1].at
    );
    assert_eq!(
        node.ended(&expiring).await["stats"]["failures"],
        json!({"expired": 1})
    );
    let shown = |time| format!("{:.3}", jiff::Timestamp::from_millisecond(time).unwrap());
    let waiting =
        json!([{"cause": "quiet_hours", "destination": "fcm", "until": shown(later + 60_000)}]);
    assert_has(
        &node.broadcast(&id).await,
        json!({"state": "sending", "waiting": waiting}),
    );
    let asleep = node.get("/v1/users/later/deliveries").await.ok()["items"][1].take();
    assert_has(
        &asleep,
        json!({"outcome": "pending", "waiting": "quiet_hours", "due_at": shown(later), "at": null}),
    );

    node.put_category("offers", json!({})).await;
    assert_eq!(node.ended(&id).await["stats"]["success"], 4);
}

async fn mutes_survive_registering_and_an_export(world: World) {
    let node = world.node(&[("APPS__COPY__API_KEY", "copy")]).await;
    let copy = node.with_key("copy");
    let both = json!(["a,b", "offers"]);
    for name in ["offers", "a%2Cb"] {
        node.put_category(name, json!({})).await;
    }
    let id = node
        .register(merged(device("phone", "ana"), json!({"muted": both})))
        .await;
    node.register(merged(
        device("new-phone", "ana"),
        json!({"previous": "phone"}),
    ))
    .await;
    node.call(
        "PATCH",
        "/v1/users/ana",
        json!({"muted": both, "attributes": {"muted": true}}),
    )
    .await
    .ok();
    for format in ["text/csv", "application/x-ndjson"] {
        for (export, import) in [
            ("subscriptions/export", "subscriptions/import"),
            ("export/users", "import/users"),
        ] {
            let file = Reply::to(
                node.request("GET", &format!("/v1/{export}"))
                    .header("accept", format),
            )
            .await
            .text();
            Reply::to(
                copy.request("POST", &format!("/v1/{import}"))
                    .header("content-type", format)
                    .body(file),
            )
            .await
            .ok();
        }
        let user = copy.get("/v1/users/ana").await.ok();
        assert_has(&user, json!({"muted": both, "attributes": {"muted": true}}));
        assert_eq!(user["subscriptions"][0]["muted"], both);
        copy.call("DELETE", "/v1/users/ana", Value::Null).await.ok();
    }
    node.register(device("new-phone", "bo")).await;
    assert_eq!(
        node.subscription(&id).await["muted"],
        json!([]),
        "the next user starts afresh"
    );
}
