//! Kills, stops and a store that goes away.

use serde_json::json;

use crate::support::*;

on_every_store!(
    three_kills_lose_nobody_and_repeat_few,
    a_clean_stop_repeats_nobody,
    broadcasts_accepted_in_an_outage_survive_a_kill,
    at_most_once_repeats_nobody_over_five_kills,
);

/// With 20 calls at a time and 50 ms for each, a batch takes seconds, and 100 answers take 250 ms.
const SLOW: Settings = &[("SEND__CONCURRENCY", "20"), ("LEASE", "2s")];
const MOST_REPEATED_BY_A_KILL: usize = 20 + 100;

async fn slow_broadcast(
    world: &World,
    settings: Settings<'_>,
    groups: &[(&str, &str, usize)],
    broadcast: serde_json::Value,
) -> (Node, String) {
    let node = world.node(settings).await;
    node.populate(&world.sandbox, groups).await;
    world.sandbox.faults("fcm", json!({"latency_ms": 50})).await;
    let id = node.start(broadcast).await;
    (node, id)
}

async fn three_kills_lose_nobody_and_repeat_few(world: World) {
    let (mut node, id) = slow_broadcast(
        &world,
        SLOW,
        &[("fcm", "gone", 500), ("fcm", "good", 2000)],
        to_all(),
    )
    .await;
    for calls in [400, 1200, 2000] {
        world.sandbox.reaches("fcm", "calls", calls).await;
        drop(node);
        node = world.node(SLOW).await;
    }
    assert_has(
        &node.ended(&id).await["stats"],
        json!({"total": 2500, "success": 2000, "gone_410": 500}),
    );
    assert_eq!(world.sandbox.received().await.len(), 2000);
    let repeated = world.sandbox.calls().await.len() - 2500;
    assert!(
        repeated <= 3 * MOST_REPEATED_BY_A_KILL,
        "{repeated} repeated"
    );
    assert_eq!(
        node.list("/v1/subscriptions?status=gone&limit=1000")
            .await
            .len(),
        500
    );
}

async fn a_clean_stop_repeats_nobody(world: World) {
    let settings = &[SLOW, &[DEFAULT_LEASE]].concat();
    let groups = [("fcm", "good", 2000)];
    let (mut node, id) = slow_broadcast(&world, settings, &groups, to_all()).await;
    for (calls, signal) in [(300, "TERM"), (900, "HUP")] {
        world.sandbox.reaches("fcm", "calls", calls).await;
        node.stop_by(signal).await;
        assert!(
            world.sandbox.count("fcm", "calls").await < 2000,
            "it must stop without finishing"
        );
        node = world.node(settings).await;
    }
    assert_has(
        &node.ended(&id).await["stats"],
        json!({"success": 2000, "attempts": 2000}),
    );
    world.sandbox.assert_each_got_one(2000).await;
}

async fn broadcasts_accepted_in_an_outage_survive_a_kill(world: World) {
    let settings = &[
        ("RETRY__INITIAL", "200ms"),
        ("RETRY__MAX", "1s"),
        ("BREAKER__OPEN_FOR", "500ms"),
    ];
    let node = world.node(settings).await;
    world
        .sandbox
        .faults("fcm", json!({"answer": {"status": 503}}))
        .await;
    for twenty in 0..15 {
        let recipient = |one| {
            world
                .sandbox
                .address("fcm", &format!("good-{twenty}-{one}"))
        };
        futures::future::join_all(
            (0..20).map(|one| node.start(hello(json!({"recipients": [recipient(one)]})))),
        )
        .await;
    }
    drop(node);
    let node = world.node(settings).await;
    world.sandbox.faults("fcm", json!({})).await;
    world.sandbox.reaches("fcm", "accepted", 300).await;
    let all_finished = async || {
        let all = node.list("/v1/broadcasts?limit=1000").await;
        all.iter()
            .all(|one| one["state"] == "finished" && one["stats"]["success"] == 1)
            .then_some(all.len())
    };
    assert_eq!(eventually("all to finish", all_finished).await, 300);
    world.sandbox.assert_each_got_one(300).await;
}

async fn at_most_once_repeats_nobody_over_five_kills(world: World) {
    let broadcast = merged(to_all(), json!({"delivery": "at_most_once"}));
    let (mut node, id) = slow_broadcast(&world, SLOW, &[("fcm", "good", 1200)], broadcast).await;
    for kill in 1..=5 {
        world.sandbox.reaches("fcm", "calls", kill * 120).await;
        drop(node);
        node = world.node(SLOW).await;
    }
    let stats = &node.ended(&id).await["stats"];
    let [success, unknown] = [&stats["success"], &stats["failures"]["unknown"]]
        .map(|count| count.as_u64().unwrap() as usize);
    assert_eq!(success + unknown, 1200, "{stats}");
    assert!(unknown <= 5 * (MOST_REPEATED_BY_A_KILL + 20), "{stats}");
    let received = world.sandbox.received().await;
    assert!(received.len() >= success && received.values().all(|count| *count == 1));
}

#[tokio::test]
async fn at_most_once_retries_only_what_surely_did_not_arrive() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[("SEND__TIMEOUT", "4s"), ("RETRY__INITIAL", "20ms")])
        .await;
    node.populate(
        &world.sandbox,
        &[
            ("fcm", "hanging", 1),
            ("fcm", "failing", 1),
            ("fcm", "good", 1),
        ],
    )
    .await;
    world
        .sandbox
        .scripts(json!({"good-fcm-0": [{"status": 429}]}))
        .await;
    let ended = node
        .send(merged(to_all(), json!({"delivery": "at_most_once"})))
        .await;
    assert_has(
        &ended["stats"],
        json!({"success": 1, "failures": {"unknown": 2}, "attempts": 4}),
    );
}

#[tokio::test]
async fn without_its_store_a_node_stops_sending_and_then_recovers_unaided() {
    let mut world = World::on_own_mongod().await;
    let (node, id) = slow_broadcast(&world, SLOW, &[("fcm", "good", 2000)], to_all()).await;
    world.sandbox.reaches("fcm", "calls", 300).await;
    world.mongods[0].kill();
    let at_the_loss = world.sandbox.count("fcm", "calls").await;
    eventually("unreadiness", async || {
        (node.get("/readyz").await.status == 503).then_some(())
    })
    .await;
    node.post("/v1/broadcasts", to_all())
        .await
        .refused(503, "store_unavailable");
    node.get("/healthz").await.ok();
    let unrecorded = world.sandbox.count("fcm", "calls").await - at_the_loss;
    assert!(
        unrecorded <= 2 * MOST_REPEATED_BY_A_KILL as u64,
        "{unrecorded} calls without a store"
    );

    world.mongods[0].process = world.mongods[0].command.spawn().unwrap();
    assert_has(
        &node.ended(&id).await["stats"],
        json!({"total": 2000, "success": 2000}),
    );
    node.get("/readyz").await.ok();
    assert_eq!(world.sandbox.received().await.len(), 2000);
}

fn limit_files(node: &Node, bytes: &str) {
    let arguments = ["--pid", &node.program.id(), &format!("--fsize={bytes}:")];
    assert!(
        std::process::Command::new("prlimit")
            .args(arguments)
            .status()
            .unwrap()
            .success()
    );
}

#[tokio::test]
async fn a_disk_that_fills_during_a_broadcast_shows_in_the_log_readiness_doctor_and_metrics() {
    let world = World::on_sqlite().await;
    let (node, id) = slow_broadcast(&world, SLOW, &[("fcm", "good", 1500)], to_all()).await;
    world.sandbox.reaches("fcm", "calls", 100).await;
    // Under this limit on file size the log can still be written, but the store's journal cannot.
    limit_files(&node, "50000");
    eventually("unreadiness", async || {
        (node.get("/readyz").await.status == 503).then_some(())
    })
    .await;
    assert_eq!(node.metric("fanfare_store_up", &[]).await, 0.0);
    assert_has(
        &node.get("/v1/doctor").await.ok()["checks"][0],
        json!({"name": "store", "level": "failed"}),
    );
    assert!(node.program.output().contains("ERROR"));

    limit_files(&node, "unlimited");
    assert_eq!(node.ended(&id).await["stats"]["success"], 1500);
    eventually("readiness", async || {
        (node.get("/readyz").await.status == 200).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_full_disk_gives_503_and_loses_nothing_that_was_accepted() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    node.change_destination("fcm", json!({"held": true})).await;
    limit_files(&node, "2000000");
    let mut accepted = Vec::new();
    let refusal = loop {
        let recipient = world
            .sandbox
            .address("fcm", &format!("good-{}", accepted.len()));
        match node
            .post("/v1/broadcasts", hello(json!({"recipients": [recipient]})))
            .await
        {
            reply if reply.status == 202 && accepted.len() < 5000 => {
                accepted.push(id_of(&reply.body))
            }
            refusal => break refusal,
        }
    };
    refusal.refused(503, "store_unavailable");
    node.broadcast(&accepted[0]).await;

    limit_files(&node, "unlimited");
    node.change_destination("fcm", json!({"held": false})).await;
    for id in &accepted {
        assert_eq!(node.ended(id).await["stats"]["success"], 1);
    }
    world.sandbox.assert_each_got_one(accepted.len()).await;
}

#[tokio::test]
async fn many_at_most_once_broadcasts_share_one_bound_on_the_unknown() {
    let world = World::on_sqlite().await;
    let node = world.node(SLOW).await;
    node.populate(&world.sandbox, &[("fcm", "good", 5)]).await;
    world.sandbox.faults("fcm", json!({"hang": true})).await;
    let mut ids = Vec::new();
    for _ in 0..60 {
        ids.push(
            node.start(merged(to_all(), json!({"delivery": "at_most_once"})))
                .await,
        );
    }
    world.sandbox.reaches("fcm", "unanswered", 20).await;
    drop(node);
    world.sandbox.faults("fcm", json!({})).await;
    let node = world.node(SLOW).await;
    let mut success = 0;
    for id in ids {
        success += node.ended(&id).await["stats"]["success"].as_u64().unwrap();
    }
    assert!((300 - 20 - 20..=300 - 20).contains(&success), "{success}");
}
