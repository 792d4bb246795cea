//! What a release stored must open whole. `formats/N/` has a dump of each store in format N, with
//! finished, cancelled and half-sent broadcasts, and what the API said of it then. Its VAPID key
//! was made for it alone. Never change one.

use ::mongodb::bson::doc;
use serde_json::{Value, json};

use crate::support::*;

/// PostgreSQL came with format 3, so it has no older format.
macro_rules! on_stores_with_older_formats {
    ($($case:ident),+ $(,)?) => {
        on_store!(sqlite, on_sqlite: $($case),+);
        on_store!(mongodb, on_mongodb: $($case),+);
    };
}

on_stores_with_older_formats!(
    format_1_opens_whole_and_goes_on,
    format_2_opens_whole_and_goes_on,
    a_broadcast_of_format_1_is_retried_and_shows_in_a_users_deliveries,
    what_the_release_of_format_2_left_unfinished_finishes,
);

mod newer {
    use super::*;

    on_every_store!(a_newer_format_is_refused);
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/tests/it/formats/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

/// Says whether `now` has everything that `then` had. Later releases may add members.
fn still_says(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (_, Value::Object(members)) => members
            .iter()
            .all(|(name, then)| still_says(&now[name], then)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len()
                && now
                    .iter()
                    .zip(then)
                    .all(|(now, then)| still_says(now, then))
        }
        (Value::Number(now), Value::Number(then)) => now.as_f64() == then.as_f64(),
        _ => now == then,
    }
}

async fn format_1_opens_whole_and_goes_on(world: World) {
    opens_whole_and_goes_on(world, 1).await;
}

async fn format_2_opens_whole_and_goes_on(world: World) {
    opens_whole_and_goes_on(world, 2).await;
}

const KEEP_ALL: Settings = &[("RETENTION", "36500d")];

async fn restore(world: &World, folder: impl std::fmt::Display) {
    let fixture = |name: &str| fixture(&format!("{folder}/{name}"));
    world
        .write_to_store(
            &fixture("sqlite.sql"),
            serde_json::from_str(&fixture("mongodb.json")).unwrap(),
        )
        .await;
}

async fn node_on_format(world: &World, format: u32) -> Node {
    restore(world, format).await;
    world.node(KEEP_ALL).await
}

async fn a_broadcast_of_format_1_is_retried_and_shows_in_a_users_deliveries(world: World) {
    let node = node_on_format(&world, 1).await;
    assert_eq!(
        node.history("42", "").await,
        ["Half sent success", "Hello success"]
    );
    let campaigns = node.list("/v1/broadcasts?kind=campaign").await;
    assert_eq!(
        Vec::from_iter(campaigns.iter().map(|one| &one["notification"]["title"])),
        ["Half sent", "Hello"]
    );

    // Its two failures were dead devices, and one of them is back.
    node.register(merged(
        device("good-again", "44"),
        json!({"previous": "gone", "locale": "ko"}),
    ))
    .await;
    let path = format!("/v1/broadcasts/{}/retry?wait=60", id_of(&campaigns[1]));
    let retry = node
        .post(&path, json!({"reasons": ["gone", "invalid_address"]}))
        .await
        .ok();
    assert_has(&retry["stats"], json!({"total": 1, "success": 1}));
    let sent = world.sandbox.message("good-again").await;
    assert_eq!(
        sent["payload"]["notification"]["title"],
        campaigns[1]["locales"]["ko"]["title"]
    );
}

/// `formats/2/killed` was left by `kill -9`, with a broadcast in each state in which one can wait.
async fn what_the_release_of_format_2_left_unfinished_finishes(world: World) {
    restore(&world, "2/killed").await;
    let node = world
        .node(&[KEEP_ALL, &[("RETRY__GIVE_UP_AFTER", "36500d")]].concat())
        .await;
    let mut outcomes = serde_json::Map::new();
    for broadcast in node.list("/v1/broadcasts?limit=50").await {
        if broadcast["state"] == "paused" {
            node.steer(&id_of(&broadcast), "resume").await.ok();
        }
        let stats = node.ended(&id_of(&broadcast)).await["stats"].take();
        outcomes.insert(
            broadcast["name"].as_str().unwrap().into(),
            json!([stats["success"], stats["total"]]),
        );
    }
    let expected = json!({
        "original": [6, 6], "correction": [6, 6], "segment": [3, 3], "variables": [1, 1], "inline": [2, 2],
        "paused": [6, 6], "scheduled": [6, 6], "offer": [5, 6],
    });
    assert_eq!(Value::from(outcomes), expected);
    let mut titles = world.sandbox.titles("t1").await;
    titles.sort();
    assert_eq!(
        titles,
        [
            "Code 4711",
            "Hi Name 1",
            "correction",
            "offer",
            "paused",
            "scheduled"
        ]
    );
}

#[tokio::test]
async fn mongodb_is_migrated_only_once_no_earlier_node_is_alive() {
    let world = World::on_mongodb().await;
    restore(&world, 2).await;
    let earlier_node = doc! {"_id": "earlier", "until": i64::MAX, "lanes": [], "busy": []};
    world
        .write_to_store(
            "",
            vec![doc! {"insert": "nodes", "documents": [earlier_node]}],
        )
        .await;
    assert!(
        world
            .refused_start(KEEP_ALL)
            .await
            .contains("stop all nodes")
    );

    world
        .write_to_store(
            "",
            vec![doc! {"delete": "nodes", "deletes": [{"q": {}, "limit": 0}]}],
        )
        .await;
    world.node(KEEP_ALL).await.stop().await;
    // This is how a crash just before the migration's last step leaves the store.
    let change = doc! {"q": {"_id": "format"}, "u": {"$set": {"version": 2}}};
    world
        .write_to_store("", vec![doc! {"update": "meta", "updates": [change]}])
        .await;
    assert_says_what_it_said(&world, &world.node(KEEP_ALL).await, 2).await;
}

async fn opens_whole_and_goes_on(world: World, format: u32) {
    let node = node_on_format(&world, format).await;
    let replies = assert_says_what_it_said(&world, &node, format).await;
    for paused in replies["/v1/broadcasts"]["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|one| one["state"] == "paused")
    {
        node.steer(&id_of(paused), "resume").await.ok();
        assert_eq!(
            node.ended(&id_of(paused)).await["stats"]["success"],
            paused["stats"]["total"]
        );
    }
    assert_eq!(
        world.sandbox.received().await,
        [("retried".into(), 1), ("inline".into(), 1)].into()
    );
}

/// Checks the node's replies against those that were kept with the dump, and returns the kept ones.
async fn assert_says_what_it_said(world: &World, node: &Node, format: u32) -> Value {
    let kind = world.store.split(':').next().unwrap();
    let replies: Value =
        serde_json::from_str(&fixture(&format!("{format}/{kind}-replies.json"))).unwrap();
    for (path, then) in replies.as_object().unwrap() {
        let now = node.get(path).await.ok();
        assert!(still_says(&now, then), "{path}\nwas {then}\nand is {now}");
    }
    replies
}

async fn a_newer_format_is_refused(world: World) {
    world.node(&[]).await.stop().await;
    let change = doc! {"q": {"_id": "format"}, "u": {"$set": {"version": 999}}};
    let command = doc! {"update": "meta", "updates": [change]};
    world
        .write_to_store("INSERT INTO format VALUES (999, 3)", vec![command])
        .await;
    assert!(
        world
            .refused_start(&[])
            .await
            .contains("a newer Fanfare wrote this store")
    );
}
