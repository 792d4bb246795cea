//! Scheduling, pacing, pausing, expiring and replacing.

use serde_json::json;

use crate::support::*;

on_every_store!(
    a_broadcast_is_scheduled_paced_paused_resumed_and_cancelled,
    a_scheduled_broadcast_lists_its_audience_when_it_starts,
    local_time_waits_for_each_zone_and_holds_nothing_meanwhile,
    whoever_is_not_reached_in_time_expires,
    a_replacement_cancels_the_rest_and_takes_the_tag,
);

async fn a_broadcast_is_scheduled_paced_paused_resumed_and_cancelled(world: World) {
    let node = world.node(&[FEW_IN_FLIGHT]).await;
    let sandbox = &world.sandbox;
    node.populate(
        sandbox,
        &[
            ("fcm", "good", 3000),
            ("push", "good", 1000),
            ("apns", "good", 1000),
        ],
    )
    .await;
    let start = now_ms() + 3000;
    let id = node
        .start(merged(
            to_all(),
            json!({"send_at": rfc3339(start), "rate": 500}),
        ))
        .await;
    assert_eq!(node.broadcast(&id).await["state"], "scheduled");
    sandbox.reaches("fcm", "calls", 300).await;
    assert_eq!(node.steer(&id, "pause").await.ok()["state"], "paused");
    sleep_ms(1000).await;
    let before = sandbox.calls().await.len();

    node.stop().await;
    let node = world.node(&[]).await;
    sleep_ms(1000).await;
    assert_eq!(
        (
            sandbox.calls().await.len(),
            &node.broadcast(&id).await["state"]
        ),
        (before, &json!("paused"))
    );
    assert_eq!(node.steer(&id, "resume").await.ok()["state"], "sending");
    sandbox
        .reaches("fcm", "calls", sandbox.count("fcm", "calls").await + 300)
        .await;
    node.steer(&id, "cancel").await.ok();

    let ended = node.ended(&id).await;
    let calls = sandbox.calls().await;
    assert_has(
        &ended["stats"],
        json!({"total": 5000, "success": calls.len(), "cancelled": 5000 - calls.len()}),
    );
    assert!(ended["state"] == "cancelled" && calls.len() < 4000 && calls[0].at >= start);
    sandbox.assert_each_got_one(calls.len()).await;
    assert!(sandbox.busiest_second().await <= 600);
    node.steer(&id, "pause")
        .await
        .refused(409, "broadcast_ended");
}

async fn a_scheduled_broadcast_lists_its_audience_when_it_starts(world: World) {
    let settings = &[("RETRY__GIVE_UP_AFTER", "500ms")];
    let node = world.node(settings).await;
    let at = |milliseconds| {
        merged(
            to_all(),
            json!({"send_at": rfc3339(now_ms() + milliseconds)}),
        )
    };
    let soon = node.start(at(4000)).await;
    let never = node.start(at(36_000_000)).await;
    node.populate(&world.sandbox, &[("fcm", "good", 10)]).await;
    drop(node);
    let node = world.node(settings).await;
    assert_eq!(node.ended(&soon).await["stats"]["success"], 10);
    world.sandbox.assert_each_got_one(10).await;
    node.steer(&never, "cancel").await.ok();
    assert_eq!(node.ended(&never).await["state"], "cancelled");
    assert_eq!(node.send(at(-60_000)).await["stats"]["success"], 10);
}

async fn local_time_waits_for_each_zone_and_holds_nothing_meanwhile(world: World) {
    let node = world.node(&[("RETRY__GIVE_UP_AFTER", "200ms")]).await;
    for (name, zone) in [
        ("kolkata", Some("Asia/Kolkata")),
        ("seoul", Some("Asia/Seoul")),
        ("unknown", None),
    ] {
        node.register(merged(
            world.sandbox.address("fcm", name),
            json!({"timezone": zone}),
        ))
        .await;
    }
    // In Kolkata that is in about two hours.
    let due = (now_ms() / 60_000 + 120) * 60_000;
    let wall_clock = &rfc3339(due + 330 * 60_000)[11..16];
    let id = node
        .start(merged(
            to_all(),
            json!({"local_time": wall_clock, "default_timezone": "Asia/Kathmandu"}),
        ))
        .await;
    sleep_ms(1000).await;
    let waiting = node.broadcast(&id).await;
    let times: Vec<_> = (node.deliveries(&waiting).await.iter())
        .map(|delivery| {
            delivery["due_at"]
                .as_str()
                .unwrap()
                .parse::<jiff::Timestamp>()
                .unwrap()
                .as_millisecond()
        })
        .collect();
    assert_eq!(
        times,
        [0, 24 * 60 - 210, -15].map(|minutes| due + minutes * 60_000)
    );
    assert_has(
        &node.destination("fcm").await,
        json!({"in_flight": 0, "connections": 0}),
    );
    node.steer(&id, "cancel").await.ok();
    assert_has(
        &node.ended(&id).await["stats"],
        json!({"cancelled": 3, "attempts": 0}),
    );
}

/// It waits for the next whole minute, since `local_time` has no seconds.
#[tokio::test]
async fn local_time_delivers_in_the_zone_whose_time_has_come() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    for (name, zone) in [("kolkata", "Asia/Kolkata"), ("seoul", "Asia/Seoul")] {
        node.register(merged(
            world.sandbox.address("fcm", name),
            json!({"timezone": zone}),
        ))
        .await;
    }
    let due = (now_ms() + 3000) / 60_000 * 60_000 + 60_000;
    let id = node
        .start(merged(
            to_all(),
            json!({"local_time": &rfc3339(due + 330 * 60_000)[11..16]}),
        ))
        .await;
    world.sandbox.reaches("fcm", "accepted", 1).await;
    let calls = world.sandbox.calls().await;
    assert!(
        calls.len() == 1 && calls[0].name == "kolkata" && (due..due + 5000).contains(&calls[0].at),
        "{calls:?}"
    );
    node.steer(&id, "cancel").await.ok();
    assert_has(
        &node.ended(&id).await["stats"],
        json!({"success": 1, "cancelled": 1}),
    );
}

async fn whoever_is_not_reached_in_time_expires(world: World) {
    let node = world.node(&[]).await;
    node.populate(
        &world.sandbox,
        &[("fcm", "good", 2500), ("apns", "good", 5)],
    )
    .await;
    node.change_destination("apns:production", json!({"held": true}))
        .await;
    let expiry = now_ms() + 5000;
    let ended = node
        .send(merged(
            to_all(),
            json!({"expires_at": rfc3339(expiry), "rate": 50}),
        ))
        .await;
    let calls = world.sandbox.calls().await;
    assert_has(
        &ended["stats"],
        json!({"success": calls.len(), "failures": {"expired": 2505 - calls.len()}}),
    );
    assert!(calls.last().unwrap().at < expiry + 500);
    let messages = world.sandbox.http.get("/messages").await.ok();
    let life = |message: &serde_json::Value| {
        let ttl: i64 = message["payload"]["android"]["ttl"]
            .as_str()
            .unwrap()
            .trim_end_matches('s')
            .parse()
            .unwrap();
        assert!(
            ttl == 0 || message["at"].as_i64().unwrap() + ttl * 1000 <= expiry,
            "{message}"
        );
        ttl
    };
    let longest = messages
        .as_array()
        .unwrap()
        .iter()
        .filter(|message| message["service"] == "fcm")
        .map(life)
        .max();
    assert!(
        longest >= Some(1),
        "the first messages have seconds to live"
    );
}

async fn a_replacement_cancels_the_rest_and_takes_the_tag(world: World) {
    let node = world.node(&[]).await;
    node.populate(&world.sandbox, &[("push", "good", 200)])
        .await;
    let mistake = node.start(merged(to_all(), json!({"rate": 5}))).await;
    world.sandbox.reaches("push", "calls", 1).await;
    assert_eq!(
        node.send(merged(to_all(), json!({"replaces": mistake})))
            .await["stats"]["success"],
        200
    );
    assert_eq!(node.ended(&mistake).await["state"], "cancelled");
    assert_eq!(
        world.sandbox.message("good-push-199").await["payload"]["notification"]["tag"],
        mistake
    );
}

#[tokio::test]
async fn the_rate_changes_in_flight() {
    let world = World::on_sqlite().await;
    let node = world.node(&[FEW_IN_FLIGHT]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 500)]).await;
    let id = node.start(merged(to_all(), json!({"rate": 0.001}))).await;
    world.sandbox.reaches("fcm", "calls", 1).await;
    let patch = async |change| {
        node.call("PATCH", &format!("/v1/broadcasts/{id}"), change)
            .await
    };
    patch(json!({"rate": 0})).await.refused(422, "invalid_rate");
    patch(json!({})).await.refused(422, "invalid_value");
    assert_eq!(world.sandbox.count("fcm", "calls").await, 1);
    assert_eq!(patch(json!({"rate": 250})).await.ok()["rate"], 250.0);
    assert_eq!(node.ended(&id).await["stats"]["success"], 500);
    assert!(world.sandbox.busiest_second().await <= 300);
}

#[tokio::test]
async fn more_paced_broadcasts_than_places_keep_their_rates_and_let_others_by() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 2)]).await;
    for _ in 0..30 {
        futures::future::join_all(
            (0..20).map(|_| node.start(merged(to_all(), json!({"rate": 0.001})))),
        )
        .await;
    }
    world.sandbox.reaches("fcm", "calls", 600).await;
    assert_eq!(node.send(to_all()).await["stats"]["success"], 2);
    sleep_ms(5000).await;
    assert_eq!(world.sandbox.count("fcm", "calls").await, 602);
}
