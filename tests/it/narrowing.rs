//! Saved segments, `except_users`, `sample` and `after`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::receipts::{receipts, report};
use crate::support::*;

on_every_store!(
    a_segment_is_narrowed_kept_by_its_broadcasts_and_forgets_erased_users,
    a_follow_up_reaches_people_by_whether_they_clicked_on_any_device,
);

/// Sends to the audience, checks that it was counted alike, and returns the tokens that it reached.
async fn reached(world: &World, node: &Node, audience: Value) -> Vec<String> {
    let sent = node.send(hello(audience.clone())).await;
    let tokens = world.sandbox.reached_by(&sent).await;
    assert_eq!(
        node.count(audience.clone()).await["total"],
        tokens.len(),
        "{audience}"
    );
    tokens
}

async fn a_segment_is_narrowed_kept_by_its_broadcasts_and_forgets_erased_users(world: World) {
    let node = world.node(&[]).await;
    for (user, topic) in [
        ("ana", "news"),
        ("bo", "news"),
        ("cy", "sport"),
        ("di", "news"),
    ] {
        node.register(merged(device(user, user), json!({"topics": [topic]})))
            .await;
    }
    let path = "/v1/segments/testers";
    node.put(path, json!({"audience": {"users": ["ana", "bo", "cy"]}}))
        .await
        .ok();
    for (narrowing, expected) in [
        (json!({}), &["ana", "bo", "cy"][..]),
        (json!({"topics": ["news"]}), &["ana", "bo"]),
        (json!({"users": ["cy", "di"]}), &["cy"]),
        (json!({"except_users": ["bo"]}), &["ana", "cy"]),
    ] {
        let audience = merged(json!({"segment": "testers"}), narrowing);
        assert_eq!(reached(&world, &node, audience).await, expected);
    }
    let misspelt = node
        .post("/v1/broadcasts", hello(json!({"segment": "tester"})))
        .await;
    assert!(misspelt.refused(422, "unknown_segment").contains("testers"));

    node.delete("/v1/users/bo").await.ok();
    assert_eq!(
        node.get(path).await.ok()["audience"]["users"],
        json!(["ana", "cy"])
    );

    // This broadcast is listed when it starts, which is after the segment has changed.
    let soon = json!({"send_at": rfc3339(now_ms() + 3000)});
    let id = node
        .start(merged(hello(json!({"segment": "testers"})), soon))
        .await;
    node.put(path, json!({"audience": {"users": ["di"]}}))
        .await
        .ok();
    let sent = node.ended(&id).await;
    assert_eq!(sent["audience"]["segment"], "testers");
    assert_eq!(world.sandbox.reached_by(&sent).await, ["ana", "cy"]);
    assert_eq!(
        reached(&world, &node, json!({"segment": "testers"})).await,
        ["di"]
    );
}

#[tokio::test]
async fn a_segment_gives_a_limited_key_no_users_and_no_filter() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    node.register(device("phone", "hidden")).await;
    node.patch_user("hidden", json!({"plan": "pro"})).await;
    for (name, audience) in [
        (
            "named",
            json!({"users": ["hidden"], "except_users": ["hidden-too"]}),
        ),
        ("filtered", json!({"all": true, "where": {"plan": "pro"}})),
    ] {
        node.put(
            &format!("/v1/segments/{name}"),
            json!({"audience": audience}),
        )
        .await
        .ok();
    }
    let nested = json!({"audience": {"segment": "named"}});
    assert_eq!(node.put("/v1/segments/nested", nested).await.status, 422);

    let shop = node
        .new_key(json!({"name": "shop", "scopes": ["send"]}))
        .await;
    let sent = shop.send(hello(json!({"segment": "named"}))).await;
    assert_eq!(sent["stats"]["success"], 1);
    let listed = shop.list("/v1/segments?limit=1").await;
    assert_eq!(listed.len(), 2);
    let seen = json!([sent, listed, shop.get("/v1/segments/named").await.ok()]);
    assert!(!seen.to_string().contains("hidden"), "{seen}");

    let filtered = json!({"segment": "filtered"});
    shop.post("/v1/broadcasts", hello(filtered.clone()))
        .await
        .refused(403, "forbidden");
    shop.post("/v1/audience/count", filtered.clone())
        .await
        .refused(403, "forbidden");
    assert_eq!(reached(&world, &node, filtered).await, ["phone"]);
}

#[tokio::test]
async fn the_bands_of_one_seed_divide_people_and_keep_their_devices_together() {
    const USERS: usize = 200;
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let devices = (0..USERS)
        .flat_map(|user| ["phone", "tablet"].map(|kind| device(&format!("{user}-{kind}"), user)));
    node.import_all("/v1/subscriptions/import", ndjson(devices))
        .await;
    let users_in = async |sample: Value| {
        let tokens = reached(&world, &node, json!({"all": true, "sample": sample})).await;
        let user_of = |token: &String| token.split_once('-').unwrap().0.to_owned();
        let users = BTreeSet::from_iter(tokens.iter().map(user_of));
        assert_eq!(tokens.len(), 2 * users.len());
        users
    };
    let test_band = users_in(json!({"seed": "spring", "to": 25.5})).await;
    let rest = users_in(json!({"seed": "spring", "from": 25.5})).await;
    assert!((30..72).contains(&test_band.len()), "{}", test_band.len());
    assert!(test_band.is_disjoint(&rest));
    assert_eq!(test_band.len() + rest.len(), USERS);
    assert_ne!(
        users_in(json!({"seed": "autumn", "to": 25.5})).await,
        test_band
    );

    for narrowing in [
        json!({"sample": {"seed": "spring"}}),
        json!({"except_users": ["1"]}),
    ] {
        let reply = node.post("/v1/broadcasts", hello(narrowing)).await;
        assert_eq!(
            reply.status, 422,
            "it must not mean everybody: {}",
            reply.body
        );
    }
}

async fn a_follow_up_reaches_people_by_whether_they_clicked_on_any_device(world: World) {
    let node = world.node(&[]).await;
    for (token, user) in [
        ("ana-phone", "ana"),
        ("ana-tablet", "ana"),
        ("bo-phone", "bo"),
        ("cy-phone", "cy"),
        ("di-phone", "di"),
    ] {
        node.register(device(token, user)).await;
    }
    node.register(device("nobodys", ())).await;
    let refusal = json!({"status": 400, "body": "no"});
    world.sandbox.scripts(json!({"cy-phone": [refusal]})).await;
    let all_but_di = hello(json!({"all": true, "except_users": ["di"]}));
    let tracked = node.send(merged(all_but_di, json!({"track": true}))).await;
    assert_has(&tracked["stats"], json!({"success": 4, "failed": 1}));
    let receipts = receipts(&world.sandbox).await;
    report(&node, &receipts["ana-tablet"], "clicked").await.ok();
    report(&node, &receipts["bo-phone"], "received").await.ok();

    let after = |clicked| json!({"after": {"broadcast": tracked["id"], "clicked": clicked}});
    assert_eq!(
        reached(&world, &node, after(true)).await,
        ["ana-phone", "ana-tablet"]
    );
    assert_eq!(
        reached(&world, &node, after(false)).await,
        ["bo-phone", "nobodys"]
    );

    let retry = format!("/v1/broadcasts/{}/retry?wait=60", id_of(&tracked));
    let retried = node.post(&retry, Value::Null).await.ok();
    assert_eq!(retried["stats"]["success"], 1);
    let narrowed = merged(after(false), json!({"except_users": ["bo"]}));
    assert_eq!(
        reached(&world, &node, narrowed).await,
        ["cy-phone", "nobodys"]
    );

    let untracked = node.send(to_all()).await;
    let audience = json!({"after": {"broadcast": untracked["id"], "clicked": false}});
    node.post("/v1/broadcasts", hello(audience))
        .await
        .refused(422, "not_tracked");
}
