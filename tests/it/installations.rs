//! Phones that register themselves.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::support::*;

on_every_store!(an_installation_is_refreshed_signed_out_taken_over_and_deleted);

fn address(token: &str) -> Value {
    json!({"channel": "fcm", "token": token})
}

fn signed_in(token: &str, user: &str) -> Value {
    merged(address(token), json!({"user_token": user_token(user)}))
}

async fn an_installation_is_refreshed_signed_out_taken_over_and_deleted(world: World) {
    let node = world.node(PHONES).await;
    let offers = json!({"name": "offers", "title": "Offers", "description": "Once a week"});
    node.put_category("offers", offers.clone()).await;
    node.put_category("untitled", json!({})).await;
    let phone = Phone::new(&node, "first");
    phone.get().await.refused(404, "not_found");

    let chosen = json!({"topics": ["news"], "muted": ["offers"], "attributes": {"theme": "dark"}});
    let installed = phone
        .put(merged(signed_in("old", "ana"), chosen))
        .await
        .ok();
    let id = id_of(&installed);
    assert_eq!(
        installed,
        json!({"id": id, "user": "ana", "topics": ["news"], "muted": ["offers"], "categories": [offers]})
    );

    // A refresh keeps everything, even a topic of the backend's that the phone cannot see.
    node.register(merged(address("old"), json!({"add_topics": ["staff"]})))
        .await;
    assert_eq!(phone.put(address("new")).await.ok(), installed);
    assert_eq!(phone.get().await.ok(), installed);
    phone.put(json!({"topics": ["sport"]})).await.ok();
    let sent = node.send(to_topic("staff")).await;
    assert_eq!(world.sandbox.reached_by(&sent).await, ["new"]);

    let signed_out = phone.put(json!({"user_token": null})).await.ok();
    assert_has(
        &signed_out,
        json!({"user": null, "topics": [], "muted": ["offers"]}),
    );
    let of_bo = json!({"id": id, "user": "bo", "topics": ["news"], "muted": []});
    let sign_in = json!({"user_token": user_token("bo"), "add_topics": ["news"]});
    assert_has(&phone.put(sign_in).await.ok(), of_bo.clone());

    let reinstalled = Phone::new(&node, "second");
    assert_has(&reinstalled.put(signed_in("new", "bo")).await.ok(), of_bo);
    phone.get().await.refused(404, "not_found");
    assert_eq!(phone.delete().await.status, 204);

    let without_proof = Phone::new(&node, "third");
    assert_has(
        &without_proof.put(address("new")).await.ok(),
        json!({"id": id, "user": null, "topics": []}),
    );
    assert_eq!(without_proof.delete().await.status, 204);
    assert!(node.list("/v1/subscriptions?limit=5").await.is_empty());
}

#[tokio::test]
async fn a_refused_request_changes_nothing() {
    let world = World::on_sqlite().await;
    let node = world.node(PHONES).await;
    let phone = Phone::new(&node, "first");
    phone
        .put(json!({"locale": "de"}))
        .await
        .refused(422, "address_required");
    for secret in ["", "short", KEY] {
        let client = node.with_key(secret);
        let reply = client
            .put("/v1/public/default/installation", address("own"))
            .await;
        reply.refused(401, "invalid_secret");
    }
    phone.put(signed_in("own", "ana")).await.ok();
    let before = node.list("/v1/subscriptions?limit=5").await;

    let change = merged(signed_in("next", "bo"), json!({"locale": "de"}));
    let activity = json!({"token": "00ff", "id": "order-1"});
    for (mistake, status, code) in [
        (
            json!({"topics": ["news", "staff"]}),
            403,
            "topic_not_allowed",
        ),
        (
            json!({"remove_topics": ["staff"]}),
            403,
            "topic_not_allowed",
        ),
        (
            json!({"attributes": {"plan": "pro"}}),
            403,
            "attribute_not_allowed",
        ),
        (json!({"add_muted": ["unknown"]}), 422, "unknown_category"),
        (json!({"user": "bo"}), 422, "unknown_member"),
        (
            json!({"live_activities": vec![activity; 21]}),
            422,
            "invalid_live_activity",
        ),
    ] {
        phone
            .put(merged(change.clone(), mistake))
            .await
            .refused(status, code);
    }
    for (member, value) in [
        ("channel", json!("apns")),
        ("environment", json!("sandbox")),
        ("bundle_id", json!("com.example.watch")),
        ("voip", json!(true)),
    ] {
        let without_token = phone.put(json!({member: value})).await;
        let detail = without_token.refused(422, "address_required");
        assert!(detail.contains(member), "{detail}");
    }
    let expo = phone.put(address("ExponentPushToken[abc]")).await;
    assert!(expo.refused(422, "invalid_address").contains("native"));

    let now = now_ms() / 1000;
    let claims = json!({"sub": "bo", "exp": now + 3600});
    let unsigned = [json!({"alg": "none"}), claims.clone()]
        .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    for token in [
        signed_token("the secret of another backend", claims.clone()),
        signed_token(PUBLIC_SECRET, merged(claims, json!({"aud": "shop"}))),
        signed_token(PUBLIC_SECRET, json!({"sub": "bo", "exp": now - 1})),
        signed_token(PUBLIC_SECRET, json!({"sub": "bo"})),
        unsigned.join(".") + ".",
    ] {
        let request = merged(change.clone(), json!({"user_token": token}));
        phone.put(request).await.refused(403, "invalid_user_token");
    }
    assert_eq!(node.list("/v1/subscriptions?limit=5").await, before);
}

#[tokio::test]
async fn each_app_has_its_own_installations_users_and_settings() {
    let world = World::on_sqlite().await;
    let settings = [
        ("APPS__BLOG__API_KEY", "blog"),
        ("APPS__SHOP__API_KEY", "shop"),
        ("APPS__SHOP__PUBLIC__PHONES", "true"),
        ("APPS__SHOP__PUBLIC__PHONE_RATE", "2"),
        (
            "APPS__SHOP__PUBLIC__SECRET",
            "the secret of the shop's own backend",
        ),
    ];
    let node = world.node(&[PHONES, &settings].concat()).await;
    let phone = node.with_key(&"s".repeat(32));
    let route = |app: &str| format!("/v1/public/{app}/installation");
    let request = signed_in("own", "ana");
    phone.put(&route("default"), request.clone()).await.ok();

    phone
        .get(&route("blog"))
        .await
        .refused(404, "public_routes_off");
    phone.get(&route("shop")).await.refused(404, "not_found");
    phone
        .put(&route("shop"), request)
        .await
        .refused(403, "invalid_user_token");
    phone.get(&route("shop")).await.refused(429, "rate_limited");
}

#[tokio::test]
async fn an_unchanged_installation_is_not_written_again() {
    let world = World::on_sqlite().await;
    let node = world.node(PHONES).await;
    let writes = async || {
        let series = "fanfare_store_duration_seconds_count";
        node.metric(series, &["change_subscriptions"]).await
    };
    let phone = Phone::new(&node, "first");
    let whole = json!({
        "topics": ["news"], "attributes": {"theme": "dark"}, "locale": "de", "timezone": "Europe/Berlin",
        "live_activities": [{"token": "00ff", "type": "Delivery"}],
    });
    let request = merged(signed_in("own", "ana"), whole);
    let installed = phone.put(request.clone()).await.ok();
    let before = writes().await;
    assert_eq!(phone.put(request).await.ok(), installed);
    assert_eq!(writes().await, before);

    phone.put(json!({"locale": "fr"})).await.ok();
    assert!(writes().await > before);
}
