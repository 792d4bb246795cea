//! Sending a broadcast again to those for whom it failed.

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    after_an_outage_of_credentials_retries_reach_exactly_those_who_failed_once,
    a_retry_keeps_to_the_audience_the_mutes_and_the_cap,
    a_retry_follows_an_iphone_to_its_corrected_environment,
    what_cannot_be_retried_is_said_plainly,
);

async fn retry(node: &Http, broadcast: &Value, body: Value) -> Reply {
    node.post(&format!("/v1/broadcasts/{}/retry", id_of(broadcast)), body)
        .await
}

async fn retried(node: &Http, broadcast: &Value) -> Value {
    node.ended(&id_of(&retry(node, broadcast, Value::Null).await.ok()))
        .await
}

/// The first calls for each of these are refused as another project's.
async fn refuse(world: &World, names: impl IntoIterator<Item = (String, usize)>) {
    let detail = json!({"@type": "type.googleapis.com/google.firebase.fcm.v1.FcmError", "errorCode": "SENDER_ID_MISMATCH"});
    let refusal =
        json!({"status": 403, "body": json!({"error": {"details": [detail]}}).to_string()});
    let script = |(name, times)| (name, json!(vec![&refusal; times]));
    world
        .sandbox
        .scripts(names.into_iter().map(script).collect())
        .await;
}

async fn after_an_outage_of_credentials_retries_reach_exactly_those_who_failed_once(world: World) {
    let node = world.node(&[]).await;
    let devices = (0..2100).map(|number| {
        merged(
            device(&format!("t{number}"), ()),
            json!({"locale": (["ko", "en"][number % 2])}),
        )
    });
    node.import_all(
        "/v1/subscriptions/import",
        ndjson(devices.chain([device("gone", ())])),
    )
    .await;
    // Every seventh fails, and three of those fail again.
    refuse(
        &world,
        (7..2100).step_by(7).map(|number| {
            (
                format!("t{number}"),
                1 + usize::from(number % 200 == 7 || number == 2093),
            )
        }),
    )
    .await;
    let first = node
        .send(merged(
            to_all(),
            json!({"locales": {"ko": {"title": "안녕"}}, "name": "Launch"}),
        ))
        .await;
    assert_eq!(
        first["stats"]["failures"],
        json!({"credentials": 299, "gone": 1})
    );

    node.change_destination("fcm", json!({"held": true})).await;
    let at_once =
        futures::future::join_all([(); 4].map(|()| retry(&node, &first, Value::Null))).await;
    let ids = Vec::from_iter(at_once.into_iter().map(|reply| id_of(&reply.ok())));
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    retry(&node, &first, json!({"reasons": ["credentials"]}))
        .await
        .refused(409, "retry_under_way");
    node.change_destination("fcm", json!({"held": false})).await;
    let second = node.ended(&ids[0]).await;
    assert_has(
        &second,
        json!({"retry_of": first["id"], "name": "Launch", "kind": "campaign", "locales": first["locales"]}),
    );
    assert_has(&second["stats"], json!({"total": 299, "success": 296}));

    assert_has(
        &retried(&node, &first).await["stats"],
        json!({"total": 3, "success": 3}),
    );
    for source in [&first, &second] {
        assert_eq!(
            retried(&node, source).await["warnings"][0]["code"],
            "no_recipients"
        );
    }
    world.sandbox.assert_each_got_one(2100).await;
    for sent in world
        .sandbox
        .messages()
        .await
        .iter()
        .filter(|sent| sent["status"] == 200)
    {
        let number: usize = sent["name"].as_str().unwrap()[1..].parse().unwrap();
        assert_eq!(
            sent["payload"]["notification"]["title"],
            ["안녕", "Hello"][number % 2]
        );
        assert_eq!(
            sent["payload"]["android"]["notification"]["tag"],
            first["id"]
        );
    }
}

async fn a_retry_keeps_to_the_audience_the_mutes_and_the_cap(world: World) {
    let node = world.node(&[]).await;
    let users = ["stays", "mutes", "sells", "leaves", "downgrades"];
    node.put_category("offers", json!({"cap": {"limit": 1, "per": "1h"}}))
        .await;
    for user in users {
        node.register(merged(
            device(user, user),
            json!({"attributes": {"plan": "pro"}}),
        ))
        .await;
    }
    refuse(&world, users.map(|user| (user.into(), 1))).await;
    let audience = json!({"users": users, "where": {"plan": "pro"}});
    let first = node
        .send(merged(
            titled("Private", audience),
            json!({"category": "offers"}),
        ))
        .await;

    node.register(device("stays", "stays")).await;
    node.call("PATCH", "/v1/users/mutes", json!({"muted": ["offers"]}))
        .await
        .ok();
    node.register(merged(
        device("sells", "buyer"),
        json!({"attributes": {"plan": "pro"}}),
    ))
    .await;
    node.post("/v1/subscriptions/logout", device("leaves", "leaves"))
        .await
        .ok();
    node.patch_user("downgrades", json!({"plan": "free"})).await;
    let with_key = async || {
        let request = node.request(
            "POST",
            &format!("/v1/broadcasts/{}/retry?wait=60", id_of(&first)),
        );
        Reply::to(request.header("idempotency-key", "once"))
            .await
            .ok()
    };
    let second = with_key().await;
    assert_has(
        &second["stats"],
        json!({"success": 1, "cancellations": {"muted": 1, "left_audience": 3}}),
    );
    assert_has(
        &with_key().await,
        json!({"id": second["id"], "category": "offers", "kind": "personal"}),
    );
    assert_eq!(world.sandbox.received().await, [("stays".into(), 1)].into());
    assert_eq!(
        node.history("stays", "").await,
        ["Private success", "Private failed"]
    );
    assert_eq!(
        node.history("sells", "").await,
        ["Private cancelled", "Private failed"]
    );
    assert!(node.history("buyer", "").await.is_empty());
}

async fn a_retry_follows_an_iphone_to_its_corrected_environment(world: World) {
    let node = world.node(&[]).await;
    let iphone = |name, environment| {
        merged(
            world.sandbox.address("apns", name),
            json!({"environment": environment}),
        )
    };
    for (name, environment) in [
        ("first", "production"),
        ("moves", "sandbox"),
        ("last", "production"),
    ] {
        node.register(iphone(name, environment)).await;
    }
    let refusal =
        json!([{"status": 400, "body": json!({"reason": "DeviceTokenNotForTopic"}).to_string()}]);
    world
        .sandbox
        .scripts(json!({"first": refusal, "moves": refusal, "last": refusal}))
        .await;
    let first = node.send(to_all()).await;
    node.register(iphone("moves", "production")).await;
    for reached in [3, 0] {
        assert_has(
            &retried(&node, &first).await["stats"],
            json!({"total": reached, "success": reached}),
        );
    }
}

async fn what_cannot_be_retried_is_said_plainly(world: World) {
    let node = world.node(&[]).await;
    let inline = node
        .send(hello(json!({"recipients": [{"fid": "gone"}]})))
        .await;
    let later = node
        .start(merged(to_all(), json!({"send_at": in_an_hour()})))
        .await;
    retry(&node, &json!({"id": later}), Value::Null)
        .await
        .refused(409, "broadcast_unfinished");
    for reasons in [json!([]), json!(["muted"]), json!(["credential"])] {
        retry(&node, &inline, json!({"reasons": reasons}))
            .await
            .refused(422, "invalid_value");
    }
}
