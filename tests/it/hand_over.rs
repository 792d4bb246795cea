//! A device that changes hands gets and keeps nothing of its earlier user's, whichever route leads
//! there.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    no_order_of_changes_leaves_a_device_what_was_an_earlier_users,
    mutes_stay_until_another_user_takes_the_device,
    a_late_refresh_and_a_stale_file_give_no_device_back,
    a_word_for_a_missing_value_is_no_user,
);

const USERS: [&str; 3] = ["ana", "bo", "cy"];
const TOKENS: [&str; 4] = ["t0", "t1", "t2", "t3"];

/// A registration in which the topic, the attribute and the mute all bear the user's name.
fn signed_in(token: &str, user: &str) -> Value {
    let belongings = json!({"add_topics": [user], "attributes": {user: true}, "add_muted": [user]});
    merged(device(token, user), belongings)
}

/// Who has signed in last under each address. `None` is someone who has signed out.
#[derive(Default)]
struct Holders(BTreeMap<&'static str, Option<&'static str>>);

impl Holders {
    async fn check(&self, node: &Node, steps: &[String]) {
        let stored = node.list("/v1/subscriptions?limit=50").await;
        assert_eq!(stored.len(), self.0.len(), "{steps:#?}");
        for (token, user) in &self.0 {
            let subscription = subscription_of(node, token).await;
            assert_eq!(
                subscription["user"].as_str(),
                *user,
                "{token} after {steps:#?}"
            );
            let mut names = Vec::from_iter(
                subscription["attributes"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(name, _)| &**name),
            );
            names.extend(
                subscription["topics"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter_map(Value::as_str),
            );
            if user.is_some() {
                names.extend(
                    subscription["muted"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .filter_map(Value::as_str),
                );
            }
            assert!(
                names.iter().all(|name| Some(*name) == *user),
                "{subscription} after {steps:#?}"
            );
        }
    }
}

async fn subscription_of(node: &Node, token: &str) -> Value {
    let export = node.get("/v1/subscriptions/export").await.text();
    let mut rows = export
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    node.subscription(&id_of(
        &rows.find(|row| row["token"] == token).expect(token),
    ))
    .await
}

async fn no_order_of_changes_leaves_a_device_what_was_an_earlier_users(world: World) {
    let node = world.node(&[]).await;
    for user in USERS {
        node.put_category(user, json!({})).await;
    }
    let mut delivered = 0;
    for seed in 0..6 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut holders = Holders::default();
        let mut steps = vec![format!("seed {seed}")];
        let mut waiting = Vec::new();
        node.hold_fcm(true).await;
        for _ in 0..30 {
            let token = dice.choice(TOKENS).unwrap();
            let other = dice.choice(TOKENS).unwrap();
            let user = dice.choice(USERS).unwrap();
            let holder = holders.0.get(token).copied();
            match (dice.u8(..8), holder) {
                (0, _) => {
                    steps.push(format!("a file gives {token} to {user}"));
                    let row = merged(
                        device(token, user),
                        json!({"topics": [user], "attributes": {user: true}}),
                    );
                    node.import_all("/v1/subscriptions/import?on_conflict=update", ndjson([row]))
                        .await;
                    holders.0.entry(token).or_insert(Some(user));
                }
                (1, Some(Some(holder))) => {
                    steps.push(format!("{token} logs out"));
                    node.post("/v1/subscriptions/logout", device(token, holder))
                        .await
                        .ok();
                    holders.0.insert(token, None);
                }
                (2, Some(_)) => {
                    let next = dice.bool().then_some(user);
                    steps.push(format!("{token} is patched to {next:?}"));
                    let path = format!(
                        "/v1/subscriptions/{}",
                        id_of(&subscription_of(&node, token).await)
                    );
                    node.call("PATCH", &path, json!({"user": next})).await.ok();
                    holders.0.insert(token, next);
                }
                (3, Some(holder)) if other != token => {
                    steps.push(format!("{token} becomes {other}"));
                    node.register(json!({"channel": "fcm", "token": other, "previous": token}))
                        .await;
                    holders.0.remove(token);
                    holders.0.entry(other).or_insert(holder);
                }
                (4 | 5, Some(Some(holder))) => {
                    let id = id_of(&subscription_of(&node, token).await);
                    let audience = if dice.bool() {
                        json!({"users": [holder]})
                    } else {
                        json!({"subscriptions": [id]})
                    };
                    steps.push(format!(
                        "a send for {holder} to {audience}, which has {token}"
                    ));
                    waiting.push(node.start_and_list(titled(holder, audience)).await);
                }
                _ => {
                    steps.push(format!("{user} signs in on {token}"));
                    node.register(signed_in(token, user)).await;
                    holders.0.insert(token, Some(user));
                }
            }
            holders.check(&node, &steps).await;
        }

        node.hold_fcm(false).await;
        for id in waiting {
            node.ended(&id).await;
        }
        for token in TOKENS {
            for title in world.sandbox.titles(token).await {
                assert_eq!(
                    holders.0.get(token),
                    Some(&Some(&*title)),
                    "{token} after {steps:#?}"
                );
                delivered += 1;
            }
        }
        world.sandbox.forget().await;
        for subscription in node.list("/v1/subscriptions?limit=50").await {
            node.call(
                "DELETE",
                &format!("/v1/subscriptions/{}", id_of(&subscription)),
                Value::Null,
            )
            .await
            .ok();
        }
    }
    assert!(
        delivered > 0,
        "some messages must arrive for the check to mean anything"
    );
}

async fn mutes_stay_until_another_user_takes_the_device(world: World) {
    let node = world.node(&[]).await;
    node.put_category("ana", json!({})).await;
    let id = node.register(signed_in("tablet", "ana")).await;
    node.hold_fcm(true).await;
    let waiting = node
        .start_and_list(hello(json!({"subscriptions": [id]})))
        .await;

    let signed_out = node
        .call(
            "PATCH",
            &format!("/v1/subscriptions/{id}"),
            json!({"user": null}),
        )
        .await
        .ok();
    assert_has(&signed_out, json!({"topics": [], "muted": ["ana"]}));
    node.register(device("tablet", "bo")).await;
    assert_has(
        &node.subscription(&id).await,
        json!({"user": "bo", "topics": [], "muted": []}),
    );
    node.hold_fcm(false).await;
    assert_eq!(
        node.ended(&waiting).await["stats"]["cancellations"],
        json!({"left_audience": 1})
    );
}

async fn a_late_refresh_and_a_stale_file_give_no_device_back(world: World) {
    let node = world.node(&[]).await;
    node.register(merged(device("old", "ana"), json!({"topics": ["anas"]})))
        .await;
    node.register(device("new", "bo")).await;
    let id = node
        .register(json!({"channel": "fcm", "token": "new", "previous": "old"}))
        .await;
    assert_has(
        &node.subscription(&id).await,
        json!({"user": "bo", "topics": []}),
    );

    let report = node
        .import(
            "?on_conflict=update",
            "text/csv",
            "channel,token,user\nfcm,new,ana\n",
        )
        .await
        .ok();
    assert_eq!(report["skipped"], 1);
    assert_eq!(report["warnings"][0]["code"], "other_user");
    assert_eq!(node.subscription(&id).await["user"], "bo");
}

async fn a_word_for_a_missing_value_is_no_user(world: World) {
    let node = world.node(&[]).await;
    for word in ["undefined", "null", "None", "nil", "NaN", "[object Object]"] {
        node.post("/v1/subscriptions", device("phone", word))
            .await
            .refused(422, "invalid_user");
        node.post("/v1/broadcasts", hello(json!({"users": [word]})))
            .await
            .refused(422, "invalid_user");
        let report = node
            .import("", "application/x-ndjson", ndjson([device("phone", word)]))
            .await
            .ok();
        assert_eq!(report["errors"][0]["code"], "invalid_user");
    }

    node.register(device("phone", "ana")).await;
    let change = ::mongodb::bson::doc! {"q": {}, "u": {"$set": {"user": "null"}}};
    let command = ::mongodb::bson::doc! {"update": "subscriptions", "updates": [change]};
    world
        .write_to_store(r#"UPDATE subscriptions SET "user" = 'null'"#, vec![command])
        .await;
    node.get("/v1/users/null").await.ok();
    node.call("DELETE", "/v1/users/null", Value::Null)
        .await
        .ok();
    assert!(node.list("/v1/subscriptions?limit=5").await.is_empty());
}
