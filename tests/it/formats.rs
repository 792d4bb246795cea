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
    a_broadcast_of_format_1_is_retried_and_shows_in_a_users_deliveries,
    a_device_that_an_older_node_gave_away_gets_no_retry_and_shows_no_history,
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

async fn node_on_format(world: &World, format: u32) -> Node {
    let fixture = |name: &str| fixture(&format!("{format}/{name}"));
    world.write_to_store(&fixture("sqlite.sql"), serde_json::from_str(&fixture("mongodb.json")).unwrap()).await;
    world.node(&[("RETENTION", "36500d")]).await
}

async fn a_broadcast_of_format_1_is_retried_and_shows_in_a_users_deliveries(world: World) {
    let node = node_on_format(&world, 1).await;
    assert_eq!(node.history("42", "").await, ["Half sent success", "Hello success"]);
    let campaigns = node.list("/v1/broadcasts?kind=campaign").await;
    assert_eq!(Vec::from_iter(campaigns.iter().map(|one| &one["notification"]["title"])), ["Half sent", "Hello"]);

    // Its two failures were dead devices, and one of them is back.
    node.register(merged(device("good-again", "44"), json!({"previous": "gone", "locale": "ko"}))).await;
    let path = format!("/v1/broadcasts/{}/retry?wait=60", id_of(&campaigns[1]));
    let retry = node.post(&path, json!({"reasons": ["gone", "invalid_address"]})).await.ok();
    assert_has(&retry["stats"], json!({"total": 1, "success": 1}));
    let sent = world.sandbox.message("good-again").await;
    assert_eq!(sent["payload"]["notification"]["title"], campaigns[1]["locales"]["ko"]["title"]);
}

async fn a_device_that_an_older_node_gave_away_gets_no_retry_and_shows_no_history(world: World) {
    let node = world.node(&[]).await;
    for _ in 0..2 {
        node.register(device("phone", "ana")).await;
    }
    node.send(to_all()).await;
    world.sandbox.scripts(json!({"phone": [{"status": 400, "body": "no"}]})).await;
    let failed = node.send(hello(json!({"users": ["ana"]}))).await;
    // As format 1 registers it: it leaves what is stored beside a row, and drops what it does not know of a document.
    let later = now_ms() + 1;
    let change = doc! {"q": {}, "u": {"$set": {"user": "bo", "registered_at": later}, "$unset": {"user_since": 1}}};
    let sql = format!("UPDATE subscriptions SET user = 'bo', registered_at = {later}");
    world.write_to_store(&sql, vec![doc! {"update": "subscriptions", "updates": [change]}]).await;

    let retry = node.ended(&id_of(&node.steer(&id_of(&failed), "retry").await.ok())).await;
    assert_eq!(retry["stats"]["cancellations"], json!({"left_audience": 1}));
    assert!(node.history("bo", "").await.is_empty());
}

async fn opens_whole_and_goes_on(world: World, format: u32) {
    let (node, fixture) = (node_on_format(&world, format).await, |name: &str| fixture(&format!("{format}/{name}")));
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
        node.put_category("offers", json!({})).await;
        let categorised = merged(to_all(), json!({"category": "offers"}));
        let dated = merged(to_all(), json!({"local_date": "2020-01-01", "local_time": "09:00"}));
        let tracked = merged(to_all(), json!({"track": true}));
        let split = merged(to_all(), json!({"variants": [{"name": "a"}, {"name": "b"}]}));
        for newer in [narrowed.clone(), tracked, split, with_sound, segment, template, categorised, dated] {
            node.post("/v1/broadcasts", newer).await.refused(409, "older_node");
        }
        node.post("/v1/subscriptions", json!({"fid": "f", "attributes": {"a": 1}})).await.refused(409, "older_node");
        node.post("/v1/subscriptions", json!({"fid": "f", "muted": ["offers"]})).await.refused(409, "older_node");
        let voip = merged(world.sandbox.address("apns", "voip"), json!({"voip": true}));
        node.post("/v1/subscriptions", voip).await.refused(409, "older_node");
        node.steer(&id_of(&node.send(to_all()).await), "retry").await.refused(409, "older_node");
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
