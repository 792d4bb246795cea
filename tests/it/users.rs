//! Users' and subscriptions' attributes: changing, listing, moving and erasing them.

use ::mongodb::bson::{RawDocumentBuf, doc};
use futures::TryStreamExt;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    a_record_is_merged_and_no_change_is_lost,
    a_subscriptions_attributes_do_not_follow_it_to_the_next_user,
    the_names_in_use_are_listed_for_each_app,
    users_are_imported_and_exported_in_both_formats,
    erasure_and_a_broadcasts_end_leave_no_value_in_the_store,
);

async fn a_record_is_merged_and_no_change_is_lost(world: World) {
    let node = world.node(&[]).await;
    node.get("/v1/users/import").await.refused(404, "not_found");
    let made = node
        .patch_user("import", json!({"plan": "free", "age": 30}))
        .await;
    assert_eq!(
        made,
        json!({"user": "import", "attributes": {"age": 30, "plan": "free"}, "muted": [], "subscriptions": []})
    );
    let id = node
        .register(json!({"fid": "device", "user": "import"}))
        .await;
    let changed = node
        .patch_user("import", json!({"plan": "pro", "age": null}))
        .await;
    assert_eq!(
        (&changed["attributes"], &changed["subscriptions"][0]["id"]),
        (&json!({"plan": "pro"}), &json!(id))
    );
    node.call(
        "PATCH",
        "/v1/users/import",
        json!({"attributes": {"a.b": 1}}),
    )
    .await
    .refused(422, "invalid_attribute");
    assert_eq!(node.get("/v1/users/import").await.ok(), changed);

    join_all(
        (0..20).map(|number| {
            node.patch_user("a%2Fb%00%20%C3%A9", json!({number.to_string(): number}))
        }),
    )
    .await;
    let raced = node.get("/v1/users/a%2Fb%00%20%C3%A9").await.ok();
    assert_eq!(
        (
            &raced["user"],
            raced["attributes"].as_object().unwrap().len()
        ),
        (&json!("a/b\0 é"), 20)
    );
}

async fn a_subscriptions_attributes_do_not_follow_it_to_the_next_user(world: World) {
    let node = world.node(&[]).await;
    let register = async |more| {
        node.post("/v1/subscriptions", merged(json!({"fid": "device"}), more))
            .await
            .ok()
    };
    register(json!({"user": "1", "topics": ["a", "b"], "attributes": {"os": "ios", "beta": true}}))
        .await;
    let again =
        register(json!({"add_topics": ["c"], "remove_topics": ["a"], "attributes": {"beta": null, "build": 7}})).await;
    assert_has(
        &again,
        json!({"topics": ["b", "c"], "attributes": {"build": 7, "os": "ios"}}),
    );
    let patched = node
        .call(
            "PATCH",
            &format!("/v1/subscriptions/{}", id_of(&again)),
            json!({"attributes": {"os": null}}),
        )
        .await;
    assert_eq!(patched.ok()["attributes"], json!({"build": 7}));
    assert_has(
        &register(json!({"user": "2"})).await,
        json!({"topics": [], "attributes": {}}),
    );
}

async fn the_names_in_use_are_listed_for_each_app(world: World) {
    let node = world.node(&[("APPS__DEFAULT2__API_KEY", "other")]).await;
    node.with_key("other")
        .patch_user("1", json!({"foreign": 1}))
        .await;
    node.patch_user(
        "1",
        json!({"plan": "pro", "plan b": [1], "plan/c": "2026-01-31", "gone": true}),
    )
    .await;
    node.patch_user("1", json!({"gone": null})).await;
    node.register(json!({"fid": "device", "user": "2", "attributes": {"plan": 2}}))
        .await;
    let plan = |types| json!({"name": "plan", "types": types, "declared": null});
    let b = json!({"name": "plan b", "types": ["number", "list"], "declared": null});
    let c = json!({"name": "plan/c", "types": ["time"], "declared": null});
    assert_eq!(
        node.list("/v1/attributes?limit=1").await,
        [b.clone(), plan(json!(["number", "text"])), c.clone()]
    );
    node.call("DELETE", "/v1/users/2", Value::Null).await.ok();
    assert_eq!(
        node.list("/v1/attributes?limit=9").await,
        [b, plan(json!(["text"])), c]
    );
    assert_eq!(node.get("/v1/export/users").await.text().lines().count(), 1);
}

async fn users_are_imported_and_exported_in_both_formats(world: World) {
    let node = world
        .node(&[
            ("APPS__CSV__API_KEY", "csv"),
            ("APPS__JSON__API_KEY", "json"),
        ])
        .await;
    let import = async |api: &Http, query: &str, format: &str, file: String| {
        Reply::to(
            api.request("POST", &format!("/v1/import/users{query}"))
                .header("content-type", format)
                .body(file),
        )
        .await
        .ok()
    };
    let export = async |api: &Http, format: &str| {
        Reply::to(
            api.request("GET", "/v1/export/users")
                .header("accept", format),
        )
        .await
        .text()
    };
    node.patch_user(
        "full",
        json!({"note": "x".repeat(16_000), "list": [1, "a"]}),
    )
    .await;
    let many: String = (0..1500)
        .map(|user| format!("{user},{user},007,\n"))
        .collect();
    let file = format!(
        "user,age,zip,bio\n{many}full,,,{}\n,1,2,3\n7,,,'=1+1\n",
        "y".repeat(500)
    );
    let foreseen = import(&node, "?dry_run=true", "text/csv", file.clone()).await;
    assert_eq!(import(&node, "", "text/csv", file).await, foreseen);
    assert_has(
        &foreseen,
        json!({"created": 1500, "updated": 1, "rejected": 2}),
    );
    assert_has(
        &foreseen["errors"][0],
        json!({"line": 1502, "code": "too_many_attributes"}),
    );
    assert_eq!(
        node.get("/v1/users/7").await.ok()["attributes"],
        json!({"age": 7, "zip": "007", "bio": "=1+1"})
    );
    for (key, format) in [("csv", "text/csv"), ("json", "application/x-ndjson")] {
        let copy = node.with_key(key);
        assert_has(
            &import(&copy, "", format, export(&node, format).await).await,
            json!({"created": 1501, "errors": []}),
        );
        assert!(
            export(&copy, "*/*").await == export(&node, "*/*").await,
            "{format}"
        );
    }
}

/// SQLite's whole file, free pages included; or all of another store's records.
async fn stored_text(world: &World) -> String {
    if let Some(path) = world.store.strip_prefix("sqlite://") {
        return String::from_utf8_lossy(&std::fs::read(path).unwrap()).into();
    }
    if let Some(database) = &world.postgres {
        let sql = "SELECT tablename FROM pg_tables WHERE schemaname = 'fanfare'";
        let tables = database.run(sql).await;
        let select_all = |table| format!("SELECT whole::text FROM {table} AS whole;");
        let sql: String = tables.iter().map(select_all).collect();
        return database.run(&sql).await.concat();
    }
    let database = ::mongodb::Client::with_uri_str(&world.store)
        .await
        .unwrap()
        .default_database()
        .unwrap();
    let mut text = String::new();
    for name in database.list_collection_names().await.unwrap() {
        let all: Vec<RawDocumentBuf> = database
            .collection(&name)
            .find(doc! {})
            .await
            .unwrap()
            .try_collect()
            .await
            .unwrap();
        text.extend(
            all.iter()
                .map(|document| String::from_utf8_lossy(document.as_bytes())),
        );
    }
    text
}

async fn erasure_and_a_broadcasts_end_leave_no_value_in_the_store(world: World) {
    let node = world.node(&[]).await;
    // The values are long enough to take database pages of their own.
    let value = |user: &str, what: &str| json!({format!("{user}_{what}"): format!("{user}-{what} ").repeat(600)});
    for user in ["erased", "staying"] {
        node.register(json!({"fid": format!("{user}-fid"), "user": user, "attributes": value(user, "device")})).await;
        node.patch_user(user, value(user, "record")).await;
        node.patch_user(user, json!({"changed": true})).await;
    }
    let personal = |what| {
        let variables = json!({"erased": value("erased", what), "staying": value("staying", what)});
        merged(to_all(), json!({"template": true, "variables": variables}))
    };
    node.send(personal("sent")).await;
    node.put_category("offers", json!({"cap": {"limit": 1, "per": "1h"}}))
        .await;
    node.send(merged(
        hello(json!({"users": ["erased", "staying"]})),
        json!({"category": "offers"}),
    ))
    .await;
    node.register(device("sold", "erased")).await;
    node.register(device("sold", "buyer")).await;
    node.start(merged(
        personal("waiting"),
        json!({"send_at": in_an_hour()}),
    ))
    .await;
    assert_eq!(
        node.call("DELETE", "/v1/users/erased", Value::Null)
            .await
            .ok(),
        json!({"deleted": 1, "had_record": true, "had_history": true})
    );
    node.get("/v1/users/erased").await.refused(404, "not_found");
    node.stop().await;

    let stored = stored_text(&world).await;
    assert!(
        ["staying-device", "staying-record", "staying-waiting"]
            .iter()
            .all(|kept| stored.contains(kept))
    );
    for gone in ["erased", "staying-sent"] {
        assert!(!stored.contains(gone), "the store still has {gone}");
    }
}

#[tokio::test]
async fn variables_that_a_dying_node_left_behind_are_purged() {
    let world = World::on_mongodb().await;
    let id = uuid::Uuid::now_v7();
    let left = [
        doc! {"_id": id.to_string(), "check_at": 0},
        doc! {"_id": format!("{id}/1"), "user": "default/1", "variables": "orphan"},
    ];
    world
        .write_to_store(
            "",
            vec![doc! {"insert": "variables", "documents": left.to_vec()}],
        )
        .await;
    assert!(stored_text(&world).await.contains("orphan"));
    let _node = world.node(&[]).await;
    eventually("the purge", async || {
        (!stored_text(&world).await.contains("orphan")).then_some(())
    })
    .await;
}
