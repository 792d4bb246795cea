//! The daily figures.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::receipts::{receipts, report};
use crate::support::*;

on_every_store!(the_figures_equal_the_broadcasts_sums_and_outlast_them);

const OUTCOMES: [&str; 3] = ["success", "failed", "cancelled"];

/// Counts that are not zero, by their day, category, channel and name.
#[derive(Debug, Default, PartialEq)]
struct Sums(BTreeMap<String, u64>);

impl Sums {
    fn add(&mut self, row: &Value, name: &str, count: &Value) {
        let count = count.as_u64().unwrap();
        if count > 0 {
            let key = format!(
                "{} {} {} {name}",
                row["day"], row["category"], row["channel"]
            );
            *self.0.entry(key).or_default() += count;
        }
    }
}

fn day_of(broadcast: &Value) -> &str {
    &broadcast["finished_at"].as_str().unwrap()[..10]
}

async fn figures(node: &Node, query: &str) -> Sums {
    let mut sums = Sums::default();
    for row in node.list(&format!("/v1/stats?limit=2&{query}")).await {
        for name in OUTCOMES.into_iter().chain(["clicked"]) {
            sums.add(&row, name, &row[name]);
        }
    }
    sums
}

async fn the_figures_equal_the_broadcasts_sums_and_outlast_them(world: World) {
    let node = world.node(&[("APPS__SHOP__API_KEY", "shop")]).await;
    node.put_category("offers", json!({})).await;
    node.populate(
        &world.sandbox,
        &[("fcm", "good", 3), ("fcm", "gone", 2), ("apns", "good", 1)],
    )
    .await;
    node.register(merged(
        device("muting", "ana"),
        json!({"muted": ["offers"]}),
    ))
    .await;
    let offer = merged(to_all(), json!({"category": "offers", "track": true}));
    let tracked = node.send(offer.clone()).await;
    assert_has(
        &tracked["stats"],
        json!({"success": 4, "failed": 2, "cancelled": 1}),
    );
    let receipts = receipts(&world.sandbox).await;
    for token in ["good-fcm-0", "good-fcm-0", "good-fcm-1"] {
        report(&node, &receipts[token], "clicked").await.ok();
    }
    let broadcasts = [
        tracked.clone(),
        node.send(offer).await,
        node.send(to_all()).await,
        node.send(hello(json!({"users": ["ana"]}))).await,
    ];

    let mut expected = Sums::default();
    for broadcast in &broadcasts {
        for (channel, stats) in broadcast["channels"].as_object().unwrap() {
            let row = json!({"day": day_of(broadcast), "category": broadcast["category"], "channel": channel});
            for name in OUTCOMES {
                expected.add(&row, name, &stats[name]);
            }
        }
    }
    let row = json!({"day": day_of(&tracked), "category": "offers", "channel": "fcm"});
    expected.add(&row, "clicked", &json!(2));
    let all_days = format!(
        "since={}&until={}",
        day_of(&tracked),
        day_of(&broadcasts[3])
    );
    assert_eq!(figures(&node, &all_days).await, expected);
    assert_eq!(
        figures(&node, "since=2020-01-01&until=2020-01-31").await,
        Sums::default()
    );
    let of_shop = node
        .with_key("shop")
        .list(&format!("/v1/stats?{all_days}"))
        .await;
    assert!(of_shop.is_empty(), "{of_shop:?}");

    node.stop().await;
    let node = world.node(&[("RETENTION", "1s")]).await;
    let is_purged = async || {
        node.list("/v1/broadcasts?limit=5")
            .await
            .is_empty()
            .then_some(())
    };
    eventually("the purge", is_purged).await;
    assert_eq!(figures(&node, &all_days).await, expected);
}
