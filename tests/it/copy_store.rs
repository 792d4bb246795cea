//! `fanfare copy-store`.

use std::collections::BTreeMap;

use ::mongodb::bson::doc;
use serde_json::{Value, json};

use crate::receipts::{receipts, report};
use crate::support::*;

on_every_store!(a_store_in_use_a_filled_one_and_a_part_of_a_copy_are_refused);

const CROWD: usize = 3000;

/// Runs `copy-store`, and returns what it printed, or its error.
fn copy(from: &str, to: &str) -> Result<String, String> {
    let output = fanfare(&["copy-store", from, to]).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}

fn new_file(world: &World, name: &str) -> String {
    format!("sqlite://{}", world.path(name).display())
}

async fn all_answers(node: &Node) -> BTreeMap<String, Value> {
    let lists = "subscriptions topics attributes categories templates segments stats keys audit \
        broadcasts users/ana/deliveries webhooks destinations";
    let mut answers = BTreeMap::new();
    for list in lists.split(' ') {
        let query = if ["webhooks", "destinations"].contains(&list) {
            ""
        } else {
            "limit=100"
        };
        answers.insert(
            list.into(),
            node.list(&format!("/v1/{list}?{query}")).await.into(),
        );
    }
    for broadcast in node.list("/v1/broadcasts?limit=100").await {
        let whole = json!([
            node.broadcast(&id_of(&broadcast)).await,
            node.deliveries(&broadcast).await
        ]);
        answers.insert(id_of(&broadcast), whole);
    }
    for path in ["users/ana", "public/default/webpush-key"] {
        answers.insert(path.into(), node.get(&format!("/v1/{path}")).await.ok());
    }
    answers.insert(
        "installation".into(),
        Phone::new(node, "cy").get().await.ok(),
    );
    answers
}

#[tokio::test]
async fn a_store_goes_through_every_kind_whole_and_its_broadcast_ends_with_no_duplicate() {
    let (mut world, (mongodb, _mongod)) = tokio::join!(World::on_sqlite(), empty_database());
    let node = world
        .node(&[PHONES, &[("SEND__CONCURRENCY", "20")]].concat())
        .await;
    node.put_category("offers", json!({"cap": {"limit": 1, "per": "24h"}}))
        .await;
    for token in ["phone", "gone-phone", "sold"] {
        node.register(merged(
            device(token, "ana"),
            json!({"topics": ["news"], "attributes": {"theme": "dark"}}),
        ))
        .await;
    }
    node.patch_user("ana", json!({"name": "Ana"})).await;
    let template = json!({"notification": {"title": "Hi {{ name }}"}});
    node.put("/v1/templates/hello", template).await.ok();
    let segment = json!({"audience": {"users": ["ana"]}});
    node.put("/v1/segments/testers", segment).await.ok();
    let installation = json!({
        "channel": "fcm", "token": "installed", "user_token": user_token("cy"),
        "live_activities": [{"token": "00ff", "id": "order-1"}],
    });
    Phone::new(&node, "cy").put(installation).await.ok();
    let reminder = json!({"reference": "cart:ana", "send_at": in_an_hour()});
    node.start(merged(hello(json!({"users": ["ana"]})), reminder))
        .await;
    let shop = node
        .new_key(json!({"name": "shop", "scopes": ["send"]}))
        .await
        .key;
    let variants = json!([{"name": "a"}, {"name": "b", "notification": {"title": "B"}}]);
    let offer = merged(
        hello(json!({"users": ["ana"]})),
        json!({"category": "offers", "track": true, "variants": variants}),
    );
    let keyed = async |node: &Node| {
        let request = node
            .with_key(&shop)
            .request("POST", "/v1/broadcasts?wait=60")
            .header("idempotency-key", "k");
        id_of(&Reply::to(request.json(&offer)).await.ok())
    };
    let tracked = keyed(&node).await;
    let receipts = receipts(&world.sandbox).await;
    report(&node, &receipts["phone"], "clicked").await.ok();
    node.register(device("sold", "bo")).await;
    node.change_destination("apns:sandbox", json!({"held": true, "rate": 7}))
        .await;
    let personal = json!({"template": true, "variables": {"ana": {"code": "X1"}}, "send_at": rfc3339(now_ms() + 86_400_000)});
    node.start(merged(
        titled("{{ code }}", json!({"users": ["ana"]})),
        personal,
    ))
    .await;

    node.populate(&world.sandbox, &[("fcm", "good", CROWD)])
        .await;
    world.sandbox.forget().await;
    world.sandbox.faults("fcm", json!({"latency_ms": 50})).await;
    let half_sent = node.start(to_topic("good")).await;
    world.sandbox.reaches("fcm", "calls", 300).await;
    node.steer(&half_sent, "pause").await.ok();
    node.stop().await;
    world.sandbox.faults("fcm", json!({})).await;

    let node = world.node(PHONES).await;
    let before = all_answers(&node).await;
    assert!(
        (1..CROWD as u64).contains(&before[&half_sent][0]["stats"]["pending"].as_u64().unwrap())
    );
    for list in ["templates", "segments", "stats"] {
        assert_ne!(before[list], json!([]), "{list}");
    }
    node.stop().await;
    let postgres = postgres::Database::new(postgres::Version::Oldest).await;
    for next in [postgres.url.clone(), mongodb, new_file(&world, "back.db")] {
        assert!(
            copy(&world.store, &next)
                .unwrap()
                .starts_with("Records copied")
        );
        world.store = next;
        let node = world.node(PHONES).await;
        for (name, answer) in all_answers(&node).await {
            assert_eq!(answer, before[&name], "{name} on {}", world.store);
        }
        node.stop().await;
    }

    let node = world.node(PHONES).await;
    node.steer(&half_sent, "resume").await.ok();
    assert_eq!(node.ended(&half_sent).await["stats"]["success"], CROWD);
    world.sandbox.assert_each_got_one(CROWD).await;
    assert_eq!(keyed(&node).await, tracked);
    let cancelling = node.post("/v1/broadcasts/cancel", json!({"reference": "cart:ana"}));
    assert_eq!(cancelling.await.ok(), json!({"cancelled": 1}));
    for name in ["phone", "sold"] {
        report(&node, &receipts[name], "received").await.ok();
    }
    assert_eq!(
        node.broadcast(&tracked).await["engagement"],
        json!({"received": 2, "clicked": 1})
    );
    assert_eq!(
        node.send(offer.clone()).await["stats"]["cancellations"],
        json!({"capped": 1})
    );
}

#[tokio::test]
async fn a_broadcast_that_was_sending_and_a_webhooks_backlog_go_on_in_the_copy() {
    let (mut world, (mongodb, _mongod)) = tokio::join!(World::on_sqlite(), empty_database());
    let [url, secret] = ["url", "secret"].map(|name| {
        world.sandbox.about["webhook"][name]
            .as_str()
            .unwrap()
            .to_owned()
    });
    let settings = [
        DEFAULT_LEASE,
        ("SEND__CONCURRENCY", "20"),
        ("WEBHOOKS__A__URL", &*url),
        ("WEBHOOKS__A__SECRET", &secret),
    ];
    let mut node = world.node(&settings).await;
    world
        .sandbox
        .http
        .call("PUT", "/webhook/faults", json!({"status": 500}))
        .await
        .ok();
    node.populate(
        &world.sandbox,
        &[("fcm", "gone", 10), ("fcm", "good", CROWD)],
    )
    .await;
    world.sandbox.faults("fcm", json!({"latency_ms": 50})).await;
    let id = node.start(to_all()).await;
    let postgres = postgres::Database::new(postgres::Version::Oldest).await;
    for next in [mongodb, postgres.url.clone(), new_file(&world, "back.db")] {
        world
            .sandbox
            .reaches(
                "fcm",
                "calls",
                world.sandbox.count("fcm", "calls").await + 200,
            )
            .await;
        node.stop().await;
        copy(&world.store, &next).unwrap();
        world.store = next;
        node = world.node(&settings).await;
    }
    world.sandbox.faults("fcm", json!({})).await;
    assert_has(
        &node.ended(&id).await["stats"],
        json!({"success": CROWD, "failed": 10}),
    );
    world.sandbox.assert_each_got_one(CROWD).await;
    assert_eq!(
        node.get("/v1/webhooks").await.ok()["items"][0]["backlog"],
        11
    );
}

async fn a_store_in_use_a_filled_one_and_a_part_of_a_copy_are_refused(mut world: World) {
    let node = world.node(&[]).await;
    let [whole, part] = ["whole.db", "part.db"].map(|name| new_file(&world, name));
    assert!(
        copy(&whole, &world.store)
            .unwrap_err()
            .contains("does not exist")
    );
    let foreign = new_file(&world, "other.db");
    let other = rusqlite::Connection::open(world.path("other.db")).unwrap();
    other.execute_batch("CREATE TABLE orders (id)").unwrap();
    assert!(copy(&foreign, &whole).unwrap_err().contains("not a store"));
    assert!(
        copy(&world.store, &foreign)
            .unwrap_err()
            .contains("not empty")
    );
    assert_eq!(
        other.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0)),
        Ok(1)
    );
    node.register(device("good", ())).await;
    node.put_category("offers", json!({})).await;
    assert!(
        copy(&world.store, &whole)
            .unwrap_err()
            .contains("is using it")
    );
    node.stop().await;
    copy(&world.store, &whole).unwrap();
    assert!(
        copy(&whole, &world.store)
            .unwrap_err()
            .contains("not empty")
    );

    let damage =
        doc! {"update": "categories", "updates": [{"q": {}, "u": {"$set": {"category": "{"}}}]};
    world
        .write_to_store("UPDATE categories SET category = '{'", vec![damage])
        .await;
    assert!(copy(&world.store, &part).unwrap_err().contains("cut off"));
    world.store = part;
    assert!(world.refused_start(&[]).await.contains("cut off"));
}
