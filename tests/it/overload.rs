//! Rates, windows and the backlog.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

on_every_store!(
    a_full_backlog_refuses_and_recovers,
    a_full_backlog_can_drop_its_oldest,
    reminders_have_a_limit_of_their_own_and_crowd_out_no_order,
    a_reminder_at_a_local_time_crowds_out_no_order,
);

async fn a_full_backlog_refuses_and_recovers(world: World) {
    let node = world.node(&[("INTAKE__BACKLOG", "3")]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 1)]).await;
    node.change_destination("fcm", json!({"held": true})).await;
    let replies =
        futures::future::join_all((0..10).map(|_| node.post("/v1/broadcasts", to_all()))).await;
    let (accepted, refused): (Vec<_>, Vec<_>) =
        replies.into_iter().partition(|reply| reply.status == 202);
    assert_eq!(accepted.len(), 3);
    refused
        .into_iter()
        .for_each(|reply| drop(reply.refused(429, "backlog_full")));
    assert_eq!(
        node.metric("fanfare_intake_refused_total", &["backlog_full"])
            .await,
        7.0
    );

    node.change_destination("fcm", json!({"held": false})).await;
    node.ended(&id_of(&accepted[0].body)).await;
    node.start(to_all()).await;
}

async fn a_full_backlog_can_drop_its_oldest(world: World) {
    let node = world
        .node(&[
            ("INTAKE__BACKLOG", "2"),
            ("INTAKE__OVERFLOW", "drop_oldest"),
        ])
        .await;
    node.populate(&world.sandbox, &[("fcm", "good", 1)]).await;
    node.change_destination("fcm", json!({"held": true})).await;
    let ids = [
        node.start(to_all()).await,
        node.start(to_all()).await,
        node.start(to_all()).await,
    ];
    assert_has(&node.ended(&ids[0]).await["stats"], json!({"cancelled": 1}));
    node.change_destination("fcm", json!({"held": false})).await;
    for id in &ids[1..] {
        assert_eq!(node.ended(id).await["state"], "finished");
    }
}

async fn reminders_have_a_limit_of_their_own_and_crowd_out_no_order(world: World) {
    let settings = [("INTAKE__BACKLOG", "1"), ("INTAKE__SCHEDULED", "3")];
    let node = world.node(&settings).await;
    node.register(device("phone", "ana")).await;
    node.hold_fcm(true).await;
    let reminder = merged(to_all(), json!({"send_at": in_an_hour()}));
    for _ in 0..2 {
        node.start(reminder.clone()).await;
    }
    node.start(to_all()).await;
    node.post("/v1/broadcasts", to_all())
        .await
        .refused(429, "backlog_full");
    // A replacement takes the place of the one that it replaces, so it is accepted at the limit too.
    for _ in 0..2 {
        node.start(merged(reminder.clone(), json!({"reference": "cart"})))
            .await;
    }
    let detail = node
        .post("/v1/broadcasts", reminder)
        .await
        .refused(429, "backlog_full");
    assert!(detail.contains("intake.scheduled"), "{detail}");
}

async fn a_reminder_at_a_local_time_crowds_out_no_order(world: World) {
    let node = world.node(&[("INTAKE__BACKLOG", "1")]).await;
    node.register(device("phone", "ana")).await;
    let next_week = rfc3339(now_ms() + 7 * 86_400_000);
    let timing = json!({"local_date": next_week[..10], "local_time": "09:00"});
    let reminder = merged(to_all(), timing);
    node.start(reminder.clone()).await;
    // This one is listed by the planner, and not as it is accepted.
    let soon = json!({"send_at": rfc3339(now_ms() + 500)});
    let listed_later = node.start(merged(reminder, soon)).await;
    let is_listed = async || {
        node.broadcast(&listed_later).await["first_due_at"]
            .as_str()
            .map(drop)
    };
    eventually("the listing", is_listed).await;

    let counts_are = async |started, scheduled| {
        let backlog = node.metric("fanfare_backlog_broadcasts", &[]).await;
        let waiting = node.metric("fanfare_scheduled_broadcasts", &[]).await;
        (backlog == started && waiting == scheduled).then_some(())
    };
    assert_eq!(node.send(to_all()).await["stats"]["success"], 1);
    eventually("the counts", async || counts_are(0.0, 2.0).await).await;

    // One whose local time has come is in the backlog like any other.
    node.hold_fcm(true).await;
    let now = rfc3339(now_ms());
    let due = merged(
        to_all(),
        json!({"local_date": now[..10], "local_time": now[11..16]}),
    );
    node.start(due.clone()).await;
    node.post("/v1/broadcasts", due)
        .await
        .refused(429, "backlog_full");
}

/// Sends half of a body and then nothing.
async fn stall(node: &Node, bytes: usize) -> TcpStream {
    let mut socket = TcpStream::connect(node.url.trim_start_matches("http://"))
        .await
        .unwrap();
    let head =
        format!("POST /v1/broadcasts HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {KEY}\r\n");
    socket
        .write_all(
            format!(
                "{head}Content-Length: {}\r\n\r\n{}",
                2 * bytes,
                " ".repeat(bytes)
            )
            .as_bytes(),
        )
        .await
        .unwrap();
    socket
}

#[tokio::test]
async fn stalled_callers_get_a_share_of_the_window_and_then_a_refusal() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[("INTAKE__WINDOW", "64KiB"), ("INTAKE__WAIT", "200ms")])
        .await;
    let window_holds = async |bytes| {
        (node.metric("fanfare_intake_window_bytes", &[]).await == bytes).then_some(())
    };
    let mut stalled = vec![stall(&node, 100_000).await];
    eventually("one share", async || window_holds(16_384.0).await).await;
    node.start(to_all()).await;

    for _ in 0..3 {
        stalled.push(stall(&node, 100_000).await);
    }
    eventually("a full window", async || window_holds(65_536.0).await).await;
    node.post("/v1/broadcasts", to_all())
        .await
        .refused(429, "intake_full");
    node.get("/v1/broadcasts").await.ok();

    for mut socket in stalled {
        let mut reply = String::new();
        socket.read_to_string(&mut reply).await.unwrap();
        assert!(
            reply.starts_with("HTTP/1.1 408") && reply.contains("body_stalled"),
            "{reply}"
        );
    }
    let larger_than_the_window = format!("{}{}", to_all(), " ".repeat(200_000));
    let send = |_| {
        Reply::to(
            node.request("POST", "/v1/broadcasts")
                .body(larger_than_the_window.clone()),
        )
    };
    assert!(
        futures::future::join_all((0..4).map(send))
            .await
            .iter()
            .all(|reply| reply.status == 202)
    );
}

#[tokio::test]
async fn the_api_has_a_rate_limit() {
    let world = World::on_sqlite().await;
    let node = world.node(&[("INTAKE__RATE", "5")]).await;
    let began = now_ms();
    let replies = futures::future::join_all((0..100).map(|_| node.get("/v1/app"))).await;
    let (served, mut refused): (Vec<_>, Vec<_>) =
        replies.into_iter().partition(|reply| reply.status == 200);
    assert!(
        (5..=6 + (now_ms() - began) / 200).contains(&(served.len() as i64)),
        "{} served",
        served.len()
    );
    refused.pop().unwrap().refused(429, "rate_limited");
    node.get("/readyz").await.ok();
}

#[tokio::test]
async fn the_window_bounds_the_bytes_that_are_unanswered() {
    let world = World::on_sqlite().await;
    let large = merged(to_all(), json!({"data": {"text": "x".repeat(3000)}}));
    for (window, recipients, peak) in [("64KiB", 600, 50_000..=65_536), ("100B", 10, 3000..=4096)] {
        let node = world.node(&[("SEND__WINDOW", window)]).await;
        node.populate(&world.sandbox, &[("fcm", window, recipients)])
            .await;
        world.sandbox.faults("fcm", json!({"latency_ms": 50})).await;
        world.sandbox.forget().await;
        let ended = node
            .send(merged(
                large.clone(),
                json!({"audience": {"topics": [window]}}),
            ))
            .await;
        assert_eq!(ended["stats"]["success"], recipients);
        let seen = world.sandbox.count("fcm", "peak_unanswered_bytes").await;
        assert!(
            peak.contains(&seen),
            "{seen} bytes under a window of {window}"
        );
    }
}

#[tokio::test]
async fn the_rate_ramps_up_from_a_tenth() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[("FCM__RATE", "400"), ("FCM__RAMP", "4s"), FEW_IN_FLIGHT])
        .await;
    node.populate(&world.sandbox, &[("fcm", "good", 1500)])
        .await;
    node.send(to_all()).await;
    let calls = world.sandbox.calls().await;
    // In the first second, the rate rises from 40 to 130 calls a second.
    let in_first_second = calls
        .iter()
        .filter(|call| call.at < calls[0].at + 1000)
        .count();
    assert!(in_first_second <= 130, "{in_first_second}");
    let busiest = world.sandbox.busiest_second().await;
    assert!((2 * in_first_second..=480).contains(&busiest), "{busiest}");
}

#[tokio::test]
async fn a_large_broadcast_takes_nobody_elses_turn() {
    let world = World::on_sqlite().await;
    let node = world.node(&[("FCM__RATE", "200")]).await;
    node.populate(
        &world.sandbox,
        &[
            ("fcm", "large", 10_000),
            ("fcm", "medium", 200),
            ("fcm", "small", 1),
        ],
    )
    .await;
    let large = node.start(to_topic("large")).await;
    world.sandbox.reaches("fcm", "calls", 10).await;
    node.send(to_topic("small")).await;
    node.send(to_topic("medium")).await;
    let sent_meanwhile = node.broadcast(&large).await["stats"]["success"]
        .as_u64()
        .unwrap();
    assert!(
        sent_meanwhile < 900,
        "the others must not wait even for its first batch: {sent_meanwhile}"
    );
}
