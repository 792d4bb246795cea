//! The mutes, cap and quiet hours that a category takes from its parent.

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(a_parents_mutes_cap_and_quiet_hours_hold_for_its_children);

fn in_category(category: &str, users: &[&str]) -> Value {
    merged(
        hello(json!({"users": users})),
        json!({"category": category}),
    )
}

fn utc_clock_in(hours: i64) -> String {
    let moment = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours);
    moment.strftime("%H:%M").to_string()
}

async fn a_parents_mutes_cap_and_quiet_hours_hold_for_its_children(world: World) {
    let node = world.node(&[]).await;
    let cap = |limit: u32| json!({"limit": limit, "per": "24h"});
    node.put_category("marketing", json!({"cap": cap(2)})).await;
    node.put_category("offers", json!({"parent": "marketing", "cap": cap(1)}))
        .await;
    node.put_category("tips", json!({"parent": "marketing"}))
        .await;
    for parent in ["unknown", "offers", "sales"] {
        let reply = node
            .put("/v1/categories/sales", json!({"parent": parent}))
            .await;
        assert_eq!(reply.status, 422, "{parent}");
    }
    node.delete("/v1/categories/marketing")
        .await
        .refused(409, "category_in_use");

    node.register(device("anas", "ana")).await;
    node.register(merged(device("bos", "bo"), json!({"muted": ["marketing"]})))
        .await;
    // An offer that its own cap stops must not use up the parent's.
    for (category, cancellations) in [
        ("offers", json!({"muted": 1})),
        ("offers", json!({"muted": 1, "capped": 1})),
        ("tips", json!({"muted": 1})),
        ("tips", json!({"muted": 1, "capped": 1})),
        ("marketing", json!({"muted": 1, "capped": 1})),
    ] {
        let sent = node.send(in_category(category, &["ana", "bo"])).await;
        assert_eq!(sent["stats"]["cancellations"], cancellations, "{category}");
    }

    let night = json!({"from": utc_clock_in(-1), "until": utc_clock_in(1)});
    node.put_category("marketing", json!({"quiet_hours": night}))
        .await;
    node.register(merged(device("cys", "cy"), json!({"timezone": "UTC"})))
        .await;
    let id = node.start(in_category("tips", &["cy"])).await;
    node.waits_for(&id, "quiet_hours").await;
    assert!(world.sandbox.titles("cys").await.is_empty());
    node.put_category("marketing", json!({})).await;
    assert_eq!(node.ended(&id).await["stats"]["success"], 1);
}

#[tokio::test]
async fn a_child_and_its_parent_may_not_be_quiet_all_day() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let quiet = |from, until| json!({"quiet_hours": {"from": from, "until": until}});
    let child = |from, until| merged(quiet(from, until), json!({"parent": "marketing"}));
    node.put_category("marketing", quiet("20:00", "08:00"))
        .await;
    node.put("/v1/categories/offers", child("08:00", "20:00"))
        .await
        .refused(422, "invalid_category");
    node.put_category("offers", child("08:00", "19:00")).await;
    node.put("/v1/categories/marketing", quiet("19:00", "08:00"))
        .await
        .refused(422, "invalid_category");
}
