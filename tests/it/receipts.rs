//! Tracked broadcasts, and what devices report of them.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    every_channel_carries_a_receipt_that_counts_once_and_only_for_its_app,
    early_and_repeated_receipts_are_exact_through_a_kill,
    a_purged_broadcasts_receipt_is_dropped,
);

const ROUTE: &str = "/v1/public/default/receipts";

fn tracked() -> Value {
    merged(to_all(), json!({"track": true}))
}

/// Returns the receipt that each recipient got, by the recipient's name.
pub async fn receipts(sandbox: &Sandbox) -> BTreeMap<String, String> {
    let receipt = |message: &Value| {
        let found = message["payload"]["receipt"]
            .as_str()
            .or(message["payload"]["data"]["receipt"].as_str());
        Some((message["name"].as_str()?.to_owned(), found?.to_owned()))
    };
    sandbox
        .messages()
        .await
        .iter()
        .filter_map(receipt)
        .collect()
}

pub async fn report(node: &Node, receipt: &str, event: &str) -> Reply {
    node.with_key("")
        .post(ROUTE, json!({"receipt": receipt, "event": event}))
        .await
}

async fn every_channel_carries_a_receipt_that_counts_once_and_only_for_its_app(world: World) {
    let node = world
        .node(&[("APPS__SHOP__API_KEY", "shop"), ("PUBLIC__RATE", "1")])
        .await;
    for service in ["fcm", "apns", "push"] {
        node.register(merged(
            world.sandbox.address(service, service),
            json!({"user": "ana"}),
        ))
        .await;
    }
    assert_eq!(node.send(to_all()).await["engagement"], Value::Null);
    assert!(receipts(&world.sandbox).await.is_empty());
    let sent = node
        .send(merged(
            tracked(),
            json!({"notification": {"title": "Hi", "url": "https://shop.example/"}}),
        ))
        .await;
    let of = receipts(&world.sandbox).await;
    assert!(
        BTreeSet::from_iter(of.values()).len() == 3
            && of.values().all(|receipt| receipt.len() <= 64)
    );
    assert_eq!(
        world.sandbox.message("push").await["payload"]["receipt"],
        of["push"]
    );

    let click = |action| json!({"receipt": of["push"], "event": "clicked", "action": action});
    for action in ["$buy", "later"] {
        let reply = Reply::to(
            node.with_key("")
                .request("POST", ROUTE)
                .header("origin", "https://any.example")
                .json(&click(action)),
        )
        .await;
        assert_eq!(
            (
                reply.status,
                reply.headers["access-control-allow-origin"]
                    .to_str()
                    .unwrap()
            ),
            (204, "*")
        );
    }
    for name in ["push", "fcm", "fcm"] {
        assert_eq!(report(&node, &of[name], "received").await.status, 204);
    }
    assert_eq!(
        node.call("OPTIONS", ROUTE, Value::Null).await.headers["access-control-allow-headers"],
        "content-type"
    );
    node.post("/v1/public/shop/receipts", click(""))
        .await
        .refused(403, "invalid_receipt");
    for forged in ["", "é", &of["apns"][1..], &of["apns"].to_lowercase()] {
        report(&node, forged, "clicked")
            .await
            .refused(403, "invalid_receipt");
    }
    report(&node, &of["apns"], "opened")
        .await
        .refused(422, "invalid_value");
    node.post(
        "/v1/broadcasts",
        merged(tracked(), json!({"data": {"receipt": 1}})),
    )
    .await
    .refused(422, "reserved_data_key");

    assert_eq!(
        node.broadcast(&id_of(&sent)).await["engagement"],
        json!({"received": 2, "clicked": 1})
    );
    assert_eq!(
        node.metric("fanfare_engagement_total", &["received"]).await,
        2.0
    );
    for (filter, channels) in [
        ("received", json!(["fcm", "webpush"])),
        ("clicked", json!(["webpush"])),
        ("none", json!(["apns"])),
    ] {
        let found = node
            .list(&format!(
                "/v1/broadcasts/{}/deliveries?limit=1&engagement={filter}",
                id_of(&sent)
            ))
            .await;
        assert_eq!(
            Value::from_iter(found.iter().map(|one| one["channel"].clone())),
            channels
        );
    }
    let clicked = node.get("/v1/users/ana/deliveries").await.ok()["items"][0].take();
    assert!(
        clicked["clicked_at"].is_string() && clicked["received_at"] == clicked["clicked_at"],
        "{clicked}"
    );
    assert_eq!(clicked["clicked_action"], "$buy");
}

async fn early_and_repeated_receipts_are_exact_through_a_kill(world: World) {
    const DEVICES: usize = 600;
    let settings = [("SEND__TIMEOUT", "80s")];
    let first = world.node(&settings).await;
    let mut second = None;
    if !world.store.starts_with("sqlite") {
        second = Some(world.node(&settings).await);
    }
    first
        .populate(
            &world.sandbox,
            &[("fcm", "good", DEVICES / 2), ("apns", "good", DEVICES / 2)],
        )
        .await;
    world.sandbox.faults("fcm", json!({"hang": true})).await;
    let id = first.start(tracked()).await;
    let all = eventually("the messages", async || {
        Some(receipts(&world.sandbox).await).filter(|all| all.len() == DEVICES)
    })
    .await;
    let all = Vec::from_iter(all.into_values());

    // Every third device clicks, and says so before it says that it received. Each report is made
    // twice.
    let events = |number: usize| {
        if number.is_multiple_of(3) {
            ["clicked", "received"].repeat(2)
        } else {
            ["received"].repeat(2)
        }
    };
    let reports = Vec::from_iter(
        (0..DEVICES)
            .flat_map(|number| events(number).into_iter().map(move |event| (number, event))),
    );
    let nodes = [
        first.with_key(""),
        second.as_ref().unwrap_or(&first).with_key(""),
    ];
    let send = |(turn, (number, event)): (usize, &(usize, &'static str))| {
        let request = nodes[turn % 2].request("POST", ROUTE);
        let report = (*number, *event);
        let sending = request
            .json(&json!({"receipt": all[*number], "event": event}))
            .send();
        async move {
            (
                report,
                sending.await.is_ok_and(|reply| reply.status() == 204),
            )
        }
    };
    let mut answers =
        futures::stream::iter(reports.iter().enumerate().map(send)).buffer_unordered(64);
    let mut first = Some(first);
    let mut confirmed = BTreeSet::new();
    let mut unanswered = Vec::new();
    while let Some((report, is_stored)) = answers.next().await {
        if is_stored {
            _ = confirmed.insert(report)
        } else {
            unanswered.push(report)
        }
        first.take_if(|_| confirmed.len() >= DEVICES / 2);
    }
    assert!(!unanswered.is_empty());
    let node = match second {
        Some(node) => node,
        None => world.node(&settings).await,
    };
    let counted = node.broadcast(&id).await;
    let devices = BTreeSet::from_iter(confirmed.iter().map(|(number, _)| number));
    assert!(
        counted["stats"]["pending"].as_u64() >= Some(DEVICES as u64 / 2),
        "FCM has answered none of them"
    );
    assert!(
        counted["engagement"]["received"].as_u64() >= Some(devices.len() as u64),
        "{counted}"
    );

    // Only what never got its 204 is sent again, so one that was confirmed and lost would be
    // missing.
    for (number, event) in unanswered
        .into_iter()
        .filter(|report| !confirmed.contains(report))
    {
        assert_eq!(report(&node, &all[number], event).await.status, 204);
    }
    world.sandbox.faults("fcm", json!({})).await;
    let ended = node.ended(&id).await;
    assert_eq!(
        ended["engagement"],
        json!({"received": DEVICES, "clicked": DEVICES / 3})
    );
    assert_eq!(
        node.deliveries(&ended)
            .await
            .iter()
            .filter(|one| one["clicked_at"].is_string())
            .count(),
        DEVICES / 3
    );
    assert_eq!(
        Vec::from_iter(receipts(&world.sandbox).await.into_values()),
        all,
        "a repeated message has the same receipt"
    );
}

async fn a_purged_broadcasts_receipt_is_dropped(world: World) {
    let node = world
        .node(&[("RETENTION", "1s"), ("PUBLIC__RECEIPT_RATE", "2")])
        .await;
    node.register(device("phone", ())).await;
    let path = format!("/v1/broadcasts/{}", node.start(tracked()).await);
    let receipt = eventually("the message", async || {
        receipts(&world.sandbox).await.remove("phone")
    })
    .await;
    eventually("the purge", async || {
        (node.get(&path).await.status == 404).then_some(())
    })
    .await;
    for event in ["received", "clicked"] {
        assert_eq!(report(&node, &receipt, event).await.status, 204);
    }
    assert_eq!(node.metric("fanfare_engagement_total", &[]).await, 0.0);
    assert!(
        report(&node, &receipt, "clicked")
            .await
            .refused(429, "rate_limited")
            .contains("public.receipt_rate")
    );
}
