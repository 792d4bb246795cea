//! Keys that are made at run time, and the limits that they cannot get round.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    checking_a_key_reads_no_store,
    a_sender_is_held_to_its_own_broadcasts_and_categories,
    a_key_is_shown_once_and_outlasts_a_restart_until_it_is_revoked,
);

/// Who may call each route, besides `admin`.
const SCOPES: &str = "
    anyone: GET /healthz, GET /readyz, GET /v1/public/{app}/webpush-key
    anyone: POST /v1/public/{app}/subscriptions, DELETE /v1/public/{app}/subscriptions, POST /v1/public/{app}/receipts
    anyone: POST /v1/public/{app}/preferences
    anyone: PUT /v1/public/{app}/installation, GET /v1/public/{app}/installation, DELETE /v1/public/{app}/installation
    send read register subscribers attributes: GET /v1/app
    send: POST /v1/broadcasts/bulk, POST /v1/broadcasts/cancel
    send read: GET /v1/templates, GET /v1/templates/{name}, GET /v1/segments, GET /v1/segments/{name}
    admin: PUT /v1/templates/{name}, DELETE /v1/templates/{name}, PUT /v1/segments/{name}, DELETE /v1/segments/{name}
    send: POST /v1/broadcasts, PATCH /v1/broadcasts/{id}, POST /v1/broadcasts/{id}/pause, POST /v1/broadcasts/{id}/resume
    send: POST /v1/broadcasts/{id}/cancel, POST /v1/broadcasts/{id}/retry, POST /v1/audience/count
    send: GET /v1/topics, GET /v1/categories, GET /v1/categories/{name}
    attributes: GET /v1/attributes, GET /v1/attributes/{name}
    admin: PUT /v1/attributes/{name}, DELETE /v1/attributes/{name}
    send read: GET /v1/broadcasts, GET /v1/broadcasts/{id}, GET /v1/broadcasts/{id}/deliveries
    send read: GET /v1/broadcasts/{id}/deliveries/export
    read: GET /v1/destinations, GET /v1/destinations/{name}, GET /v1/stats
    register: POST /v1/subscriptions, PATCH /v1/subscriptions/{id}, POST /v1/subscriptions/logout, PATCH /v1/users/{user}
    subscribers: GET /v1/subscriptions, GET /v1/subscriptions/{id}, DELETE /v1/subscriptions/{id}
    subscribers: POST /v1/subscriptions/import, GET /v1/subscriptions/export, POST /v1/import/users, GET /v1/export/users
    subscribers: GET /v1/users/{user}, DELETE /v1/users/{user}, GET /v1/users/{user}/deliveries
    admin: PATCH /v1/destinations/{name}, PUT /v1/categories/{name}, DELETE /v1/categories/{name}, GET /v1/doctor
    admin: GET /v1/webhooks, POST /v1/webhooks/{name}/test, GET /v1/keys, POST /v1/keys, DELETE /v1/keys/{id}, GET /v1/audit";

fn key(name: &str, scopes: &[&str]) -> Value {
    json!({"name": name, "scopes": scopes})
}

#[tokio::test]
async fn every_route_admits_its_scopes_and_no_others() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let mut table = BTreeMap::new();
    let mut clients = Vec::new();
    for (scopes, routes) in SCOPES
        .lines()
        .filter_map(|line| line.trim().split_once(": "))
    {
        table.extend(routes.split(", ").map(|route| (route.to_owned(), scopes)));
    }
    for scope in [
        "send",
        "read",
        "register",
        "subscribers",
        "attributes",
        "admin",
    ] {
        clients.push((scope, node.new_key(key(scope, &[scope])).await));
    }
    let document = node.get("/openapi.json").await.ok();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let url = Vec::from_iter(
            path.split('/')
                .map(|part| if part.starts_with('{') { "x" } else { part }),
        )
        .join("/");
        for method in methods
            .as_object()
            .unwrap()
            .keys()
            .map(|method| method.to_uppercase())
        {
            let route = format!("{method} {path}");
            let allowed = table
                .remove(&route)
                .unwrap_or_else(|| panic!("the table lacks {route}"));
            let without_key = node.with_key("").call(&method, &url, Value::Null).await;
            assert_eq!(without_key.status == 401, allowed != "anyone", "{route}");
            for (scope, client) in clients.iter().filter(|_| allowed != "anyone") {
                let reply = client.call(&method, &url, Value::Null).await;
                if *scope == "admin" || allowed.contains(scope) {
                    assert!(
                        ![401, 403, 500].contains(&reply.status),
                        "{scope}: {route}: {}",
                        reply.body
                    );
                } else {
                    let detail = reply.refused(403, "forbidden");
                    assert!(
                        allowed.split(' ').all(|needed| detail.contains(needed)),
                        "{route}: {detail}"
                    );
                }
            }
        }
    }
    assert_eq!(table, BTreeMap::new(), "these are not in the document");
}

async fn a_sender_is_held_to_its_own_broadcasts_and_categories(world: World) {
    let node = world.node(&[]).await;
    node.register(device("good", "ana")).await;
    node.patch_user("ana", json!({"salary": "hidden"})).await;
    for name in ["offers", "orders"] {
        node.put_category(name, json!({})).await;
    }
    let limited = merged(key("shop", &["send"]), json!({"categories": ["offers"]}));
    let shop = node.new_key(limited.clone()).await;
    let namesake = node.new_key(limited).await;
    let offer = |more| merged(merged(to_all(), json!({"category": "offers"})), more);
    for outside in [
        to_all(),
        offer(json!({"category": "orders"})),
        merged(to_all(), json!({"dry_run": true})),
    ] {
        shop.post("/v1/broadcasts", outside)
            .await
            .refused(403, "forbidden");
    }

    let keyed = async |api: &Http| {
        let request = api
            .request("POST", "/v1/broadcasts?wait=60")
            .header("idempotency-key", "k");
        Reply::to(request.json(&offer(json!({})))).await.ok()
    };
    let of_admin = keyed(&node).await;
    let own = keyed(&shop).await;
    let of_namesake = keyed(&namesake).await;
    assert_eq!(
        [&of_admin["created_by"], &own["created_by"]],
        ["settings", "shop"]
    );
    assert_eq!(world.sandbox.received().await["good"], 3);
    assert_eq!(keyed(&shop).await["id"], own["id"]);
    for query in ["limit=1", "limit=1&kind=campaign", "category=offers"] {
        let listed = shop.list(&format!("/v1/broadcasts?{query}")).await;
        assert_eq!(Vec::from_iter(listed.iter().map(id_of)), [id_of(&own)]);
    }
    for id in [&of_admin, &of_namesake].map(id_of) {
        for action in ["pause", "resume", "cancel", "retry"] {
            shop.steer(&id, action).await.refused(403, "forbidden");
        }
        for path in [
            format!("/v1/broadcasts/{id}"),
            format!("/v1/broadcasts/{id}/deliveries"),
        ] {
            shop.get(&path).await.refused(403, "forbidden");
        }
        shop.call("PATCH", &format!("/v1/broadcasts/{id}"), json!({"rate": 1}))
            .await
            .refused(403, "forbidden");
        shop.post("/v1/broadcasts", offer(json!({"replaces": id})))
            .await
            .refused(403, "forbidden");
    }
    assert_eq!(
        shop.steer(&id_of(&own), "retry").await.ok()["created_by"],
        "shop"
    );
    shop.send(offer(json!({"replaces": own["id"]}))).await;

    let prying = offer(json!({"template": true, "notification": {"title": "{{ salary }}"}}));
    let dry_run = merged(prying.clone(), json!({"dry_run": true}));
    assert!(
        node.post("/v1/broadcasts", dry_run.clone())
            .await
            .ok()
            .to_string()
            .contains("hidden")
    );
    shop.post("/v1/broadcasts", dry_run)
        .await
        .refused(403, "forbidden");
    for title in [
        "{{ salary }}",
        "{{ salary + 1 }}",
        "{{ salary | int }}",
        "{{ [1][salary].x.y }}",
    ] {
        let broadcast = merged(prying.clone(), json!({"notification": {"title": title}}));
        shop.post("/v1/broadcasts", broadcast)
            .await
            .refused(403, "forbidden");
    }
}

#[tokio::test]
async fn a_key_that_only_registers_learns_no_address_and_no_attribute() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let id = node
        .register(merged(
            device("hidden-token", "hidden-user"),
            json!({"topics": ["hidden"]}),
        ))
        .await;
    node.patch_user("ana", json!({"salary": "hidden"})).await;
    let devices = node.new_key(key("devices", &["register"])).await;
    let changed = devices
        .call(
            "PATCH",
            &format!("/v1/subscriptions/{id}"),
            json!({"locale": "de"}),
        )
        .await
        .ok();
    let seen = json!([
        changed,
        devices.patch_user("ana", json!({"plan": "pro"})).await
    ]);
    assert_eq!(
        [&seen[0]["locale"], &seen[1]["attributes"]["plan"]],
        ["de", "pro"]
    );
    assert!(!seen.to_string().contains("hidden"), "{seen}");
}

async fn a_key_is_shown_once_and_outlasts_a_restart_until_it_is_revoked(world: World) {
    let settings = [("APPS__SHOP__API_KEY", "shop")];
    let node = world.node(&settings).await;
    for (field, more) in [
        ("scopes", json!({"scopes": []})),
        ("name", json!({"name": "settings"})),
        ("expires_at", json!({"expires_at": "2020-01-01T00:00:00Z"})),
        ("categories", json!({"categories": ["unknown"]})),
        (
            "categories",
            json!({"categories": ["unknown"], "scopes": ["admin"]}),
        ),
    ] {
        let reply = node
            .post("/v1/keys", merged(key("bad", &["send"]), more))
            .await;
        assert_eq!((reply.status, &reply.body["field"]), (422, &json!(field)));
    }
    let (_, printed, _) = run(
        &node,
        &["keys", "create", "reports", "--scope", "read,send"],
    );
    let secret = printed.split_once("FANFARE_API_KEY=").unwrap().1.trim();
    assert!(secret.starts_with("fanfare_sk_") && secret.len() == 59);
    assert_eq!(
        node.get("/v1/keys").await.ok()["items"][0]["last_used_at"],
        Value::Null
    );
    let own = node.with_key(secret).get("/v1/app").await.ok()["key"].take();
    assert_has(&own, json!({"name": "reports", "scopes": ["send", "read"]}));
    node.stop().await;
    if let Some(path) = world.store.strip_prefix("sqlite://") {
        assert!(!String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(secret));
    }

    let node = world.node(&settings).await;
    let path = format!("/v1/keys/{}", id_of(&own));
    let listed = node.get("/v1/keys").await.ok();
    assert!(
        listed["items"][0]["last_used_at"].is_string() && !listed.to_string().contains(secret),
        "{listed}"
    );
    assert_eq!(
        node.with_key("shop").get("/v1/keys").await.ok()["items"],
        json!([])
    );
    node.with_key("shop")
        .call("DELETE", &path, Value::Null)
        .await
        .refused(404, "not_found");
    node.with_key(secret).get("/v1/broadcasts").await.ok();
    assert_eq!(run(&node, &["keys", "revoke", &id_of(&own)]).0, 0);
    node.with_key(secret)
        .get("/v1/broadcasts")
        .await
        .refused(401, "unauthorized");
}

async fn checking_a_key_reads_no_store(world: World) {
    let node = world.node(&[]).await;
    let reads = async || {
        node.metric("fanfare_store_duration_seconds_count", &["keys"])
            .await
    };
    let reader = node.new_key(key("reader", &["read"])).await;
    let at_first = reads().await;
    // Listing the keys does read them, which shows that this is the series to watch.
    for _ in 0..20 {
        node.get("/v1/keys").await.ok();
    }
    let before = reads().await;
    assert!(before >= at_first + 20.0);

    let began = std::time::Instant::now();
    for _ in 0..200 {
        reader.get("/v1/app").await.ok();
    }
    let meanwhile = reads().await - before;
    // A shared store is polled twice a second, and noting the key's first use is followed by one
    // read.
    assert!(
        meanwhile <= 2.0 * began.elapsed().as_secs_f64() + 3.0,
        "{meanwhile} reads"
    );
}

mod on_two_nodes {
    use super::*;

    on_shared_stores!(a_new_key_works_on_every_node_and_a_revoked_or_expired_one_on_none);
}

async fn a_new_key_works_on_every_node_and_a_revoked_or_expired_one_on_none(world: World) {
    let (first, second) = tokio::join!(world.node(&[]), world.node(&[]));
    let revoked = first.new_key(key("revoked", &["read"])).await;
    let expiry = now_ms() + 4000;
    let expiring = first
        .new_key(merged(
            key("expiring", &["read"]),
            json!({"expires_at": rfc3339(expiry)}),
        ))
        .await;
    let statuses = async |key: &str| {
        [
            first.with_key(key).get("/v1/app").await.status,
            second.with_key(key).get("/v1/app").await.status,
        ]
    };
    assert_eq!(
        [statuses(&revoked.key).await, statuses(&expiring.key).await],
        [[200; 2]; 2]
    );
    let id = id_of(&revoked.get("/v1/app").await.ok()["key"]);
    first
        .call("DELETE", &format!("/v1/keys/{id}"), Value::Null)
        .await
        .ok();
    sleep_ms(2000).await;
    assert_eq!(statuses(&revoked.key).await, [401; 2]);
    sleep_ms((expiry + 100 - now_ms()).max(0) as u64).await;
    assert_eq!(statuses(&expiring.key).await, [401; 2]);
}
