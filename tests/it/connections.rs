//! Connections and credentials that fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

const QUICK: Settings = &[
    ("RETRY__INITIAL", "100ms"),
    ("RETRY__MAX", "500ms"),
    ("BREAKER__OPEN_FOR", "300ms"),
];

async fn with_faults(
    service: &str,
    faults: Value,
    recipients: usize,
    settings: Settings<'_>,
) -> (World, Node) {
    let world = World::on_sqlite().await;
    let node = world.node(&[QUICK, settings].concat()).await;
    node.populate(&world.sandbox, &[("fcm", "good", recipients)])
        .await;
    world.sandbox.faults(service, faults).await;
    (world, node)
}

#[tokio::test]
async fn the_pool_opens_connections_until_the_concurrency_fits() {
    let (world, node) = with_faults(
        "fcm",
        json!({"hang": true}),
        2000,
        &[("SEND__TIMEOUT", "60s")],
    )
    .await;
    let id = node.start(to_all()).await;
    world.sandbox.reaches("fcm", "unanswered", 950).await;
    world.sandbox.faults("fcm", json!({})).await;
    assert_eq!(node.ended(&id).await["stats"]["attempts"], 2000);
    assert!((10..=20).contains(&world.sandbox.count("fcm", "connections").await));
    assert_eq!(world.sandbox.count("oauth", "calls").await, 1);
}

#[tokio::test]
async fn streams_past_a_goaway_go_again_and_cost_no_attempt() {
    let (world, node) = with_faults(
        "fcm",
        json!({"goaway_after": 150}),
        3000,
        &[("RETRY__ATTEMPTS", "1")],
    )
    .await;
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"success": 3000, "attempts": 3000}),
    );
    world.sandbox.assert_each_got_one(3000).await;
    assert!(world.sandbox.count("fcm", "connections").await >= 20);
}

#[tokio::test]
async fn refused_streams_go_again_and_cost_no_attempt() {
    let (world, node) = with_faults(
        "fcm",
        json!({"refuse_every": 10}),
        1000,
        &[("RETRY__ATTEMPTS", "1")],
    )
    .await;
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"success": 1000, "attempts": 1000}),
    );
    assert!(world.sandbox.count("fcm", "refused_streams").await >= 100);
    assert_eq!(node.metric("broadcast_attempt_total", &[]).await, 1000.0);
}

#[tokio::test]
async fn a_reset_stream_is_retried() {
    let (world, node) = with_faults("fcm", json!({"reset_every": 20}), 1000, &[]).await;
    let calls_made = &node.send(to_all()).await["stats"];
    assert_has(
        calls_made,
        json!({"success": 1000, "attempts": world.sandbox.count("fcm", "calls").await}),
    );
    assert!(world.sandbox.count("fcm", "duplicates").await >= 50);
}

#[tokio::test]
async fn connections_that_are_cut_or_fall_silent_are_replaced() {
    let settings = &[("SEND__TIMEOUT", "1s"), ("SEND__CONCURRENCY", "20")];
    let (world, node) = with_faults("fcm", json!({"latency_ms": 20}), 2000, settings).await;
    let id = node.start(to_all()).await;
    for (accepted, fate) in [(200, "cut"), (800, "silence")] {
        world.sandbox.reaches("fcm", "accepted", accepted).await;
        world
            .sandbox
            .http
            .post(&format!("/connections/fcm/{fate}"), Value::Null)
            .await
            .ok();
    }
    assert_eq!(node.ended(&id).await["stats"]["success"], 2000);
    assert_eq!(world.sandbox.received().await.len(), 2000);
    assert!(world.sandbox.count("fcm", "connections").await >= 3);
}

#[tokio::test]
async fn a_connection_that_goes_dark_gets_no_call_after_its_first_timeout() {
    let (world, node) = with_faults("fcm", json!({}), 1, &[("SEND__TIMEOUT", "1s")]).await;
    assert_eq!(node.send(to_all()).await["stats"]["attempts"], 1);
    world
        .sandbox
        .http
        .post("/connections/fcm/silence", Value::Null)
        .await
        .ok();
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"success": 1, "attempts": 2}),
    );
}

#[tokio::test]
async fn a_stalled_handshake_opens_the_breaker_and_loses_nobody() {
    let (world, node) = with_faults(
        "fcm",
        json!({"stall_handshakes": true}),
        300,
        &[("SEND__TIMEOUT", "1s")],
    )
    .await;
    let id = node.start(to_all()).await;
    node.breaker_becomes("fcm", "open").await;
    world.sandbox.faults("fcm", json!({})).await;
    assert_eq!(node.ended(&id).await["stats"]["success"], 300);
    world.sandbox.assert_each_got_one(300).await;
}

#[tokio::test]
async fn a_stream_limit_that_shrinks_is_followed() {
    let settings = &[("RETRY__ATTEMPTS", "1"), ("SEND__CONCURRENCY", "50")];
    let (world, node) = with_faults("fcm", json!({"latency_ms": 20}), 2000, settings).await;
    let id = node.start(to_all()).await;
    world.sandbox.reaches("fcm", "accepted", 300).await;
    world
        .sandbox
        .faults("fcm", json!({"latency_ms": 20, "max_streams": 5}))
        .await;
    assert_has(
        &node.ended(&id).await["stats"],
        json!({"success": 2000, "attempts": 2000}),
    );
    assert!(world.sandbox.count("fcm", "connections").await >= 5);
}

#[tokio::test]
async fn apns_is_given_one_stream_first_and_few_connections() {
    let (world, node) = with_faults("apns", json!({"latency_ms": 50}), 0, &[]).await;
    node.populate(&world.sandbox, &[("apns", "good", 3000)])
        .await;
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"success": 3000, "attempts": 3000}),
    );
    assert!(world.sandbox.count("apns", "connections").await <= 5);
    assert_eq!(world.sandbox.count("apns", "refused_streams").await, 0);
}

#[tokio::test]
async fn a_token_endpoint_that_is_down_is_waited_for_and_not_flooded() {
    let (world, node) = with_faults("oauth", json!({"answer": {"status": 503}}), 1000, &[]).await;
    let began = now_ms();
    let id = node.start(to_all()).await;
    world.sandbox.reaches("oauth", "calls", 3).await;
    world.sandbox.faults("oauth", json!({})).await;
    assert_eq!(node.ended(&id).await["stats"]["success"], 1000);
    assert!(world.sandbox.count("oauth", "calls").await as i64 <= 1 + (now_ms() - began) / 500);
}

#[tokio::test]
async fn a_revoked_access_token_is_replaced_once() {
    let (world, node) = with_faults("fcm", json!({}), 1000, &[("RETRY__ATTEMPTS", "1")]).await;
    node.send(to_all()).await;
    world.sandbox.http.post("/revoke", Value::Null).await.ok();
    assert_eq!(node.send(to_all()).await["stats"]["success"], 1000);
    assert_eq!(world.sandbox.count("oauth", "calls").await, 2);
}

#[tokio::test]
async fn a_short_lived_access_token_is_renewed_in_time() {
    let (world, node) = with_faults(
        "oauth",
        json!({"token_life_seconds": 3}),
        500,
        &[("FCM__RATE", "100")],
    )
    .await;
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"success": 500, "attempts": 500}),
    );
    assert!(world.sandbox.count("oauth", "calls").await >= 2);
}

#[tokio::test]
async fn a_certificate_that_is_not_trusted_gets_no_message() {
    let (world, node) = with_faults(
        "push",
        json!({}),
        0,
        &[("CA_FILE", ""), ("RETRY__ATTEMPTS", "1")],
    )
    .await;
    let ended = node
        .send(hello(
            json!({"recipients": [world.sandbox.address("push", "good")]}),
        ))
        .await;
    let delivery = &node.deliveries(&ended).await[0];
    assert!(
        delivery["provider_message"]
            .as_str()
            .unwrap()
            .contains("certificate"),
        "{delivery}"
    );
    assert!(world.sandbox.calls().await.is_empty());
}

#[tokio::test]
async fn https_proxy_and_no_proxy_are_honoured() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let tunnels = Arc::new(AtomicUsize::new(0));
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    let opened = tunnels.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            opened.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(async move {
                let mut client = BufReader::new(socket);
                let mut head = String::new();
                while client.read_line(&mut head).await.unwrap() > 2 {}
                let mut server = TcpStream::connect(head.split(' ').nth(1).unwrap())
                    .await
                    .unwrap();
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
                tokio::io::copy_bidirectional(&mut client, &mut server)
                    .await
                    .ok();
            });
        }
    });
    let world = World::on_sqlite().await;
    let recipients =
        ["fcm", "http1_push", "apns"].map(|service| world.sandbox.address(service, "good"));
    // The four tunnels go to the three providers and the token endpoint.
    for (bypassed, expected) in [("example.com", 4), ("127.0.0.1", 0)] {
        let mut command = world.serve(&[]);
        command.env("HTTPS_PROXY", &proxy).env("NO_PROXY", bypassed);
        let ended = World::launch(command)
            .await
            .send(hello(json!({"recipients": recipients})))
            .await;
        assert_eq!(
            (
                &ended["stats"]["success"],
                tunnels.swap(0, Ordering::Relaxed)
            ),
            (&json!(3), expected)
        );
    }
}
