//! `max_recipients`.

use serde_json::json;

use crate::support::*;

on_every_store!(an_audience_over_its_ceiling_is_sent_nothing_at_once_or_later);

async fn an_audience_over_its_ceiling_is_sent_nothing_at_once_or_later(world: World) {
    // The audience is larger than a batch, so that an early batch could slip out.
    const DEVICES: usize = 1500;
    let node = world.node(&[]).await;
    node.populate(
        &world.sandbox,
        &[("fcm", "good", DEVICES), ("fcm", "few", 3)],
    )
    .await;
    let at_most =
        |topic: &str, ceiling: usize| merged(to_topic(topic), json!({"max_recipients": ceiling}));
    let careful = json!({"name": "careful", "scopes": ["send"], "max_recipients": 3});
    let careful = node.new_key(careful).await;
    for (api, broadcast) in [
        (&node.api, at_most("good", DEVICES - 1)),
        (&careful, to_topic("good")),
        (&careful, at_most("good", DEVICES)),
        (&careful, at_most("few", 2)),
    ] {
        api.post("/v1/broadcasts", broadcast)
            .await
            .refused(422, "too_many_recipients");
    }
    assert!(node.list("/v1/broadcasts?limit=5").await.is_empty());

    let soon = json!({"send_at": rfc3339(now_ms() + 4000)});
    let (by_broadcast, by_key) = tokio::join!(
        node.start(merged(at_most("good", DEVICES - 1), soon.clone())),
        careful.start(merged(to_topic("good"), soon)),
    );
    for id in [by_broadcast, by_key] {
        let ended = node.ended(&id).await;
        assert_eq!(ended["state"], "cancelled");
        assert_eq!(ended["warnings"][0]["code"], "too_many_recipients");
    }
    assert_eq!(world.sandbox.count("fcm", "calls").await, 0);

    let sent = careful.send(at_most("few", 10)).await;
    assert_eq!(sent["max_recipients"], 3);
    assert_eq!(sent["stats"]["success"], 3);
}
