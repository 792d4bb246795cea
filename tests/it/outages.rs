//! Providers that fail, throttle and hang.

use serde_json::json;

use crate::support::*;

on_every_store!(
    an_outage_sees_one_wave_and_then_everyone_gets_one_message,
    an_outage_that_outlasts_the_deadline_ends_the_broadcast,
    a_hold_survives_a_restart_and_stops_the_clock_for_giving_up,
);

pub const QUICK: Settings = &[
    ("RETRY__INITIAL", "300ms"),
    ("BREAKER__OPEN_FOR", "500ms"),
    ("SEND__CONCURRENCY", "200"),
];

async fn an_outage_sees_one_wave_and_then_everyone_gets_one_message(world: World) {
    let node = world.node(QUICK).await;
    node.populate(&world.sandbox, &[("fcm", "good", 2500)])
        .await;
    world
        .sandbox
        .faults("fcm", json!({"answer": {"status": 500}}))
        .await;
    let id = node.start(to_all()).await;
    let began = now_ms();
    node.breaker_becomes("fcm", "open").await;
    node.waits_for(&id, "breaker_open").await;
    sleep_ms(2500).await;
    world.sandbox.faults("fcm", json!({})).await;
    let rounds_of_probes = (now_ms() - began) as usize / 500;

    assert_has(
        &node.ended(&id).await["stats"],
        json!({"total": 2500, "success": 2500}),
    );
    world.sandbox.assert_each_got_one(2500).await;
    let in_outage = world
        .sandbox
        .calls()
        .await
        .iter()
        .filter(|call| call.status == 500)
        .count();
    // The bound adds up the calls in flight, those that open the breaker, and the probes.
    assert!(
        (100..=200 + 100 + 10 * rounds_of_probes).contains(&in_outage),
        "{in_outage} calls in the outage"
    );
    assert_eq!(
        node.metric("fanfare_retries_total", &["fcm"]).await,
        in_outage as f64
    );
    assert_eq!(
        node.metric("fanfare_breaker_state", &["fcm", "closed"])
            .await,
        1.0
    );
}

async fn an_outage_that_outlasts_the_deadline_ends_the_broadcast(world: World) {
    let node = world
        .node(&[QUICK, &[("RETRY__GIVE_UP_AFTER", "2s")]].concat())
        .await;
    node.populate(&world.sandbox, &[("fcm", "good", 3000)])
        .await;
    world
        .sandbox
        .faults("fcm", json!({"answer": {"status": 500}}))
        .await;
    let began = now_ms();
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"total": 3000, "failures": {"unavailable": 3000}}),
    );
    assert!(now_ms() - began >= 2000);
    assert!(world.sandbox.count("fcm", "calls").await < 1000);
    assert_eq!(
        node.metric("broadcast_failed_total", &["unavailable"])
            .await,
        3000.0
    );

    world.sandbox.faults("fcm", json!({})).await;
    let next = node
        .send(hello(
            json!({"recipients": [world.sandbox.address("fcm", "next")]}),
        ))
        .await;
    assert_eq!(
        next["stats"]["success"], 1,
        "an old outage must not cost a new broadcast its try"
    );
}

#[tokio::test]
async fn a_hung_push_service_holds_up_no_other_destination() {
    let world = World::on_sqlite().await;
    let node = world.node(&[("SEND__TIMEOUT", "10m")]).await;
    let others = ["fcm", "other_push", "http1_push", "apns"].map(|service| (service, "good", 100));
    node.populate(
        &world.sandbox,
        &[&[("push", "hanging", 3000)], &others[..]].concat(),
    )
    .await;
    let id = node.start(to_all()).await;
    let others_done = async || {
        Some(node.broadcast(&id).await).filter(|broadcast| broadcast["stats"]["success"] == 400)
    };
    assert_has(
        &eventually("the others", others_done).await["stats"],
        json!({"failed": 0, "pending": 3000}),
    );
    assert!(world.sandbox.count("push", "peak_unanswered").await <= 1000);

    world.sandbox.reaches("push", "unanswered", 950).await;
    let small = node
        .send(hello(
            json!({"recipients": [world.sandbox.address("push", "urgent")]}),
        ))
        .await;
    assert_eq!(
        small["stats"]["success"], 1,
        "a small send has permits of its own"
    );
}

async fn a_hold_survives_a_restart_and_stops_the_clock_for_giving_up(world: World) {
    let settings = &[("RETRY__GIVE_UP_AFTER", "1s")];
    let node = world.node(settings).await;
    node.populate(&world.sandbox, &[("fcm", "good", 300)]).await;
    node.change_destination("fcm", json!({"held": true, "rate": 900}))
        .await;
    let id = node.start(to_all()).await;
    drop(node);
    let node = world.node(settings).await;
    sleep_ms(2000).await;
    assert_has(
        &node.destination("fcm").await,
        json!({"state": "open", "held": true, "rate": 900.0}),
    );
    assert_eq!(world.sandbox.count("fcm", "calls").await, 0);
    assert_has(
        &node
            .change_destination("fcm", json!({"held": false, "rate": null}))
            .await,
        json!({"rate": 0.0}),
    );
    assert_eq!(node.ended(&id).await["stats"]["success"], 300);
}

#[tokio::test]
async fn retries_back_off_and_keep_to_retry_after_in_both_spellings() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[("RETRY__INITIAL", "200ms"), ("RETRY__ATTEMPTS", "4")])
        .await;
    node.populate(
        &world.sandbox,
        &[
            ("fcm", "seconds", 1),
            ("push", "date", 1),
            ("apns", "failing", 1),
        ],
    )
    .await;
    let until = (now_ms() / 1000 + 3) * 1000;
    let date = httpdate::fmt_http_date(
        std::time::UNIX_EPOCH + std::time::Duration::from_millis(until as u64),
    );
    let throttled = |after: &str| json!([{"status": 429, "headers": {"retry-after": after}}]);
    world
        .sandbox
        .scripts(json!({"seconds-fcm-0": throttled("2"), "date-push-0": throttled(&date)}))
        .await;
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"success": 2, "failures": {"unavailable": 1}, "attempts": 8}),
    );

    let calls = world.sandbox.calls().await;
    let times = |name| {
        Vec::from_iter(
            calls
                .iter()
                .filter(|call| call.name.starts_with(name))
                .map(|call| call.at),
        )
    };
    assert!(times("seconds")[1] - times("seconds")[0] >= 2000);
    assert!(times("date")[1] >= until);
    for (pair, least) in times("failing").windows(2).zip([140, 280, 560]) {
        assert!(pair[1] - pair[0] >= least, "{pair:?}");
    }
}

#[tokio::test]
async fn a_project_wide_429_pauses_the_destination_and_costs_no_attempt() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[("RETRY__ATTEMPTS", "1"), ("SEND__CONCURRENCY", "10")])
        .await;
    node.populate(&world.sandbox, &[("fcm", "good", 500)]).await;
    let answer = merged(
        crate::answers::project_quota(),
        json!({"headers": {"retry-after": "3"}}),
    );
    world.sandbox.faults("fcm", json!({"answer": answer})).await;
    let id = node.start(to_all()).await;
    eventually("the pause", async || {
        node.destination("fcm").await["paused_until"]
            .as_str()
            .map(drop)
    })
    .await;
    world.sandbox.faults("fcm", json!({})).await;
    assert!(node.waits_for(&id, "throttled").await["until"].is_string());
    assert_eq!(node.ended(&id).await["stats"]["success"], 500);
    let calls = world.sandbox.calls().await;
    assert!(
        calls
            .iter()
            .filter(|call| call.at < calls[0].at + 3000)
            .count()
            <= 10
    );
}

#[tokio::test]
async fn the_budget_keeps_retries_from_multiplying_the_traffic() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[
            ("RETRY__INITIAL", "20ms"),
            ("BREAKER__WINDOW", "1h"),
            ("BREAKER__MIN_CALLS", "100000"),
        ])
        .await;
    node.populate(&world.sandbox, &[("fcm", "failing", 1000)])
        .await;
    let began = now_ms();
    node.start(to_all()).await;
    world.sandbox.reaches("fcm", "calls", 1000).await;
    sleep_ms(2000).await;
    let retries = world.sandbox.count("fcm", "calls").await as i64 - 1000;
    assert!(
        (1..=200 + 10 + (now_ms() - began) / 100).contains(&retries),
        "{retries} retries"
    );
}

#[tokio::test]
async fn retries_of_throttled_devices_do_not_pause_the_destination() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[("RETRY__INITIAL", "20ms"), ("RETRY__ATTEMPTS", "3")])
        .await;
    node.populate(&world.sandbox, &[("apns", "good", 400)])
        .await;
    world
        .sandbox
        .faults("apns", json!({"answer": {"status": 429}}))
        .await;
    let id = node.start(to_all()).await;
    let has_ended = async || {
        assert_eq!(
            node.destination("apns:production").await["paused_until"],
            json!(null)
        );
        Some(node.broadcast(&id).await).filter(|broadcast| broadcast["state"] != "sending")
    };
    let ended = eventually("the end", has_ended).await;
    assert_has(
        &ended["stats"],
        json!({"failures": {"throttled": 400}, "attempts": 1200}),
    );
}

#[tokio::test]
async fn a_destination_that_throttles_nine_calls_in_ten_is_paused() {
    let world = World::on_sqlite().await;
    let node = world.node(&[("SEND__CONCURRENCY", "20")]).await;
    let name = |number: usize| {
        format!(
            "{}-{number}",
            if number.is_multiple_of(10) {
                "good"
            } else {
                "throttled"
            }
        )
    };
    let recipients =
        Vec::from_iter((0..2000).map(|number| world.sandbox.address("apns", &name(number))));
    node.start(hello(json!({"recipients": recipients}))).await;
    eventually("the pause", async || {
        node.destination("apns:production").await["paused_until"]
            .as_str()
            .map(drop)
    })
    .await;
    assert!(world.sandbox.count("apns", "calls").await < 700);
}
