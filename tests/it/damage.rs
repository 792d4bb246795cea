//! A damaged record costs its own recipients, is named, and can be deleted.

use ::mongodb::bson::{Document, doc};
use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    a_damaged_subscription_costs_one_recipient,
    a_user_with_damaged_mutes_gets_nothing_that_can_be_muted,
    a_user_with_damaged_attributes_matches_no_filter,
);

/// Ana, Bo and Cy each have a device and a record. Returns the id of Bo's device.
async fn populate(node: &Node) -> String {
    node.put_category("offers", json!({})).await;
    let mut ids = Vec::new();
    for user in ["ana", "bo", "cy"] {
        ids.push(node.register(device(user, user)).await);
        node.patch_user(user, json!({"plan": "pro"})).await;
    }
    ids.swap_remove(1)
}

fn update(collection: &str, filter: Document, members: Document) -> Vec<Document> {
    vec![doc! {"update": collection, "updates": [{"q": filter, "u": {"$set": members}}]}]
}

async fn damage_bos_record(world: &World, member: &str, value: &str) {
    let sql = format!("UPDATE users SET {member} = '{value}' WHERE name = 'bo'");
    world
        .write_to_store(
            &sql,
            update(
                "users",
                doc! {"_id": {"$regex": "bo$"}},
                doc! {member: value},
            ),
        )
        .await;
}

async fn findings(node: &Node) -> String {
    let checks = node.get("/v1/doctor").await.ok()["checks"].take();
    let is_about_damage = |check: &&Value| check["name"] == "records" && check["level"] != "ok";
    checks
        .as_array()
        .unwrap()
        .iter()
        .filter(is_about_damage)
        .map(Value::to_string)
        .collect()
}

async fn a_damaged_subscription_costs_one_recipient(world: World) {
    let node = world.node(&[]).await;
    let id = populate(&node).await;
    let sql = "UPDATE subscriptions SET address = '{' WHERE \"user\" = 'bo'";
    world
        .write_to_store(
            sql,
            update("subscriptions", doc! {"user": "bo"}, doc! {"address": "{"}),
        )
        .await;

    assert!(findings(&node).await.contains(&id));
    assert_eq!(node.send(to_all()).await["stats"]["success"], 2);
    assert!(node.program.output().contains(&id));
    assert_eq!(node.count(json!({"all": true})).await["total"], 2);
    assert_eq!(
        node.get("/v1/subscriptions/export")
            .await
            .text()
            .lines()
            .count(),
        2
    );
    assert_eq!(node.subscription(&id).await["status"], "damaged");

    node.call("DELETE", &format!("/v1/subscriptions/{id}"), Value::Null)
        .await
        .ok();
    assert_eq!(findings(&node).await, "");
    node.register(device("bo", "bo")).await;
    world
        .write_to_store(
            sql,
            update("subscriptions", doc! {"user": "bo"}, doc! {"address": "{"}),
        )
        .await;
    node.call("DELETE", "/v1/users/bo", Value::Null).await.ok();
    assert_eq!(node.list("/v1/subscriptions?limit=5").await.len(), 2);
}

async fn a_user_with_damaged_mutes_gets_nothing_that_can_be_muted(world: World) {
    let node = world.node(&[]).await;
    populate(&node).await;
    damage_bos_record(&world, "muted", "{").await;

    let offer = node
        .send(merged(to_all(), json!({"category": "offers"})))
        .await;
    assert_has(
        &offer["stats"],
        json!({"success": 2, "failures": {"damaged": 1}}),
    );
    assert!(findings(&node).await.contains("bo"));
    node.get("/v1/export/users").await.text();
    node.call("DELETE", "/v1/users/bo", Value::Null).await.ok();
    assert_eq!(findings(&node).await, "");
}

async fn a_user_with_damaged_attributes_matches_no_filter(world: World) {
    let node = world.node(&[]).await;
    populate(&node).await;
    node.patch_user("cy", json!({"plan": "free"})).await;
    damage_bos_record(&world, "attributes", r#"{"plan":"pr"#).await;

    node.send(hello(json!({"where": {"plan": {"$ne": "pro"}}})))
        .await;
    assert_eq!(world.sandbox.received().await, [("cy".into(), 1)].into());
    assert_eq!(node.get("/v1/users/bo").await.ok()["damaged"], true);
    assert_eq!(
        node.metric("fanfare_unreadable_records_total", &["user"])
            .await,
        1.0
    );
}
