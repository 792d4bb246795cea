//! What a release stored must open whole. `formats/N/` has a dump of each store in format N, with finished, cancelled
//! and half-sent broadcasts, and what the API said of it then. Its VAPID key was made for it alone. Never change one.

use ::mongodb::Client;
use ::mongodb::bson::{Document, doc};
use serde_json::Value;

use crate::support::*;

on_both_stores!(format_1_opens_whole_and_goes_on, a_newer_format_opens_only_if_it_allows_this_reader);

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/it/formats/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Writes to the store directly, in whichever of the two ways it takes.
async fn write(world: &World, sql: &str, commands: Vec<Document>) {
    if let Some(path) = world.store.strip_prefix("sqlite://") {
        return rusqlite::Connection::open(path).unwrap().execute_batch(sql).unwrap();
    }
    let database = Client::with_uri_str(&world.store).await.unwrap().default_database().unwrap();
    for command in commands {
        database.run_command(command).await.unwrap();
    }
}

/// Later releases may add members.
fn still_says(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (_, Value::Object(members)) => members.iter().all(|(name, then)| still_says(&now[name], then)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| still_says(now, then))
        }
        (Value::Number(now), Value::Number(then)) => now.as_f64() == then.as_f64(),
        _ => now == then,
    }
}

async fn format_1_opens_whole_and_goes_on(world: World) {
    write(&world, &fixture("1/sqlite.sql"), serde_json::from_str(&fixture("1/mongodb.json")).unwrap()).await;
    let node = world.node(&[("RETENTION", "36500d")]).await;
    let kind = world.store.split(':').next().unwrap();
    let replies: Value = serde_json::from_str(&fixture(&format!("1/{kind}-replies.json"))).unwrap();
    for (path, then) in replies.as_object().unwrap() {
        let now = node.get(path).await.ok();
        assert!(still_says(&now, then), "{path}\nwas {then}\nand is {now}");
    }
    for paused in replies["/v1/broadcasts"]["items"].as_array().unwrap().iter().filter(|one| one["state"] == "paused") {
        node.steer(&id_of(paused), "resume").await.ok();
        assert_eq!(node.ended(&id_of(paused)).await["stats"]["success"], paused["stats"]["total"]);
    }
    assert_eq!(world.sandbox.received().await, [("retried".into(), 1), ("inline".into(), 1)].into());
}

async fn a_newer_format_opens_only_if_it_allows_this_reader(world: World) {
    let mark = async |oldest_reader: i32| {
        let change = doc! {"q": {"_id": "format"}, "u": {"$set": {"version": 999, "oldest_reader": oldest_reader}}};
        let sql = format!("REPLACE INTO format VALUES (999, {oldest_reader})");
        write(&world, &sql, vec![doc! {"update": "meta", "updates": [change]}]).await;
    };
    world.node(&[]).await.stop().await;
    mark(1).await;
    world.node(&[]).await.stop().await;
    mark(999).await;
    assert!(world.refused_start(&[]).await.contains("a newer Fanfare wrote this store"));
}
