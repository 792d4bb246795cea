//! What a request costs the store, and what happens when a record in it is damaged.

use ::mongodb::Client;
use ::mongodb::bson::{Document, doc};
use futures::TryStreamExt;
use serde_json::json;

use crate::support::*;

on_every_store!(
    a_broadcast_that_cannot_be_read_is_set_aside_alone,
    a_resume_that_was_broken_off_is_finished_by_a_review
);

async fn a_resume_that_was_broken_off_is_finished_by_a_review(world: World) {
    let node = world.node(&[]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 3)]).await;
    node.change_destination("fcm", json!({"held": true})).await;
    let id = node.start(to_all()).await;
    node.steer(&id, "pause").await.ok();
    node.change_destination("fcm", json!({"held": false})).await;
    node.stop().await;
    // This makes a resume's first write, and leaves out the one that makes the batches due.
    let sql = "UPDATE broadcasts SET paused = 0, resumed_at = 1, attend_at = 1";
    let resumed = doc! {"$set": {"paused": false, "resumed_at": 1_i64, "attend_at": 1_i64}};
    world
        .write_to_store(
            sql,
            vec![doc! {"update": "broadcasts", "updates": [{"q": {}, "u": resumed}]}],
        )
        .await;
    assert_eq!(
        world.node(&[]).await.ended(&id).await["stats"]["success"],
        3
    );
}

async fn a_broadcast_that_cannot_be_read_is_set_aside_alone(world: World) {
    let node = world.node(&[]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 3)]).await;
    let scheduled = merged(to_all(), json!({"send_at": rfc3339(now_ms() + 3000)}));
    let damaged = node.start(scheduled.clone()).await;
    let whole = node.start(scheduled).await;
    drop(node);
    let update = doc! {"update": "broadcasts", "updates": [{"q": {"_id": &damaged}, "u": {"$set": {"spec": "{"}}}]};
    world
        .write_to_store(
            &format!("UPDATE broadcasts SET spec = '{{' WHERE id = '{damaged}'"),
            vec![update],
        )
        .await;

    let node = world.node(&[]).await;
    assert_eq!(node.ended(&whole).await["stats"]["success"], 3);
    world.sandbox.assert_each_got_one(3).await;
    assert!(
        node.metric("fanfare_unreadable_records_total", &["broadcast"])
            .await
            >= 1.0
    );
    assert!(node.program.output().contains(&damaged));
    assert!(
        node.list("/v1/broadcasts?limit=10")
            .await
            .iter()
            .any(|listed| listed["id"] == whole)
    );
}

#[tokio::test]
async fn an_import_is_cut_into_writes_by_its_topics_and_not_only_by_its_rows() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let store_calls = async || {
        node.metric(
            "fanfare_store_duration_seconds_count",
            &["change_subscriptions"],
        )
        .await
    };
    for (round, counted) in ["created", "updated"].into_iter().enumerate() {
        let topics = Vec::from_iter((0..1000).map(|number| format!("{round}-{number}")));
        let row = |number| {
            format!(
                "{}\n",
                json!({"channel": "fcm", "token": format!("t{number}"), "topics": topics})
            )
        };
        let report = node
            .import(
                "?on_conflict=update",
                "application/x-ndjson",
                String::from_iter((0..60).map(row)),
            )
            .await;
        assert_eq!(report.ok()[counted], 60);
    }
    assert!(store_calls().await >= 6.0, "{} writes", store_calls().await);
}

#[tokio::test]
async fn a_page_of_topics_on_mongodb_reads_little_more_than_its_members() {
    let world = World::on_mongodb().await;
    let node = world.node(&[]).await;
    let topic = |number: usize| format!("{:04}", number % 1000);
    let row = |number| {
        format!(
            "{}\n",
            json!({"channel": "fcm", "token": format!("t{number}"), "topics": [topic(number)]})
        )
    };
    node.import(
        "",
        "application/x-ndjson",
        String::from_iter((0..10_000).map(row)),
    )
    .await
    .ok();

    let database = Client::with_uri_str(&world.store)
        .await
        .unwrap()
        .default_database()
        .unwrap();
    database.run_command(doc! {"profile": 2}).await.unwrap();
    let page = node.get("/v1/topics?limit=10").await.ok();
    database.run_command(doc! {"profile": 0}).await.unwrap();
    assert_eq!(
        page["items"][9],
        json!({"name": "0009", "subscriptions": 10})
    );

    let of_subscriptions = doc! {"ns": format!("{}.subscriptions", database.name())};
    let profile = database
        .collection::<Document>("system.profile")
        .find(of_subscriptions)
        .await
        .unwrap();
    let profile: Vec<_> = profile.try_collect().await.unwrap();
    let examined: i32 = profile
        .iter()
        .filter_map(|entry| entry.get_i32("docsExamined").ok())
        .sum();
    assert!((100..3000).contains(&examined), "{examined} documents");
}
