//! What devices say of themselves, as they really say it.

use serde_json::json;

use crate::support::*;
use crate::warnings::warnings;

on_every_store!(
    a_replaced_token_gets_the_message_that_waited_for_it,
    an_import_counts_those_whom_it_revives
);

#[tokio::test]
async fn a_locale_or_zone_that_cannot_be_used_never_costs_the_device() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    for (member, given, warning) in [
        ("timezone", "GMT+05:30", None),
        ("timezone", "Asia/Hanoi", Some("unknown_timezone timezone")),
        ("timezone", "", Some("unknown_timezone timezone")),
        ("locale", "", Some("invalid_locale locale")),
    ] {
        let reply = node
            .post(
                "/v1/subscriptions",
                json!({"fid": format!("{member} {given}"), member: given}),
            )
            .await
            .ok();
        assert_eq!(reply[member].as_str(), warning.is_none().then_some(given));
        assert_eq!(warnings(&reply), Vec::from_iter(warning));
    }
}

async fn a_replaced_token_gets_the_message_that_waited_for_it(world: World) {
    let node = world.node(&[]).await;
    let id = node
        .register(merged(
            world.sandbox.address("fcm", "old"),
            json!({"user": "42"}),
        ))
        .await;
    node.change_destination("fcm", json!({"held": true})).await;
    let waiting = node.start(hello(json!({"users": ["42"]}))).await;
    eventually("the listing", async || {
        (node.broadcast(&waiting).await["stats"]["pending"] == 1).then_some(())
    })
    .await;
    assert_eq!(
        node.register(merged(
            world.sandbox.address("fcm", "new"),
            json!({"previous": "old"})
        ))
        .await,
        id
    );
    node.change_destination("fcm", json!({"held": false})).await;
    assert_eq!(node.ended(&waiting).await["stats"]["success"], 1);
    assert_eq!(world.sandbox.received().await, [("new".into(), 1)].into());
    assert_ne!(node.register(world.sandbox.address("fcm", "old")).await, id);
    assert_eq!(node.register(world.sandbox.address("fcm", "new")).await, id);
}

async fn an_import_counts_those_whom_it_revives(world: World) {
    let node = world.node(&[]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 3), ("fcm", "gone", 2)])
        .await;
    let export = node.get("/v1/subscriptions/export").await.text();
    node.send(to_all()).await;
    for (query, revived) in [("&dry_run=true", 2), ("", 2), ("", 0)] {
        let report = node
            .import(
                &format!("?on_conflict=update{query}"),
                "application/x-ndjson",
                export.clone(),
            )
            .await;
        assert_has(&report.ok(), json!({"updated": 5, "revived": revived}));
    }
}
