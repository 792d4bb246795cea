//! The routes that browsers call without a key.

use serde_json::{Value, json};

use crate::support::*;

const SITE: &str = "https://shop.example";
const OPEN: Settings = &[
    ("PUBLIC__ORIGINS", SITE),
    ("PUBLIC__TOPICS", "news,sport"),
    ("PUBLIC__ATTRIBUTES", "theme"),
    ("PUBLIC__SECRET", PUBLIC_SECRET),
];

async fn call(node: &Node, method: &str, origin: &str, body: &Value) -> Reply {
    let request = node
        .with_key("")
        .request(method, "/v1/public/default/subscriptions");
    Reply::to(request.header("origin", origin).json(body)).await
}

fn signed(user: &str) -> Value {
    json!({"user_token": user_token(user)})
}

#[tokio::test]
async fn another_origin_an_unlisted_topic_and_a_forged_user_are_refused() {
    let world = World::on_sqlite().await;
    let browser = |more| merged(world.sandbox.address("push", "b"), more);
    call(&world.node(&[]).await, "POST", SITE, &browser(json!({})))
        .await
        .refused(404, "public_routes_off");

    let node = world.node(OPEN).await;
    for origin in [
        "https://shop.example.evil.example",
        "http://shop.example",
        "null",
    ] {
        for method in ["POST", "DELETE", "OPTIONS"] {
            call(&node, method, origin, &browser(json!({})))
                .await
                .refused(403, "origin_not_allowed");
        }
    }
    let claims = json!({"sub": "1", "exp": now_ms() / 1000 + 3600});
    let forged = signed_token("not the backend's secret", claims);
    for (more, status, code) in [
        (
            json!({"topics": ["news", "staff"]}),
            403,
            "topic_not_allowed",
        ),
        (json!({"add_topics": ["staff"]}), 403, "topic_not_allowed"),
        (
            json!({"remove_topics": ["staff"]}),
            403,
            "topic_not_allowed",
        ),
        (
            json!({"attributes": {"theme": "dark", "plan": null}}),
            403,
            "attribute_not_allowed",
        ),
        (json!({"user": "1"}), 422, "unknown_member"),
        (json!({"user_token": forged}), 403, "invalid_user_token"),
        (json!({"token": "t"}), 422, "unknown_member"),
    ] {
        let reply = call(&node, "POST", SITE, &browser(more)).await;
        assert_eq!(reply.headers["access-control-allow-origin"], SITE);
        reply.refused(status, code);
    }
    assert_eq!(node.get("/v1/subscriptions").await.ok()["items"], json!([]));
    assert_eq!(
        call(&node, "OPTIONS", SITE, &Value::Null).await.headers["access-control-allow-methods"],
        "POST,DELETE"
    );

    let chosen = json!({"topics": ["news"], "attributes": {"theme": "dark"}});
    let receipt = call(
        &node,
        "POST",
        SITE,
        &browser(merged(signed("1"), chosen.clone())),
    )
    .await
    .ok();
    assert_eq!(receipt.as_object().unwrap().len(), 1);
    assert_has(
        &node.subscription(&id_of(&receipt)).await,
        merged(chosen, json!({"user": "1"})),
    );
}

#[tokio::test]
async fn a_browser_reads_its_own_preferences_and_signs_out() {
    let world = World::on_sqlite().await;
    let node = world.node(OPEN).await;
    node.put_category("offers", json!({"title": "Offers"}))
        .await;
    let browser = world.sandbox.address("push", "b");
    let chosen = json!({"user_token": user_token("ana"), "topics": ["news"], "muted": ["offers"]});
    let id = id_of(
        &call(&node, "POST", SITE, &merged(browser.clone(), chosen))
            .await
            .ok(),
    );

    let preferences = async |auth: &Value| {
        let request = node
            .with_key("")
            .request("POST", "/v1/public/default/preferences");
        let proof = json!({"endpoint": browser["endpoint"], "auth": auth});
        Reply::to(request.header("origin", SITE).json(&proof))
            .await
            .ok()
    };
    let categories = json!([{"name": "offers", "title": "Offers", "description": null}]);
    assert_eq!(
        preferences(&browser["keys"]["auth"]).await,
        json!({"topics": ["news"], "muted": ["offers"], "categories": categories})
    );
    assert_eq!(
        preferences(&json!("AAAAAAAAAAAAAAAAAAAAAA")).await,
        json!({"topics": [], "muted": [], "categories": categories})
    );

    let sign_out = merged(browser.clone(), json!({"user_token": null}));
    call(&node, "POST", SITE, &sign_out).await.ok();
    assert_has(
        &node.subscription(&id).await,
        json!({"user": null, "topics": []}),
    );
}

#[tokio::test]
async fn only_its_auth_secret_gives_power_over_a_subscription() {
    let world = World::on_sqlite().await;
    let node = world.node(OPEN).await;
    let victim = world.sandbox.address("push", "victim");
    let id = node
        .register(merged(
            victim.clone(),
            json!({"user": "1", "topics": ["news", "staff"]}),
        ))
        .await;
    let before = node.subscription(&id).await;

    let keys = merged(
        victim["keys"].clone(),
        json!({"auth": "AAAAAAAAAAAAAAAAAAAAAA"}),
    );
    let guess = |name| merged(world.sandbox.address("push", name), json!({"keys": keys}));
    for (method, status) in [("POST", 201), ("DELETE", 204)] {
        for name in ["victim", "nobody"] {
            let reply = call(&node, method, SITE, &guess(name)).await;
            assert!(
                reply.status == status && reply.body["id"] != id,
                "{reply:?}"
            );
        }
    }
    let thief = call(
        &node,
        "POST",
        SITE,
        &merged(guess("thief"), json!({"previous": guess("victim")})),
    )
    .await
    .ok();
    assert_has(
        &node.subscription(&id_of(&thief)).await,
        json!({"user": null, "topics": []}),
    );
    assert_eq!(node.subscription(&id).await, before);

    let renewed = merged(
        world.sandbox.address("push", "renewed"),
        json!({"previous": victim, "topics": ["sport"]}),
    );
    let heir = id_of(&call(&node, "POST", SITE, &renewed).await.ok());
    assert_has(
        &node.subscription(&heir).await,
        json!({"user": "1", "topics": ["staff", "sport"]}),
    );
    call(
        &node,
        "DELETE",
        SITE,
        &json!({"endpoint": renewed["endpoint"], "auth": renewed["keys"]["auth"]}),
    )
    .await
    .ok();
    assert!(node.list("/v1/subscriptions?user=1").await.is_empty());
}

#[tokio::test]
async fn a_client_is_rate_limited() {
    let world = World::on_sqlite().await;
    let node = world.node(&[OPEN, &[("PUBLIC__RATE", "2")]].concat()).await;
    let browser = world.sandbox.address("push", "b");
    call(&node, "POST", SITE, &browser).await.ok();
    call(&node, "POST", SITE, &browser).await.ok();
    call(&node, "POST", SITE, &browser)
        .await
        .refused(429, "rate_limited");
    node.register(browser).await;
}

#[tokio::test]
async fn visitors_behind_a_proxy_that_writes_ports_each_have_their_own_rate() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[OPEN, &[("PUBLIC__RATE", "1"), ("PUBLIC__PROXIES", "1")]].concat())
        .await;
    let status_of = async |visitor: &str| {
        let request = node
            .with_key("")
            .request("POST", "/v1/public/default/subscriptions");
        let request = request
            .header("origin", SITE)
            .header("x-forwarded-for", visitor);
        Reply::to(request.json(&world.sandbox.address("push", "b")))
            .await
            .status
    };
    for visitor in ["192.0.2.1:50211", "192.0.2.2:50211", "[2001:db8::1]:443"] {
        assert_eq!(status_of(visitor).await, 201, "{visitor}");
    }
    assert_eq!(status_of("192.0.2.1:50212").await, 429);
}
