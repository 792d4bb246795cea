//! `audience.where`, with a real `mongod` as the judge of what a filter means.

use std::collections::BTreeSet;

use fastrand::Rng;
use futures::TryStreamExt;
use serde_json::{Map, Value, json};

use crate::support::*;

on_every_store!(
    someone_who_stops_matching_during_a_pause_is_not_sent_to,
    times_compare_as_moments_and_a_mistake_is_pointed_out,
);

const NAMES: [&str; 4] = ["a", "b", "c", "d é"];

fn plain(random: &mut Rng) -> Value {
    let values = json!([
        0,
        1,
        1.0,
        -2.5,
        9007199254740993_i64,
        9007199254740992.0,
        "",
        "1",
        "a",
        "B",
        "é",
        "$a",
        true,
        false
    ]);
    random.choice(values.as_array().unwrap()).unwrap().clone()
}

fn value(random: &mut Rng) -> Value {
    if random.u8(..4) == 0 {
        (0..random.u8(..3)).map(|_| plain(random)).collect()
    } else {
        plain(random)
    }
}

fn attributes(random: &mut Rng) -> Map<String, Value> {
    let all = NAMES.map(|name| (name.to_string(), value(random)));
    all.into_iter().filter(|_| random.bool()).collect()
}

fn operator(random: &mut Rng) -> (String, Value) {
    let name = random
        .choice(
            "$eq $ne $in $nin $lt $lte $gt $gte $exists $all"
                .split(' ')
                .collect::<Vec<_>>(),
        )
        .unwrap();
    let operand = match name {
        "$eq" | "$ne" => value(random),
        "$in" | "$nin" | "$all" => (0..random.u8(..4)).map(|_| value(random)).collect(),
        "$exists" => random.bool().into(),
        _ => plain(random),
    };
    (name.into(), operand)
}

fn filter(random: &mut Rng, depth: u8) -> Value {
    let condition = |random: &mut Rng| match random.u8(..if depth < 2 { 6 } else { 4 }) {
        0 => (random.choice(NAMES).unwrap(), value(random)),
        1..4 => (
            random.choice(NAMES).unwrap(),
            (0..1 + random.u8(..4) / 3)
                .map(|_| operator(random))
                .collect(),
        ),
        _ => (
            random.choice(["$and", "$or", "$or", "$nor"]).unwrap(),
            (0..random.u8(1..4))
                .map(|_| filter(random, depth + 1))
                .collect(),
        ),
    };
    (0..1 + random.u8(..4) / 3)
        .map(|_| condition(random))
        .collect()
}

#[tokio::test]
async fn random_filters_select_whom_mongodb_selects() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let (url, _server) = empty_database().await;
    let random = &mut Rng::with_seed(12);
    let judge = ::mongodb::Client::with_uri_str(url)
        .await
        .unwrap()
        .default_database()
        .unwrap()
        .collection::<Value>("people");
    // Some users have no record, and some devices no user.
    let users: Vec<_> = (0..30).map(|_| attributes(random)).collect();
    let mut devices = Vec::new();
    let mut overlaid = Vec::new();
    for number in 0..60 {
        let token = format!("device-{number}");
        let user = Some(random.usize(..40)).filter(|user| *user < 35);
        let mut own = attributes(random);
        devices.push(json!({"channel": "fcm", "token": token, "user": user, "attributes": own}));
        own.extend(
            user.and_then(|user| users.get(user))
                .cloned()
                .unwrap_or_default(),
        );
        overlaid.push(merged(own.into(), json!({"_id": token})));
    }
    judge.insert_many(overlaid).await.unwrap();
    node.import_all("/v1/subscriptions/import", ndjson(devices))
        .await;
    node.import_all(
        "/v1/import/users",
        ndjson(
            (0..)
                .zip(users)
                .map(|(user, own)| json!({"user": user, "attributes": own})),
        ),
    )
    .await;

    let mut sizes = BTreeSet::new();
    for round in 0..100 {
        let filter = filter(random, 0);
        let found = judge
            .find(::mongodb::bson::serialize_to_document(&filter).unwrap())
            .await
            .unwrap();
        let selected: BTreeSet<_> = found
            .map_ok(|one| one["_id"].as_str().unwrap().to_owned())
            .try_collect()
            .await
            .unwrap();
        assert_eq!(
            node.count(json!({"where": filter})).await["total"],
            selected.len(),
            "{filter}"
        );
        sizes.insert(selected.len());
        if round % 5 == 0 {
            world.sandbox.forget().await;
            node.send(hello(json!({"where": filter}))).await;
            assert_eq!(
                world
                    .sandbox
                    .received()
                    .await
                    .into_keys()
                    .collect::<BTreeSet<_>>(),
                selected,
                "{filter}"
            );
        }
    }
    assert!(
        sizes.len() > 20,
        "the filters must select many different parts: {sizes:?}"
    );
}

async fn someone_who_stops_matching_during_a_pause_is_not_sent_to(world: World) {
    let node = world.node(&[]).await;
    let device = |user| json!({"channel": "fcm", "token": user, "user": user, "attributes": {"plan": "pro"}});
    node.import_all(
        "/v1/subscriptions/import",
        ndjson(["stays", "downgrades", "leaves"].map(device)),
    )
    .await;
    node.change_destination("fcm", json!({"held": true})).await;
    let id = node.start(hello(json!({"where": {"plan": "pro"}}))).await;
    assert_eq!(node.steer(&id, "pause").await.ok()["stats"]["pending"], 3);
    node.change_destination("fcm", json!({"held": false})).await;
    node.patch_user("downgrades", json!({"plan": "free"})).await;
    node.post("/v1/subscriptions/logout", device("leaves"))
        .await
        .ok();
    node.steer(&id, "resume").await.ok();
    assert_has(
        &node.ended(&id).await["stats"],
        json!({"success": 1, "cancelled": 2, "cancellations": {"left_audience": 2}}),
    );
    assert_eq!(world.sandbox.received().await, [("stays".into(), 1)].into());
}

async fn times_compare_as_moments_and_a_mistake_is_pointed_out(world: World) {
    let node = world.node(&[]).await;
    for (user, days) in [("lately", 29), ("lapsed", 31)] {
        node.register(json!({"channel": "fcm", "token": user, "user": user, "locale": "de", "topics": ["news"]})).await;
        node.patch_user(
            user,
            json!({"bought": rfc3339(now_ms() - days * 86_400_000), "age": 30}),
        )
        .await;
    }
    let lapsed = json!({"bought": {"$lt": {"$ago": "30d"}}, "$topics": "news", "$locale": "de"});
    let query = form_urlencoded::Serializer::new(String::new())
        .append_pair("where", &lapsed.to_string())
        .finish();
    assert_eq!(
        node.list(&format!("/v1/subscriptions?{query}"))
            .await
            .iter()
            .map(|one| &one["user"])
            .collect::<Vec<_>>(),
        ["lapsed"]
    );
    assert_eq!(
        node.get(&format!("/v1/subscriptions/export?{query}"))
            .await
            .text()
            .lines()
            .count(),
        1
    );
    let in_two_days = json!({"send_at": rfc3339(now_ms() + 2 * 86_400_000), "dry_run": true});
    let later = node
        .post(
            "/v1/broadcasts",
            merged(hello(json!({"where": lapsed})), in_two_days),
        )
        .await
        .ok();
    assert_eq!(
        later["audience"]["total"], 2,
        "`$ago` counts back from the start"
    );
    assert_has(
        &node.send(hello(json!({"where": lapsed}))).await,
        json!({"audience": {"where": lapsed}, "warnings": null}),
    );

    for (filter, code) in [
        (json!({"agee": 30}), "unknown_attribute"),
        (json!({"age": "30"}), "attribute_type"),
    ] {
        let counted = node.count(json!({"where": filter})).await;
        assert_eq!(
            (&counted["total"], &counted["warnings"][0]["code"]),
            (&json!(0), &json!(code))
        );
        assert_eq!(
            node.send(hello(json!({"where": filter}))).await["warnings"][0]["code"],
            code
        );
    }
    for bad in [
        json!({}),
        json!(null),
        json!({"$or": []}),
        json!({"age": {"$regex": "3"}}),
        json!({"age": null}),
    ] {
        let reply = node
            .post(
                "/v1/broadcasts",
                hello(json!({"topics": ["news"], "where": bad})),
            )
            .await;
        assert!(
            reply.status == 422
                && reply.body["field"]
                    .as_str()
                    .unwrap()
                    .starts_with("audience.where"),
            "{reply:?}"
        );
    }
    node.get("/v1/subscriptions?where=age")
        .await
        .refused(422, "invalid_parameter");
}
