//! One message, and what each platform gets of it.

use serde_json::{Value, json};

use crate::messages::with_one_of_each;
use crate::support::*;

on_every_store!(
    a_broadcast_is_read_back_as_it_was_given,
    destinations_can_be_left_out
);

async fn payloads(world: &World) -> [Value; 3] {
    let payload = async |name| world.sandbox.message(name).await["payload"].take();
    [
        payload("apns").await,
        payload("fcm").await,
        payload("push").await,
    ]
}

#[tokio::test]
async fn sound_badge_and_actions_reach_each_platform_in_its_own_terms() {
    let (world, node) = with_one_of_each().await;
    let notification = json!({
        "title": "Sale", "sound": "ding.caf", "badge": 3, "thread": "offers", "ios_category": "OFFER",
        "android_channel": "deals",
        "actions": [{"id": "buy", "title": "Buy", "url": "https://shop.example/buy"}, {"id": "later", "title": "Later"}],
    });
    let sent = node
        .send(merged(
            to_all(),
            json!({"notification": notification, "collapse_key": "sale"}),
        ))
        .await;
    assert_has(
        &sent,
        json!({"warnings": null, "notification": notification}),
    );
    let [apns, fcm, push] = payloads(&world).await;
    let aps = json!({"sound": "ding.caf", "badge": 3, "thread-id": "offers", "category": "OFFER"});
    assert_eq!(
        apns["aps"],
        merged(aps.clone(), json!({"alert": {"title": "Sale"}}))
    );
    assert_eq!(fcm["apns"]["payload"]["aps"], aps);
    let android =
        json!({"tag": "sale", "sound": "ding.caf", "notification_count": 3, "channel_id": "deals"});
    assert_eq!(fcm["android"]["notification"], android);
    let actions = json!([{"action": "buy", "title": "Buy", "navigate": "https://shop.example/buy"}, {"action": "later", "title": "Later"}]);
    assert_eq!(
        fcm["webpush"]["notification"],
        json!({"tag": "sale", "actions": actions})
    );
    assert_has(
        &push,
        json!({"app_badge": 3, "notification": {"title": "Sale", "tag": "sale", "actions": actions}}),
    );

    node.send(to_all()).await;
    let [apns, fcm, _] = payloads(&world).await;
    assert_eq!(
        [
            &apns["aps"]["sound"],
            &fcm["apns"]["payload"]["aps"]["sound"]
        ],
        ["default", "default"]
    );

    node.send(merged(
        to_all(),
        json!({"notification": {"title": "Psst", "sound": false, "badge": 0}}),
    ))
    .await;
    let [apns, fcm, push] = payloads(&world).await;
    assert_eq!(apns["aps"], json!({"alert": {"title": "Psst"}, "badge": 0}));
    assert_eq!(fcm["apns"]["payload"]["aps"], json!({"badge": 0}));
    assert_eq!(
        [
            &push["notification"]["silent"],
            &fcm["webpush"]["notification"]["silent"]
        ],
        [true, true]
    );
    assert_eq!(push["app_badge"], 0);
}

#[tokio::test]
async fn overrides_win_over_the_portable_members() {
    let (world, node) = with_one_of_each().await;
    let sent = node
        .send(json!({
            "audience": {"all": true}, "notification": {"title": "Sale", "badge": 3, "android_channel": "deals"},
            "apns": {"aps": {"badge": 4, "sound": null}}, "fcm": {"android": {"notification": {"channelId": "urgent"}}},
            "webpush": {"notification": {"requireInteraction": true, "title": "For browsers", "tag": null}},
        }))
        .await;
    assert!(sent["warnings"].is_null(), "{sent}");
    let [apns, fcm, push] = payloads(&world).await;
    assert_eq!(apns["aps"], json!({"alert": {"title": "Sale"}, "badge": 4}));
    assert_has(
        &fcm["android"]["notification"],
        json!({"channel_id": "urgent", "channelId": null}),
    );
    assert_eq!(
        push["notification"],
        json!({"title": "For browsers", "requireInteraction": true})
    );
}

#[tokio::test]
async fn a_pushs_type_priority_and_topic_follow_the_payload_as_it_is_sent() {
    let (world, node) = with_one_of_each().await;
    let data = json!({"data": {"a": 1}});
    let typed = |name: &str| json!({"apns-push-type": name});
    let hushed = json!({"alert": null, "content-available": 1});
    for (message, aps, headers, expected, sent_aps) in [
        (
            &data,
            json!({"badge": 3}),
            json!({}),
            ["alert", "10", ""],
            json!({"badge": 3}),
        ),
        (
            &merged(data.clone(), json!({"priority": "normal"})),
            json!({"badge": 3}),
            json!({}),
            ["alert", "5", ""],
            json!({"badge": 3}),
        ),
        (
            &data,
            json!({"alert": "Hi"}),
            json!({}),
            ["alert", "10", ""],
            json!({"alert": "Hi", "sound": "default"}),
        ),
        (
            &data,
            json!({"event": "end", "timestamp": 1}),
            typed("liveactivity"),
            ["liveactivity", "10", ".push-type.liveactivity"],
            json!({"event": "end", "timestamp": 1}),
        ),
        (
            &json!({"notification": {"title": "Hi"}, "fcm": {"notification": null}}),
            hushed,
            json!({}),
            ["background", "5", ""],
            json!({"content-available": 1}),
        ),
    ] {
        let mut broadcast = merged(
            json!({"audience": {"all": true}, "apns": {"aps": aps, "headers": headers}}),
            message.clone(),
        );
        broadcast["fcm"]["apns"] = json!({"payload": {"aps": aps}, "headers": headers});
        assert_eq!(
            node.send(broadcast.clone()).await["stats"]["success"],
            3,
            "{broadcast}"
        );
        let direct = world.sandbox.message("apns").await;
        let through_fcm = world.sandbox.message("fcm").await;
        assert_eq!(
            direct["headers"]["apns-topic"],
            format!("com.example.fanfare{}", expected[2])
        );
        for sent in [&direct, &through_fcm["payload"]["apns"]] {
            assert_has(
                &sent["headers"],
                json!({"apns-push-type": expected[0], "apns-priority": expected[1]}),
            );
            assert_eq!(sent["payload"]["aps"], sent_aps, "{broadcast}");
        }
    }
}

#[tokio::test]
async fn data_too_large_to_repeat_goes_to_safaris_worker_whole() {
    let (world, node) = with_one_of_each().await;
    let data = json!({"text": "x".repeat(3000)});
    let notification = json!({"title": "Sale", "url": "https://shop.example/"});
    let sent = node
        .send(merged(
            to_all(),
            json!({"notification": notification, "data": data}),
        ))
        .await;
    assert_has(
        &payloads(&world).await[2],
        json!({"web_push": null, "data": data, "broadcast": sent["id"]}),
    );
}

#[tokio::test]
async fn a_tracked_message_goes_to_safaris_worker_so_that_its_click_is_reported() {
    let (world, node) = with_one_of_each().await;
    let notification = json!({"title": "Sale", "url": "https://shop.example/"});
    for (track, mark) in [(false, json!(8030)), (true, Value::Null)] {
        node.send(merged(
            to_all(),
            json!({"notification": notification, "track": track}),
        ))
        .await;
        assert_eq!(payloads(&world).await[2]["web_push"], mark);
    }
}

async fn a_broadcast_is_read_back_as_it_was_given(world: World) {
    let node = world.node(&[]).await;
    let message = json!({
        "notification": {"title": "Hello", "body": "Shared"}, "locales": {"pt_BR": {"title": "Oi", "sound": false}},
        "data": {"id": u64::MAX}, "fcm": {"android": {"collapseKey": null}}, "apns": {"headers": {"apns-priority": "5"}},
        "webpush": {"notification": {"renotify": true}},
    });
    let id = node.start(merged(to_all(), message.clone())).await;
    assert_has(&node.ended(&id).await, message);
}

async fn destinations_can_be_left_out(world: World) {
    let node = world.node(&[]).await;
    node.populate(
        &world.sandbox,
        &[
            ("fcm", "good", 1),
            ("push", "good", 2),
            ("other_push", "good", 4),
            ("apns", "good", 8),
        ],
    )
    .await;
    let push = world.sandbox.url("push").replace("https://", "webpush:");
    let audience =
        json!({"all": true, "except_destinations": [push, "apns:production", "webpush:apple"]});
    assert_eq!(
        node.post("/v1/audience/count", audience.clone()).await.ok()["total"],
        5
    );
    assert_has(
        &node.send(hello(audience)).await["stats"],
        json!({"total": 5, "success": 5}),
    );
    let typo = hello(json!({"all": true, "except_destinations": ["webpush:safari"]}));
    assert!(
        node.post("/v1/broadcasts", typo)
            .await
            .refused(422, "invalid_audience")
            .contains("webpush:apple")
    );
}
