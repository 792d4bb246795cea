//! What a release stored must open whole. `formats/N/` has a dump of each store in format N, with finished, cancelled
//! and half-sent broadcasts, and what the API said of it then. Its VAPID key was made for it alone. Never change one.

use ::mongodb::Client;
use ::mongodb::bson::spec::BinarySubtype;
use ::mongodb::bson::{Binary, doc};
use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(
    format_1_opens_whole_and_goes_on,
    format_2_opens_whole_and_goes_on,
    a_newer_format_opens_only_if_it_allows_this_reader,
    older_readers_are_shut_out_only_by_what_they_cannot_send,
    an_endpoint_stored_in_another_spelling_stays_one_subscription,
);

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/it/formats/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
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
    opens_whole_and_goes_on(world, 1).await;
}

async fn format_2_opens_whole_and_goes_on(world: World) {
    opens_whole_and_goes_on(world, 2).await;
}

async fn opens_whole_and_goes_on(world: World, format: u32) {
    let fixture = |name: &str| fixture(&format!("{format}/{name}"));
    world.write_to_store(&fixture("sqlite.sql"), serde_json::from_str(&fixture("mongodb.json")).unwrap()).await;
    let node = world.node(&[("RETENTION", "36500d")]).await;
    let kind = world.store.split(':').next().unwrap();
    let replies: Value = serde_json::from_str(&fixture(&format!("{kind}-replies.json"))).unwrap();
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
        world.write_to_store(&sql, vec![doc! {"update": "meta", "updates": [change]}]).await;
    };
    world.node(&[]).await.stop().await;
    mark(1).await;
    world.node(&[]).await.stop().await;
    mark(999).await;
    assert!(world.refused_start(&[]).await.contains("a newer Fanfare wrote this store"));
}

async fn oldest_reader(world: &World) -> i64 {
    if let Some(path) = world.store.strip_prefix("sqlite://") {
        let sql = "SELECT oldest_reader FROM format ORDER BY version DESC";
        return rusqlite::Connection::open(path).unwrap().query_row(sql, [], |row| row.get(0)).unwrap();
    }
    let database = Client::with_uri_str(&world.store).await.unwrap().default_database().unwrap();
    let format = database.collection::<Value>("meta").find_one(doc! {"_id": "format"}).await.unwrap();
    format.unwrap()["oldest_reader"].as_i64().unwrap()
}

async fn older_readers_are_shut_out_only_by_what_they_cannot_send(world: World) {
    let node = world.node(&[]).await;
    let narrowed = hello(json!({"all": true, "except_destinations": ["webpush:apple"]}));
    if world.store.starts_with("mongodb") {
        let older_node = doc! {"_id": "older", "until": i64::MAX, "lanes": [], "busy": []};
        world.write_to_store("", vec![doc! {"insert": "nodes", "documents": [older_node]}]).await;
        let with_sound = merged(to_all(), json!({"locales": {"de": {"sound": false}}}));
        let (segment, template) =
            (hello(json!({"where": {"plan": "pro"}})), merged(to_all(), json!({"template": true})));
        for newer in [narrowed.clone(), with_sound, segment, template] {
            node.post("/v1/broadcasts", newer).await.refused(409, "older_node");
        }
        node.post("/v1/subscriptions", json!({"fid": "f", "attributes": {"a": 1}})).await.refused(409, "older_node");
    }
    node.send(to_all()).await;
    assert_eq!(oldest_reader(&world).await, 1);
    world.write_to_store("", vec![doc! {"delete": "nodes", "deletes": [{"q": {"_id": "older"}, "limit": 1}]}]).await;
    node.send(narrowed).await;
    assert_eq!(oldest_reader(&world).await, 2);
}

async fn an_endpoint_stored_in_another_spelling_stays_one_subscription(world: World) {
    let node = world.node(&[]).await;
    let plain = world.sandbox.address("push", "browser");
    let spelled = plain["endpoint"].as_str().unwrap().replace("https", "HTTPS") + "#part";
    let id = node.register(plain.clone()).await;
    let digest =
        aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, format!("default\0webpush\0{spelled}").as_bytes());
    let hash = &digest.as_ref()[..16];
    let sql = format!(
        "UPDATE subscriptions SET address = json_set(address, '$.browser.endpoint', '{spelled}');
         UPDATE addresses SET hash = x'{}'",
        hex::encode(hash)
    );
    let hash = Binary { subtype: BinarySubtype::Generic, bytes: hash.into() };
    let change = doc! {"q": {}, "u": {"$set": {"address.browser.endpoint": &spelled, "hash": hash}}};
    world.write_to_store(&sql, vec![doc! {"update": "subscriptions", "updates": [change]}]).await;

    assert_eq!(node.send(to_all()).await["stats"]["success"], 1);
    let as_stored = merged(plain.clone(), json!({"endpoint": spelled}));
    assert_eq!(node.import("", "application/json", as_stored.to_string()).await.ok()["skipped"], 1);
    for registration in [&as_stored, &plain, &as_stored] {
        assert_eq!(node.register(registration.clone()).await, id);
    }
    assert_eq!(node.subscription(&id).await["endpoint"], plain["endpoint"]);
}
