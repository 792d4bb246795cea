//! Many broadcasts in one request.

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(each_item_is_answered_in_order_stored_and_sent_once);

const ROUTE: &str = "/v1/broadcasts/bulk";

fn keyed(key: &str, title: &str) -> Value {
    merged(
        titled(title, json!({"users": ["ana"]})),
        json!({"idempotency_key": key}),
    )
}

async fn send_all(api: &Http, broadcasts: &[Value]) -> Vec<Value> {
    let reply = api.post(ROUTE, json!({"broadcasts": broadcasts})).await;
    assert_eq!(reply.status, 200, "{}", reply.body);
    reply.body["items"].as_array().unwrap().clone()
}

async fn each_item_is_answered_in_order_stored_and_sent_once(world: World) {
    let node = world.node(&[]).await;
    node.register(device("phone", "ana")).await;
    node.hold_fcm(true).await;
    let cart = |title: &str| merged(keyed(title, title), json!({"reference": "cart"}));
    let broadcasts = [
        keyed("a", "first"),
        merged(keyed("b", "misspelt"), json!({"notifcation": {}})),
        keyed("a", "first"),
        keyed("a", "another body"),
        cart("old cart"),
        cart("new cart"),
    ];
    let items = send_all(&node, &broadcasts).await;
    let statuses = Vec::from_iter(items.iter().map(|item| &item["status"]));
    assert_eq!(statuses, [202, 422, 202, 422, 202, 202]);
    assert_eq!(items[1]["error"]["code"], "unknown_member");
    assert_eq!(items[2]["id"], items[0]["id"]);
    assert_eq!(items[3]["error"]["code"], "idempotency_key_reused");

    // All were stored before the answer, so a kill loses none, and a repeat makes none.
    drop(node);
    let node = world.node(&[]).await;
    assert_eq!(send_all(&node, &broadcasts).await, items);
    assert_eq!(node.start(keyed("a", "first")).await, id_of(&items[0]));
    assert_eq!(
        node.ended(&id_of(&items[4])).await["replaced_by"],
        items[5]["id"]
    );
    node.hold_fcm(false).await;
    for item in [&items[0], &items[5]] {
        node.ended(&id_of(item)).await;
    }
    let mut titles = world.sandbox.titles("phone").await;
    titles.sort();
    assert_eq!(titles, ["first", "new cart"]);
}

#[tokio::test]
async fn a_request_has_at_most_a_thousand_items_and_each_obeys_the_keys_limits() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    node.put_category("offers", json!({})).await;
    let limited = json!({"name": "shop", "scopes": ["send"], "categories": ["offers"]});
    let shop = node.new_key(limited).await;
    let uncategorised = merged(
        hello(json!({"users": ["ana"]})),
        json!({"send_at": in_an_hour()}),
    );
    let offer = merged(uncategorised.clone(), json!({"category": "offers"}));

    let too_many = shop
        .post(ROUTE, json!({"broadcasts": vec![&offer; 1001]}))
        .await;
    assert_eq!(too_many.status, 422, "{}", too_many.body);
    assert!(node.list("/v1/broadcasts?limit=5").await.is_empty());

    let mut broadcasts = vec![offer.clone(); 998];
    broadcasts.push(uncategorised);
    broadcasts.push(merged(offer, json!({"dry_run": true})));
    let items = send_all(&shop, &broadcasts).await;
    assert_eq!(items[998]["status"], 403);
    assert_eq!(items[999]["status"], 422);
    assert_eq!(shop.list("/v1/broadcasts?limit=1000").await.len(), 998);
}
