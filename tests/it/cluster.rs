//! Several nodes on one store.

use ::mongodb::Client;
use ::mongodb::bson::{Document, doc};
use serde_json::json;

use crate::support::*;

on_shared_stores!(
    two_nodes_share_the_rate_and_the_operators_word,
    a_scheduled_broadcast_starts_once_and_keeps_its_pace_on_two_nodes,
    a_node_without_a_channels_credentials_leaves_its_recipients_to_one_that_restarts,
);

async fn ask(mongod: &Mongod, command: Document) -> Document {
    let client = Client::with_uri_str(format!("{}?directConnection=true", mongod.url()))
        .await
        .unwrap();
    client.database("admin").run_command(command).await.unwrap()
}

async fn on_replica_set() -> World {
    let mongods =
        futures::future::join_all([(); 3].map(|()| Mongod::start(&["--replSet", "fanfare"]))).await;
    let members: Vec<_> = (0..)
        .zip(&mongods)
        .map(|(id, mongod)| doc! {"_id": id, "host": &mongod.host})
        .collect();
    let quick_elections = doc! {"electionTimeoutMillis": 3000, "heartbeatIntervalMillis": 500};
    ask(&mongods[0], doc! {"replSetInitiate": {"_id": "fanfare", "members": members, "settings": quick_elections}})
        .await;
    let hosts: Vec<_> = mongods.iter().map(|mongod| mongod.host.as_str()).collect();
    let mut world = World::on_sqlite().await;
    world.store = format!("mongodb://{}/fanfare?replicaSet=fanfare", hosts.join(","));
    world.mongods = mongods;
    primary(&world).await;
    world
}

async fn primary(world: &World) -> usize {
    let find = async || {
        let answers = futures::future::join_all(
            world
                .mongods
                .iter()
                .map(|mongod| ask(mongod, doc! {"hello": 1})),
        )
        .await;
        answers
            .iter()
            .position(|hello| hello.get_bool("isWritablePrimary").unwrap())
    };
    eventually("a primary", find).await
}

async fn has_made_calls(node: &Node, more_than: f64) {
    eventually("a node's calls", async || {
        (node.metric("broadcast_attempt_total", &[]).await > more_than).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_killed_node_a_frozen_node_and_a_killed_primary_lose_nobody() {
    let mut world = on_replica_set().await;
    let settings = &[
        ("SEND__CONCURRENCY", "20"),
        ("LEASE", "4s"),
        ("RETRY__INITIAL", "200ms"),
    ];
    let (killed, frozen, steady) = tokio::join!(
        world.node(settings),
        world.node(settings),
        world.node(settings)
    );
    steady
        .populate(
            &world.sandbox,
            &[("fcm", "good", 5900), ("fcm", "gone", 100)],
        )
        .await;
    world.sandbox.faults("fcm", json!({"latency_ms": 50})).await;
    let id = killed.start(to_all()).await;
    for node in [&killed, &frozen, &steady] {
        has_made_calls(node, 50.0).await;
    }
    drop(killed);
    frozen.program.signal("STOP");
    // A batch's epoch counts the leases on it: the killed node's and the frozen one's must be taken
    // over.
    let batches = Client::with_uri_str(&world.store)
        .await
        .unwrap()
        .default_database()
        .unwrap();
    let batches = batches.collection::<Document>("batches");
    let all_that_were_held = batches
        .distinct("_id", doc! {"leased": true})
        .await
        .unwrap();
    let untouched = doc! {"_id": {"$in": all_that_were_held}, "leased": true, "epoch": 1};
    eventually("the takeover", async || {
        (batches.count_documents(untouched.clone()).await.unwrap() == 0).then_some(())
    })
    .await;
    frozen.program.signal("CONT");
    has_made_calls(
        &frozen,
        frozen.metric("broadcast_attempt_total", &[]).await + 50.0,
    )
    .await;
    assert_eq!(steady.broadcast(&id).await["state"], "sending");
    let primary = primary(&world).await;
    world.mongods[primary].kill();

    let ended = frozen.ended(&id).await;
    assert_has(
        &ended["stats"],
        json!({"total": 6000, "success": 5900, "failed": 100, "gone_410": 100}),
    );
    assert_eq!(steady.ended(&id).await, ended);
    assert_eq!(world.sandbox.received().await.len(), 5900);
    // Each fault can cost each node that it strikes 20 calls in flight and 100 answered.
    let repeated = world.sandbox.count("fcm", "duplicates").await;
    assert!(repeated <= 4 * 120, "{repeated} repeated");
}

async fn two_nodes_share_the_rate_and_the_operators_word(world: World) {
    let settings = &[("FCM__RATE", "400"), FEW_IN_FLIGHT];
    let first = world.node(settings).await;
    let second = world.node(settings).await;
    first
        .populate(&world.sandbox, &[("fcm", "good", 3000)])
        .await;
    let id = first.start(to_all()).await;
    has_made_calls(&first, 300.0).await;
    has_made_calls(&second, 300.0).await;

    for (stop, go) in [("hold", "release"), ("pause", "resume")] {
        let steer = async |node: &Node, action| match action {
            "hold" | "release" => {
                node.change_destination("fcm", json!({"held": action == "hold"}))
                    .await
            }
            action => node.steer(&id, action).await.ok(),
        };
        steer(&first, stop).await;
        sleep_ms(1000).await;
        let calls = world.sandbox.count("fcm", "calls").await;
        sleep_ms(700).await;
        assert_eq!(
            world.sandbox.count("fcm", "calls").await,
            calls,
            "a second after the {stop}"
        );
        steer(&second, go).await;
        world.sandbox.reaches("fcm", "calls", calls + 500).await;
    }
    assert_eq!(second.ended(&id).await["stats"]["success"], 3000);
    world.sandbox.assert_each_got_one(3000).await;
    let busiest = world.sandbox.busiest_second().await;
    assert!(
        (300..=480).contains(&busiest),
        "{busiest} calls in one second"
    );
}

async fn a_scheduled_broadcast_starts_once_and_keeps_its_pace_on_two_nodes(world: World) {
    let node = world.node(&[]).await;
    node.populate(
        &world.sandbox,
        &[("fcm", "good", 1200), ("apns", "good", 300)],
    )
    .await;
    let start = now_ms() + 3000;
    let id = node
        .start(merged(
            to_all(),
            json!({"send_at": rfc3339(start), "rate": 300}),
        ))
        .await;
    drop(node);
    let settings = &[FEW_IN_FLIGHT];
    let (first, _second) = tokio::join!(world.node(settings), world.node(settings));
    assert_has(
        &first.ended(&id).await["stats"],
        json!({"total": 1500, "success": 1500}),
    );
    world.sandbox.assert_each_got_one(1500).await;
    assert!(world.sandbox.calls().await[0].at >= start);
    let busiest = world.sandbox.busiest_second().await;
    assert!(busiest <= 360, "{busiest} calls in one second");
}

async fn a_node_without_a_channels_credentials_leaves_its_recipients_to_one_that_restarts(
    world: World,
) {
    let (with, without) = tokio::join!(world.node(&[]), world.node(&[("FCM__CREDENTIALS", "")]));
    with.populate(&world.sandbox, &[("fcm", "good", 5)]).await;
    with.stop().await;
    // The stopped node counts as gone after two leases.
    sleep_ms(7000).await;
    let id = without.start(to_all()).await;
    let listed = async || {
        Some(without.broadcast(&id).await).filter(|broadcast| broadcast["stats"]["total"] == 5)
    };
    assert_eq!(
        eventually("the listing", listed).await["stats"]["pending"],
        5
    );
    let _with = world.node(&[]).await;
    assert_eq!(without.ended(&id).await["stats"]["success"], 5);
}
