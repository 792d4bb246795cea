//! What is accepted, but is probably a mistake.

use serde_json::{Value, json};

use crate::messages::with_one_of_each;
use crate::support::*;

pub fn warnings(reply: &Value) -> Vec<String> {
    let all = reply["warnings"].as_array().into_iter().flatten();
    all.map(|warning| {
        format!(
            "{} {}",
            warning["code"].as_str().unwrap(),
            warning["field"].as_str().unwrap_or("-")
        )
    })
    .collect()
}

#[tokio::test]
async fn a_likely_mistake_is_told_in_the_dry_run_the_reply_and_the_broadcast() {
    let (_world, node) = with_one_of_each().await;
    let unseen = json!({"notification": null, "data": {"a": 1}});
    let without_safari =
        json!({"audience": {"all": true, "except_destinations": ["webpush:apple"]}});
    let relative = json!({"notification": {"title": "Hi", "url": "/sale"}});
    let inline = json!({"audience": {"recipients": [{"fid": "a", "timezone": "Asia/Hanoi"}]}});
    for (change, expected) in [
        (
            json!({"apns": {"badge": 3}}),
            &["misplaced_override apns.badge"][..],
        ),
        (
            json!({"apns": {"aps": {"bagde": 3}}}),
            &["unknown_override apns.aps.bagde"],
        ),
        (
            json!({"fcm": {"apns": {"payload": {"sound": "a"}}}}),
            &["misplaced_override fcm.apns.payload.sound"],
        ),
        (
            json!({"fcm": {"android": {"notifcation": {}}}}),
            &["unknown_override fcm.android.notifcation"],
        ),
        (
            json!({"webpush": {"notification": {"vibrat": 1}}}),
            &["unknown_override webpush.notification.vibrat"],
        ),
        (
            json!({"apns": {"aps": {"alert": {"subtitel": "a"}}}}),
            &["unknown_override apns.aps.alert.subtitel"],
        ),
        (
            json!({"apns": {"content_available": 1}}),
            &["misplaced_override apns.content_available"],
        ),
        (
            json!({"notification": {"title": "Hi", "url": "HTTPS://shop.example/"}}),
            &[],
        ),
        (
            merged(
                unseen.clone(),
                json!({"webpush": {"notification": {"silent": true}}}),
            ),
            &["silent_web_push notification"],
        ),
        (unseen.clone(), &["silent_web_push notification"]),
        (merged(unseen, without_safari), &[]),
        (relative.clone(), &["url_not_https notification.url"]),
        (
            merged(
                relative,
                json!({"audience": {"all": true, "channels": ["webpush"]}}),
            ),
            &[],
        ),
        (
            inline,
            &["unknown_timezone audience.recipients[0].timezone"],
        ),
        (
            json!({"audience": {"all": true, "channels": []}}),
            &["no_recipients audience"],
        ),
        (
            json!({"audience": {"recipients": []}}),
            &["no_recipients audience"],
        ),
    ] {
        let broadcast = merged(to_all(), change);
        let dry_run = node
            .post(
                "/v1/broadcasts",
                merged(broadcast.clone(), json!({"dry_run": true})),
            )
            .await
            .ok();
        let accepted = node.post("/v1/broadcasts", broadcast.clone()).await.ok();
        for reply in [&dry_run, &accepted, &node.ended(&id_of(&accepted)).await] {
            assert_eq!(warnings(reply), expected, "{broadcast}");
        }
    }
}

#[tokio::test]
async fn a_dry_run_names_the_topic_and_the_user_that_nobody_has() {
    let (_world, node) = with_one_of_each().await;
    for (audience, expected) in [
        (
            json!({"topics": ["nobodys"]}),
            "unknown_topic audience.topics",
        ),
        (json!({"users": ["nobody"]}), "unknown_user audience.users"),
    ] {
        let dry_run = node
            .post(
                "/v1/broadcasts",
                merged(hello(audience), json!({"dry_run": true})),
            )
            .await
            .ok();
        assert_eq!(warnings(&dry_run), ["no_recipients audience", expected]);
    }
}

#[tokio::test]
async fn the_sandbox_refuses_a_name_that_fcm_would_and_the_end_says_that_nobody_was_reached() {
    let (_world, node) = with_one_of_each().await;
    for typo in [
        json!({"notifcation": {}}),
        json!({"notification": {"chanel_id": "a"}}),
    ] {
        let to_fcm = hello(json!({"all": true, "channels": ["fcm"]}));
        let ended = node
            .send(merged(to_fcm, json!({"fcm": {"android": typo}})))
            .await;
        assert_eq!(ended["stats"]["failures"], json!({"message_rejected": 1}));
        assert_eq!(warnings(&ended)[1], "nobody_reached -");
    }
}

#[tokio::test]
async fn a_header_for_fcm_replaces_fanfares_own_however_it_is_written() {
    let (world, node) = with_one_of_each().await;
    let fcm =
        json!({"apns": {"headers": {"APNS-Priority": 5}}, "webpush": {"headers": {"ttl": 60}}});
    let recipients = json!({"recipients": [world.sandbox.address("fcm", "phone")]});
    assert_eq!(
        node.send(merged(hello(recipients), json!({"fcm": fcm})))
            .await["stats"]["success"],
        1
    );
    let sent = &world.sandbox.message("phone").await["payload"];
    assert_eq!(
        (
            &sent["apns"]["headers"]["apns-priority"],
            &sent["webpush"]["headers"]["TTL"]
        ),
        (&json!("5"), &json!("60"))
    );
}
