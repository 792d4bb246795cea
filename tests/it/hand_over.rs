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
    a_delivery_names_whose_the_device_was_until_they_are_erased,
);

const USERS: [&str; 3] = ["ana", "bo", "cy"];
const TOKENS: [&str; 4] = ["t0", "t1", "t2", "t3"];
const INSTALLATIONS: [&str; 2] = ["first", "second"];

/// A topic, an attribute and a mute that all bear the user's name.
fn belongings(user: &str) -> Value {
    json!({"add_topics": [user], "attributes": {user: true}, "add_muted": [user]})
}

fn signed_in(token: &str, user: &str) -> Value {
    merged(device(token, user), belongings(user))
}

/// What an installation sends to sign a user in, or to sign out.
fn change_of_user(user: Option<&str>) -> Value {
    match user {
        Some(user) => merged(belongings(user), json!({"user_token": user_token(user)})),
        None => json!({"user_token": null}),
    }
}

/// Who has signed in last under each address. `None` is someone who has signed out.
#[derive(Default)]
struct Holders(BTreeMap<&'static str, Option<&'static str>>);

impl Holders {
    async fn check(&self, node: &Node, steps: &[String]) {
        let rows = exported(node).await;
        let devices = rows.iter().filter(|row| row["channel"] == "fcm");
        assert_eq!(devices.count(), self.0.len(), "{steps:#?}");
        for name in INSTALLATIONS {
            let installation = Phone::new(node, name).get().await;
            let user = (installation.status == 200).then_some(&installation.body["user"]);
            let activity = rows.iter().find(|row| row["token"] == hex::encode(name));
            assert_eq!(
                activity.map(|row| &row["user"]),
                user,
                "the Live Activity of {name} after {steps:#?}"
            );
        }
        for (token, user) in &self.0 {
            let row = rows.iter().find(|row| row["token"] == *token).expect(token);
            let subscription = node.subscription(&id_of(row)).await;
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

async fn exported(node: &Node) -> Vec<Value> {
    let export = node.get("/v1/subscriptions/export").await.text();
    export
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

async fn subscription_of(node: &Node, token: &str) -> Value {
    let rows = exported(node).await;
    let row = rows.iter().find(|row| row["token"] == token).expect(token);
    node.subscription(&id_of(row)).await
}

/// Returns the installation's token, unless it is not registered.
async fn token_of(node: &Node, phone: &Phone) -> Option<&'static str> {
    let installation = phone.get().await.body;
    let rows = exported(node).await;
    let row = rows.iter().find(|row| row["id"] == installation["id"])?;
    TOKENS.into_iter().find(|token| row["token"] == *token)
}

/// Lets an installation register, refresh its token or change its user, and returns what it did.
async fn step_of_installation(
    node: &Node,
    dice: &mut fastrand::Rng,
    holders: &mut Holders,
) -> String {
    let name = dice.choice(INSTALLATIONS).unwrap();
    let token = dice.choice(TOKENS).unwrap();
    // Every device starts with a user, since a file could give one to a device that never had any.
    let is_signed_out = holders.0.contains_key(token) && dice.bool();
    let user = dice.choice(USERS).filter(|_| !is_signed_out);
    let phone = Phone::new(node, name);
    let address = json!({"channel": "fcm", "token": token});
    match token_of(node, &phone).await {
        None => {
            let activities =
                json!({"live_activities": [{"token": hex::encode(name), "id": "order"}]});
            let mut request = merged(address, activities);
            if user.is_some() {
                request = merged(request, change_of_user(user));
            }
            phone.put(request).await.ok();
            holders.0.insert(token, user);
            format!("{name} is installed on {token} for {user:?}")
        }
        Some(own) if dice.bool() => {
            phone.put(address).await.ok();
            let holder = holders.0.remove(own).unwrap();
            holders.0.insert(token, holder);
            format!("{name} refreshes {own} to {token}")
        }
        Some(own) => {
            phone.put(change_of_user(user)).await.ok();
            holders.0.insert(own, user);
            format!("{name} changes the user of {own} to {user:?}")
        }
    }
}

async fn no_order_of_changes_leaves_a_device_what_was_an_earlier_users(world: World) {
    let names = USERS.join(",");
    let allowed = [("PUBLIC__TOPICS", &*names), ("PUBLIC__ATTRIBUTES", &*names)];
    let node = world.node(&[PHONES, &allowed].concat()).await;
    for user in USERS {
        node.put_category(user, json!({})).await;
    }
    let mut delivered = 0;
    for seed in 0..3 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut holders = Holders::default();
        let mut steps = vec![format!("seed {seed}")];
        let mut waiting = Vec::new();
        node.hold_fcm(true).await;
        for _ in 0..40 {
            let token = dice.choice(TOKENS).unwrap();
            let other = dice.choice(TOKENS).unwrap();
            let user = dice.choice(USERS).unwrap();
            let holder = holders.0.get(token).copied();
            match (dice.u8(..12), holder) {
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
                (8.., _) => steps.push(step_of_installation(&node, &mut dice, &mut holders).await),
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
        for token in holders.0.keys() {
            let id = id_of(&subscription_of(&node, token).await);
            node.delete(&format!("/v1/subscriptions/{id}")).await.ok();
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

async fn a_delivery_names_whose_the_device_was_until_they_are_erased(world: World) {
    let node = world.node(&[]).await;
    node.register(device("sold", "ana")).await;
    node.register(device("gone", "cy")).await;
    node.register(device("nobodys", ())).await;
    let sent = node.send(to_all()).await;
    node.register(device("sold", "bo")).await;
    let users = async |api: &Http| {
        let deliveries = api.deliveries(&sent).await;
        Value::from_iter(deliveries.iter().map(|delivery| delivery["user"].clone()))
    };
    assert_eq!(users(&node).await, json!(["ana", "cy", null]));

    let export = format!("/v1/broadcasts/{}/deliveries/export", id_of(&sent));
    let lines = node.get(&format!("{export}?format=ndjson")).await.text();
    let rows: Vec<Value> = lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(rows, node.deliveries(&sent).await);
    let table = node
        .get(&format!("{export}?format=csv&outcome=failed"))
        .await
        .text();
    let mut table = csv::Reader::from_reader(table.as_bytes());
    let failed: Vec<BTreeMap<String, String>> = table.deserialize().map(Result::unwrap).collect();
    assert_eq!(
        Vec::from_iter(failed.iter().map(|row| &row["user"])),
        ["cy"]
    );

    let reader = node
        .new_key(json!({"name": "reader", "scopes": ["read"]}))
        .await;
    assert_eq!(users(&reader).await, json!([null, null, null]));
    let table = reader.get(&format!("{export}?format=csv")).await.text();
    assert!(!table.contains("ana"), "{table}");

    node.delete("/v1/users/ana").await.ok();
    assert_eq!(users(&node).await, json!([null, "cy", null]));
}
