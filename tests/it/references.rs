//! Broadcasts that replace each other or join a digest by their reference.

use std::cell::Cell;

use ::mongodb::bson::doc;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    a_reference_replaces_and_cancels_only_its_own_keys_broadcasts,
    a_digest_sends_the_last_text_once_and_counts_each_request_once,
    a_digest_has_the_variables_of_its_last_request,
);

mod on_two_nodes {
    use super::*;

    on_shared_stores!(one_reminder_is_left_and_every_like_is_counted_through_a_kill);
}

fn to_user(user: &str, title: &str, more: Value) -> Value {
    merged(titled(title, json!({"users": [user]})), more)
}

async fn cancel(api: &Http, reference: &str) -> Value {
    let reply = api
        .post("/v1/broadcasts/cancel", json!({"reference": reference}))
        .await;
    reply.ok()["cancelled"].take()
}

async fn with_reference(api: &Http, reference: &str) -> Vec<Value> {
    api.list(&format!("/v1/broadcasts?limit=100&reference={reference}"))
        .await
}

async fn a_reference_replaces_and_cancels_only_its_own_keys_broadcasts(world: World) {
    let node = world.node(&[]).await;
    node.register(device("phone", "ana")).await;
    let shop = node
        .new_key(json!({"name": "shop", "scopes": ["send"]}))
        .await;
    let reminder = |reference: &str| {
        to_user(
            "ana",
            "Your cart",
            json!({"reference": reference, "send_at": in_an_hour()}),
        )
    };
    let first = node.start(reminder("cart:1")).await;
    let unrelated = node.start(reminder("cart:2")).await;
    let second = node.start(reminder("cart:1")).await;
    let of_shop = shop.start(reminder("cart:1")).await;
    assert_has(
        &node.broadcast(&first).await,
        json!({"state": "cancelled", "reference": "cart:1", "replaced_by": second}),
    );
    // An admin's list has every key's broadcasts.
    let listed = with_reference(&node, "cart:1").await;
    assert_eq!(
        Vec::from_iter(listed.iter().map(id_of)),
        [of_shop.as_str(), &second, &first]
    );
    let listed = with_reference(&shop, "cart:1").await;
    assert_eq!(Vec::from_iter(listed.iter().map(id_of)), [of_shop.as_str()]);

    assert_eq!(cancel(&shop, "cart:2").await, 0);
    assert_eq!(cancel(&node, "cart:1").await, 1);
    assert_eq!(cancel(&node, "cart:1").await, 0);
    assert_has(
        &node.ended(&second).await,
        json!({"state": "cancelled", "replaced_by": null}),
    );
    for id in [&unrelated, &of_shop] {
        assert_eq!(node.broadcast(id).await["state"], "scheduled");
    }
    assert_eq!(cancel(&shop, "cart:1").await, 1);
    assert!(world.sandbox.calls().await.is_empty());
}

fn like(title: &str, digest: &str) -> Value {
    to_user(
        "ana",
        title,
        json!({"reference": "likes", "digest": digest, "template": true}),
    )
}

async fn a_digest_sends_the_last_text_once_and_counts_each_request_once(world: World) {
    let node = world.node(&[]).await;
    node.register(device("phone", "ana")).await;
    let like_by = |name: &str| {
        let like = like(&format!("{name}, one of {{{{ digest_count }}}}"), "5s");
        merged(like, json!({"idempotency_key": name}))
    };
    let first = node.post("/v1/broadcasts", like_by("Bo")).await.ok();
    let id = id_of(&first);
    for name in ["Cy", "Di", "Cy", "Bo"] {
        assert_eq!(node.start(like_by(name)).await, id);
    }
    assert_has(
        &node.ended(&id).await,
        json!({"digest_count": 3, "send_at": first["send_at"]}),
    );
    assert_eq!(world.sandbox.titles("phone").await, ["Di, one of 3"]);

    assert_eq!(node.start(like_by("Di")).await, id);
    let next = node.post("/v1/broadcasts", like_by("Ed")).await.ok();
    assert_ne!(next["id"], first["id"]);
    assert_eq!(next["digest_count"], 1);
}

async fn a_digest_has_the_variables_of_its_last_request(world: World) {
    let node = world.node(&[]).await;
    node.register(device("phone", "ana")).await;
    let mut id = String::new();
    for name in ["Bo", "Cy", "Di"] {
        let variables = json!({"variables": {"ana": {"name": name}}});
        id = node
            .start(merged(like("{{ name }}", "4s"), variables))
            .await;
    }
    assert_eq!(node.ended(&id).await["digest_count"], 3);
    assert_eq!(world.sandbox.titles("phone").await, ["Di"]);
}

#[tokio::test]
async fn a_join_that_a_crash_broke_off_on_mongodb_is_finished_at_the_start() {
    let world = World::on_mongodb().await;
    let node = world.node(&[]).await;
    node.register(device("phone", "ana")).await;
    let variables = json!({"variables": {"ana": {"name": "Bo"}}});
    let id = node
        .start(merged(like("{{ name }}", "3s"), variables))
        .await;
    drop(node);

    // This is what a joiner leaves that dies after its first write.
    let of = |user: &str| doc! {"user": format!("default/{user}"), "variables": r#"{"name":"Cy"}"#};
    let carried = doc! {"$set": {"new_variables": [of("ana"), of("erased")]}};
    let command = doc! {"update": "broadcasts", "updates": [{"q": {"_id": &id}, "u": carried}]};
    world.write_to_store("", vec![command]).await;

    let node = world.node(&[]).await;
    // The digest's own document is all that knows this user.
    node.delete("/v1/users/erased").await.ok();
    node.ended(&id).await;
    assert_eq!(world.sandbox.titles("phone").await, ["Cy"]);
}

/// Sends a broadcast as a careful client does: if `api` fails, it repeats the request to `spare`.
async fn send_surely(api: &Http, spare: &Http, key: &str, broadcast: Value) {
    let mut target = api;
    let attempt = async || {
        let request = target.request("POST", "/v1/broadcasts");
        target = spare;
        let request = request.header("idempotency-key", key).json(&broadcast);
        let status = request.send().await.ok()?.status();
        (status != 503).then_some(status)
    };
    assert_eq!(eventually("an answer", attempt).await, 202);
}

async fn one_reminder_is_left_and_every_like_is_counted_through_a_kill(world: World) {
    let (killed, steady) = tokio::join!(world.node(&[]), world.node(&[]));
    steady.register(device("anas", "ana")).await;
    steady.register(device("bos", "bo")).await;
    // Nothing goes out before the kill, so no message can be sent twice because of it.
    steady.hold_fcm(true).await;
    let is_held = async || (killed.destination("fcm").await["held"] == true).then_some(());
    eventually("the hold on both nodes", is_held).await;

    let rounds = Cell::new(0);
    let is_over = Cell::new(false);
    let client = async |api: Http| {
        while !is_over.get() {
            let round = rounds.replace(rounds.get() + 1);
            let like = like("{{ digest_count }}", "1s");
            send_surely(&api, &steady, &format!("like-{round}"), like).await;
            let reminder = to_user("bo", "Your cart", json!({"reference": "cart"}));
            send_surely(&api, &steady, &format!("cart-{round}"), reminder).await;
        }
    };
    let clients = [&killed, &killed, &steady, &steady].map(|node| client(node.api.clone()));
    let kill = async {
        let has_two = async || (with_reference(&steady, "likes").await.len() >= 2).then_some(());
        eventually("a second digest", has_two).await;
        drop(killed);
        let enough = rounds.get() + 10;
        eventually("more rounds", async || {
            (rounds.get() >= enough).then_some(())
        })
        .await;
        is_over.set(true);
    };
    tokio::join!(join_all(clients), kill);

    let one_is_left = async || {
        let mut reminders = with_reference(&steady, "cart").await;
        assert_eq!(reminders.len(), rounds.get());
        reminders.retain(|reminder| reminder["finished_at"].is_null());
        (reminders.len() <= 1).then_some(reminders)
    };
    let left = eventually("the end of the replaced reminders", one_is_left).await;
    steady.hold_fcm(false).await;
    steady.ended(&id_of(&left[0])).await;
    assert_eq!(world.sandbox.titles("bos").await, ["Your cart"]);

    for digest in with_reference(&steady, "likes").await {
        steady.ended(&id_of(&digest)).await;
    }
    let titles = world.sandbox.titles("anas").await;
    let likes: usize = titles
        .iter()
        .map(|title| title.parse::<usize>().unwrap())
        .sum();
    assert_eq!(likes, rounds.get(), "{titles:?}");
}

#[tokio::test]
async fn a_joiners_expiry_is_checked_against_the_digests_own_start() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let expiring_in = |minutes: i64, digest| {
        let expires_at = rfc3339(now_ms() + minutes * 60_000);
        merged(like("A like", digest), json!({"expires_at": expires_at}))
    };
    let id = node.start(like("A like", "1h")).await;
    node.post("/v1/broadcasts", expiring_in(30, "1s"))
        .await
        .refused(422, "expires_before_start");
    assert_eq!(node.start(expiring_in(90, "2h")).await, id);
}
