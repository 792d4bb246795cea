//! From an audience to exact counts.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    fake_tokens_fail_alone_and_are_counted,
    audiences_match_whom_they_name,
    inline_recipients_are_sent_to_without_being_registered,
    racing_requests_with_one_key_make_one_broadcast,
    waiting_ends_with_the_broadcast_or_its_time,
    cancelling_spares_those_not_yet_called,
    a_channel_without_credentials_fails_as_not_configured,
    a_dry_run_shows_the_messages_and_leaves_no_trace,
    retention_purges_what_is_over,
);

async fn fake_tokens_fail_alone_and_are_counted(world: World) {
    let node = world
        .node(&[
            ("SEND__TIMEOUT", "4s"),
            ("RETRY__ATTEMPTS", "1"),
            ("FCM__RATE", ""),
            ("FCM__RAMP", ""),
        ])
        .await;
    let mut cast = [
        ("fcm", "hanging", 300),
        ("fcm", "gone", 400),
        ("fcm", "malformed", 300),
        ("fcm", "good", 1),
        ("push", "good", 200),
        ("push", "gone", 100),
    ];
    for round in [1.0, 2.0] {
        node.populate(&world.sandbox, &cast).await;
        let id = node.start(to_all()).await;
        // Timeouts that ran one after the other would never have this many calls open.
        world.sandbox.reaches("fcm", "unanswered", 30).await;
        assert_eq!(
            node.broadcast(&id).await["state"],
            "sending",
            "the API answers while calls hang"
        );
        let ended = node.ended(&id).await;

        let failures = json!({"gone": 500, "invalid_address": 300, "timeout": 300});
        assert_has(
            &ended["stats"],
            json!({"total": 1301, "success": 201, "failed": 1100, "gone_410": 500}),
        );
        assert_has(
            &ended["stats"],
            json!({"attempts": 1301, "failures": failures}),
        );
        assert_has(
            &ended["channels"]["webpush"],
            json!({"total": 300, "success": 200, "gone_410": 100}),
        );
        for (name, labels, count) in [
            ("broadcast_attempt_total", &[][..], 1301.0),
            ("broadcast_success_total", &[], 201.0),
            ("broadcast_failed_total", &[], 1100.0),
            ("broadcast_failed_total", &["fcm", "timeout"], 300.0),
            ("broadcast_gone_410_total", &[], 500.0),
            ("broadcast_message_duration_seconds_count", &[], 1301.0),
            ("broadcast_inflight_messages", &[], 0.0),
        ] {
            assert_eq!(node.metric(name, labels).await, count * round, "{name}");
        }
        let failed = node
            .list(&format!(
                "/v1/broadcasts/{id}/deliveries?outcome=failed&limit=333"
            ))
            .await;
        let distinct: BTreeSet<_> = failed
            .iter()
            .map(|delivery| delivery["subscription"].to_string())
            .collect();
        assert_eq!((failed.len(), distinct.len()), (1100, 1100));
        let gone = node
            .get(&format!(
                "/v1/broadcasts/{id}/deliveries?reason=gone&channel=fcm"
            ))
            .await
            .ok();
        let words = "UNREGISTERED: Requested entity was not found.";
        assert_has(
            &gone["items"][0],
            json!({"attempts": 1, "provider_status": 404, "provider_message": words}),
        );

        // The next round registers them again in the opposite order, as new subscriptions.
        if round == 1.0 {
            for subscription in node.list("/v1/subscriptions?limit=1000").await.chunks(50) {
                let paths: Vec<_> = subscription
                    .iter()
                    .map(|one| format!("/v1/subscriptions/{}", id_of(one)))
                    .collect();
                futures::future::join_all(
                    paths
                        .iter()
                        .map(|path| node.call("DELETE", path, Value::Null)),
                )
                .await;
            }
            cast.reverse();
        }
    }
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"total": 501, "success": 201}),
    );

    let log = node.program.output();
    let metrics = node.get("/metrics").await.text();
    let line: Value = serde_json::from_str(
        log.lines()
            .find(|line| line.contains("broadcast ended"))
            .unwrap(),
    )
    .unwrap();
    assert_has(
        &line,
        json!({"total": 1301, "success": 201, "failed": 1100, "gone_410": 500}),
    );
    for secret in ["gone-fcm", "/push/", KEY, "ya29"] {
        assert!(
            !log.contains(secret) && !metrics.contains(secret),
            "{secret} leaked"
        );
    }
}

async fn audiences_match_whom_they_name(world: World) {
    let node = world.node(&[]).await;
    let mut ids = Vec::new();
    for (service, name, profile) in [
        ("fcm", "a", json!({"user": 1, "topics": ["news", "sport"]})),
        ("push", "b", json!({"user": "1", "topics": ["news"]})),
        (
            "apns",
            "c",
            json!({"user": "$ne", "topics": ["sport", "News"]}),
        ),
        ("fcm", "d", json!({})),
    ] {
        ids.push(
            node.register(merged(world.sandbox.address(service, name), profile))
                .await,
        );
    }
    for (audience, expected) in [
        (json!({"all": true}), "abcd"),
        (json!({"topics": ["news", "sport"]}), "abc"),
        (json!({"topics": ["news"]}), "ab"),
        (json!({"users": [1]}), "ab"),
        (json!({"users": ["$ne"]}), "c"),
        (json!({"users": ["1", "$ne"], "topics": ["sport"]}), "ac"),
        (
            json!({"subscriptions": [ids[3], ids[3], ids[1], "sub_unknown"]}),
            "bd",
        ),
        (
            json!({"all": true, "channels": ["fcm", "apns"], "except_topics": ["news"]}),
            "cd",
        ),
        (json!({"topics": []}), ""),
        (json!({"users": [], "topics": ["news"]}), ""),
        (json!({"all": true, "channels": []}), ""),
        (json!({"recipients": []}), ""),
    ] {
        world.sandbox.forget().await;
        assert_eq!(
            node.post("/v1/audience/count", audience.clone()).await.ok()["total"],
            expected.len()
        );
        let ended = node.send(hello(audience.clone())).await;
        let mut reached: Vec<_> = world
            .sandbox
            .calls()
            .await
            .into_iter()
            .map(|call| call.name)
            .collect();
        reached.sort();
        assert_eq!(
            (reached.concat().as_str(), &ended["stats"]["success"]),
            (expected, &json!(expected.len())),
            "{audience}"
        );
    }
    assert_eq!(node.list("/v1/broadcasts?limit=5").await.len(), 12);
    let topics = json!([
        {"name": "News", "subscriptions": 1}, {"name": "news", "subscriptions": 2}, {"name": "sport", "subscriptions": 2},
    ]);
    assert_eq!(json!(node.list("/v1/topics?limit=2").await), topics);
}

async fn inline_recipients_are_sent_to_without_being_registered(world: World) {
    let node = world.node(&[]).await;
    let sandbox = &world.sandbox;
    let mut recipients = vec![
        sandbox.address("fcm", "gone"),
        sandbox.address("push", "browser"),
    ];
    recipients.extend([
        json!({"channel": "fcm", "fid": "installation"}),
        sandbox.address("push", "browser"),
    ]);
    recipients.extend((4..2500).map(|number| sandbox.address("fcm", &format!("good-{number}"))));
    let ended = node.send(hello(json!({"recipients": recipients}))).await;
    assert_has(
        &ended["stats"],
        json!({"total": 2499, "success": 2498, "gone_410": 1}),
    );
    sandbox.assert_each_got_one(2498).await;
    assert_has(
        &node.deliveries(&ended).await[0],
        json!({"recipient": 0, "subscription": null, "reason": "gone"}),
    );
    assert_eq!(node.get("/v1/subscriptions").await.ok()["items"], json!([]));
}

async fn racing_requests_with_one_key_make_one_broadcast(world: World) {
    let node = world.node(&[]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 5)]).await;
    let send = |node: &Node, body: String| {
        Reply::to(
            node.request("POST", "/v1/broadcasts?wait=60")
                .header("idempotency-key", "order-1")
                .body(body),
        )
    };
    let replies =
        futures::future::join_all((0..10).map(|_| send(&node, to_all().to_string()))).await;
    let ids: BTreeSet<_> = replies
        .into_iter()
        .map(|reply| id_of(&reply.ok()))
        .collect();
    assert_eq!(
        (ids.len(), node.list("/v1/broadcasts?limit=100").await.len()),
        (1, 1)
    );

    drop(node);
    let node = world.node(&[]).await;
    let respelled = r#"{ "notification": {"title": "Hello"}, "audience": {"all": true} }"#;
    assert!(ids.contains(&id_of(&send(&node, respelled.into()).await.ok())));
    send(&node, to_topic("good").to_string())
        .await
        .refused(422, "idempotency_key_reused");
    world.sandbox.assert_each_got_one(5).await;
}

async fn waiting_ends_with_the_broadcast_or_its_time(world: World) {
    let node = world.node(&[("SEND__TIMEOUT", "60s")]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 1), ("fcm", "hanging", 1)])
        .await;
    let ended = node.post("/v1/broadcasts?wait=300", to_topic("good")).await;
    assert_eq!(
        (
            ended.status,
            &ended.body["state"],
            &ended.body["stats"]["success"]
        ),
        (200, &json!("finished"), &json!(1))
    );
    let unfinished = node
        .post("/v1/broadcasts?wait=0.3", to_topic("hanging"))
        .await;
    assert_eq!(
        (unfinished.status, &unfinished.body["state"]),
        (202, &json!("sending"))
    );
    assert_eq!(
        unfinished.headers["location"],
        format!("../v1/broadcasts/{}", id_of(&unfinished.body))
    );
}

async fn cancelling_spares_those_not_yet_called(world: World) {
    let node = world
        .node(&[("SEND__CONCURRENCY", "5"), ("SEND__TIMEOUT", "60s")])
        .await;
    node.populate(&world.sandbox, &[("fcm", "good", 2500)])
        .await;
    world.sandbox.faults("fcm", json!({"hang": true})).await;
    let id = node.start(to_all()).await;
    world.sandbox.reaches("fcm", "unanswered", 5).await;
    eventually("the listing's end", async || {
        (node.broadcast(&id).await["stats"]["total"] == 2500).then_some(())
    })
    .await;
    assert_eq!(
        node.steer(&id, "cancel").await.ok()["state"],
        "sending",
        "calls are still under way"
    );
    world.sandbox.faults("fcm", json!({})).await;
    let ended = node.ended(&id).await;
    assert_has(
        &ended["stats"],
        json!({"total": 2500, "success": 5, "cancelled": 2495}),
    );
    assert_eq!(node.steer(&id, "cancel").await.ok(), ended);
    assert_eq!(ended["state"], "cancelled");
    world.sandbox.assert_each_got_one(5).await;
}

async fn a_channel_without_credentials_fails_as_not_configured(world: World) {
    let node = world.node(&[("FCM__CREDENTIALS", "")]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 3), ("push", "good", 2)])
        .await;
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"success": 2, "failures": {"not_configured": 3}}),
    );
    assert_eq!(
        node.metric("broadcast_failed_total", &["fcm", "not_configured"])
            .await,
        3.0
    );
    assert_eq!(node.list("/v1/subscriptions?status=active").await.len(), 5);
}

async fn a_dry_run_shows_the_messages_and_leaves_no_trace(world: World) {
    let node = world.node(&[]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 3), ("push", "good", 2)])
        .await;
    let reply = node
        .post("/v1/broadcasts", merged(to_all(), json!({"dry_run": true})))
        .await;
    assert_eq!(reply.status, 200);
    assert_eq!(
        reply.body["audience"],
        json!({"total": 5, "channels": {"fcm": 3, "webpush": 2, "apns": 0}})
    );
    let messages = &reply.body["messages"];
    assert_eq!(messages["fcm"]["message"]["notification"]["title"], "Hello");
    assert_eq!(
        messages["webpush"]["size"],
        messages["webpush"]["message"].to_string().len()
    );
    assert_eq!(node.get("/v1/broadcasts").await.ok()["items"], json!([]));
    node.stop().await;
    assert!(world.sandbox.calls().await.is_empty());
}

async fn retention_purges_what_is_over(world: World) {
    let node = world.node(&[("RETENTION", "2s")]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 3), ("fcm", "gone", 1200)])
        .await;
    let waiting = node
        .start(merged(to_all(), json!({"send_at": in_an_hour()})))
        .await;
    let path = format!("/v1/broadcasts/{}", id_of(&node.send(to_all()).await));
    eventually("the purge", async || {
        (node.get(&path).await.status == 404).then_some(())
    })
    .await;
    eventually("the purge", async || {
        (node.list("/v1/subscriptions?limit=1000").await.len() == 3).then_some(())
    })
    .await;
    assert_eq!(node.broadcast(&waiting).await["state"], "scheduled");
}
