//! The audit trail.

use ::mongodb::bson::doc;
use serde_json::{Value, json};

use crate::support::*;

on_every_store!(the_trail_says_who_did_what_names_no_reader_and_is_purged);

async fn the_trail_says_who_did_what_names_no_reader_and_is_purged(world: World) {
    let node = world.node(&[("APPS__SHOP__API_KEY", "shop")]).await;
    let ops = node
        .new_key(json!({"name": "ops", "scopes": ["admin"]}))
        .await;
    ops.put_category("offers", json!({})).await;
    let template = json!({"notification": {"title": "Hello"}});
    ops.put("/v1/templates/hello", template).await.ok();
    let segment = json!({"audience": {"users": ["hidden-user"]}});
    ops.put("/v1/segments/testers", segment).await.ok();
    ops.import_all(
        "/v1/subscriptions/import",
        ndjson([device("hidden-token", "hidden-user")]),
    )
    .await;
    ops.import_all(
        "/v1/import/users",
        ndjson([json!({"user": "hidden-user", "attributes": {"a": "hidden"}})]),
    )
    .await;
    let other = ops.register(device("hidden-other", ())).await;
    ops.send(hello(json!({"users": ["hidden-user"]}))).await;
    ops.post("/v1/broadcasts", merged(to_all(), json!({"dry_run": true})))
        .await
        .ok();
    let sent = id_of(&ops.send(to_all()).await);
    ops.steer(&sent, "retry").await.ok();
    let later = ops
        .start(merged(to_all(), json!({"send_at": in_an_hour()})))
        .await;
    ops.call(
        "PATCH",
        &format!("/v1/broadcasts/{later}"),
        json!({"rate": 5}),
    )
    .await
    .ok();
    for action in ["pause", "resume", "cancel"] {
        ops.steer(&later, action).await.ok();
    }
    for change in [
        json!({"held": true}),
        json!({"held": false}),
        json!({"rate": 9}),
    ] {
        ops.change_destination("fcm", change).await;
    }
    for export in [
        "/v1/subscriptions/export",
        "/v1/export/users",
        &format!("/v1/broadcasts/{sent}/deliveries/export"),
    ] {
        ops.get(export).await.ok();
    }
    let own = id_of(&ops.get("/v1/app").await.ok()["key"]);
    for path in [
        &format!("subscriptions/{other}"),
        "users/hidden-user",
        "categories/offers",
        "templates/hello",
        "segments/testers",
        &format!("keys/{own}"),
    ] {
        ops.call("DELETE", &format!("/v1/{path}"), Value::Null)
            .await
            .ok();
    }

    let mut trail = node.list("/v1/audit?limit=4").await;
    trail.reverse();
    let expected = "key.create category.put template.put segment.put subscriptions.import \
        users.import broadcast.send broadcast.retry broadcast.send broadcast.pace broadcast.pause \
        broadcast.resume broadcast.cancel destination.hold destination.release destination.pace \
        subscriptions.export users.export deliveries.export subscription.delete user.erase \
        category.delete template.delete segment.delete key.revoke";
    assert_eq!(
        Vec::from_iter(trail.iter().map(|entry| &entry["action"])),
        Vec::from_iter(expected.split(' '))
    );
    assert_has(
        &trail[0],
        json!({"key": "settings", "key_id": null, "target": own}),
    );
    assert_has(
        &trail[6],
        json!({"key": "ops", "key_id": own, "target": sent}),
    );
    assert!(!json!(trail).to_string().contains("hidden"));
    assert!(
        run(&node, &["audit", "--limit", "1"])
            .1
            .contains("key.revoke")
    );
    assert_eq!(
        node.with_key("shop").get("/v1/audit").await.ok()["items"],
        json!([])
    );

    node.stop().await;
    let age = doc! {"update": "trail", "updates": [{"q": {}, "u": {"$set": {"at": 1_i64}}}]};
    world
        .write_to_store(
            "UPDATE trail SET at = 1 WHERE id = (SELECT min(id) FROM trail)",
            vec![age],
        )
        .await;
    let node = world.node(&[]).await;
    let is_purged =
        async || (node.list("/v1/audit?limit=50").await.len() == trail.len() - 1).then_some(());
    eventually("the purge", is_purged).await;
}
