//! Attributes have types, and a filter or a template reads them as the people who wrote them meant.

use serde_json::{Value, json};

use crate::support::*;
use crate::warnings::warnings;

on_every_store!(
    a_table_gives_the_same_segments_however_it_was_saved,
    an_ambiguous_column_stores_no_row_until_it_is_declared,
    a_declaration_converts_new_values_and_mends_old_ones,
    a_misspelt_name_never_widens_an_audience,
    a_users_language_and_zone_are_their_devices,
    an_app_has_a_limited_number_of_names,
);

async fn count_where(node: &Node, filter: Value) -> Value {
    node.count(json!({"where": filter})).await["total"].take()
}

fn day_in(days: i64) -> String {
    rfc3339(now_ms() + days * 86_400_000)[..10].to_owned()
}

async fn register_users(node: &Node, users: &[&str]) {
    for user in users {
        node.register(device(user, *user)).await;
    }
}

async fn a_table_gives_the_same_segments_however_it_was_saved(world: World) {
    let node = world.node(&[]).await;
    register_users(&node, &["a", "b", "c"]).await;
    let clean = "user,zip,ltv,seen,vip,version,teams\n\
                 a,10115,99,2020-01-31,true,2.9.0,\"[1,7]\"\n\
                 b,10115,1250.75,2020-02-01,false,2.10.0,[2]\n\
                 c,01067,120.50,2099-01-13,false,2.8.1,\n";
    let german_spreadsheet = "\u{feff}user;zip;ltv;seen;vip;version;teams\r\n\
                              a;10115;99;31.01.2020;TRUE;2.9.0;[1,7]\r\n\
                              b;10115;1.250,75;01.02.2020;FALSE;2.10.0;[2]\r\n\
                              c;01067;120,5;13.01.2099;FALSE;2.8.1;\r\n";
    let american_spreadsheet = "user,zip,ltv,seen,vip,version,teams\r\n\
                                a,10115,9.9E+01,1/31/2020,TRUE,2.9.0,\"[1,7]\"\r\n\
                                b,10115,\"1,250.75\",2/1/2020,FALSE,2.10.0,[2]\r\n\
                                c,01067,120.50,1/13/2099,FALSE,2.8.1,#N/A\r\n";
    let postgresql = "user,zip,ltv,seen,vip,version,teams\n\
                      c,01067,120.50,2099-01-13 00:00:00+00,f,2.8.1,{}\n\
                      b,10115,1250.75,2020-02-01 00:45:12.5+01,f,2.10.0,{2}\n\
                      a,10115,99.00,2020-01-31 00:45:12,t,2.9.0,\"{1,7}\"\n";
    let segments = [
        (json!({"zip": {"$ne": "10115"}}), 1),
        (json!({"ltv": {"$gte": 100}}), 2),
        (json!({"seen": {"$lt": {"$ago": "30d"}}}), 2),
        (json!({"seen": {"$gt": {"$ahead": "3d"}}}), 1),
        (json!({"vip": true}), 1),
        (json!({"version": {"$gte": "2.9.0"}}), 2),
        (json!({"teams": 7}), 1),
    ];
    for table in [clean, german_spreadsheet, american_spreadsheet, postgresql] {
        let report = node.import_users("?empty=remove", table).await.ok();
        assert_eq!(report["errors"], json!([]), "{table}");
        assert_has(
            &report["types"],
            json!({"zip": "text", "ltv": "number", "seen": "time", "vip": "boolean"}),
        );
        for (filter, count) in &segments {
            assert_eq!(
                count_where(&node, filter.clone()).await,
                *count,
                "{filter} after {table}"
            );
        }
        node.import_users(
            "?empty=remove",
            "user,zip,ltv,seen,vip,version,teams\na,,,,,,\nb,,,,,,\nc,,,,,,\n",
        )
        .await
        .ok();
        assert_eq!(node.get("/v1/users/a").await.ok()["attributes"], json!({}));
    }
}

async fn an_ambiguous_column_stores_no_row_until_it_is_declared(world: World) {
    let node = world.node(&[]).await;
    let rows = String::from_iter((0..5000).map(|user| format!("{user},2.9\n")));
    let table = format!("user,release\n{rows}last,2.10\n");
    let detail = node
        .import_users("", &table)
        .await
        .refused(422, "ambiguous_column");
    for part in ["`release`", "2.10", "/v1/attributes/release"] {
        assert!(detail.contains(part), "{detail}");
    }
    node.get("/v1/users/0").await.refused(404, "not_found");

    node.declare("release", "version").await;
    assert_eq!(
        node.import_users("", &table).await.ok()["types"],
        json!({"release": "version"})
    );
    assert_eq!(
        node.get("/v1/users/last").await.ok()["attributes"],
        json!({"release": "2.10"})
    );

    node.import_users("", "user,zip\n1,10115\n").await.ok();
    node.import_users("", "user,zip\n2,01067\n")
        .await
        .refused(422, "ambiguous_column");

    let dates = "user,born\n1,01/02/2026\n";
    assert!(
        node.import_users("", dates)
            .await
            .refused(422, "ambiguous_column")
            .contains("date_order")
    );
    node.import_users("?date_order=day_first", dates).await.ok();
    assert_eq!(
        node.get("/v1/users/1").await.ok()["attributes"]["born"],
        "2026-02-01"
    );
}

async fn a_declaration_converts_new_values_and_mends_old_ones(world: World) {
    let node = world.node(&[]).await;
    register_users(&node, &["a", "b", "c"]).await;
    for (user, age) in [("a", json!("30")), ("b", json!(30)), ("c", json!("old"))] {
        node.patch_user(user, json!({"age": age})).await;
    }
    assert_eq!(count_where(&node, json!({"age": 30})).await, 1);

    node.declare("age", "number").await;
    assert_eq!(count_where(&node, json!({"age": "30"})).await, 2);
    assert_eq!(
        count_where(&node, json!({"age": {"$exists": false}})).await,
        1
    );
    assert_eq!(
        node.patch_user("c", json!({"age": "41"})).await["attributes"]["age"],
        41
    );
    let unreadable = json!({"attributes": {"age": "old"}});
    node.call("PATCH", "/v1/users/c", unreadable)
        .await
        .refused(422, "invalid_attribute");
    assert_has(
        &node.get("/v1/attributes").await.ok()["items"][0],
        json!({"name": "age", "declared": "number"}),
    );

    node.declare("seen", "time").await;
    node.patch_user("a", json!({"seen": 1_600_000_000})).await;
    node.patch_user("b", json!({"seen": 1_600_000_000_000_i64}))
        .await;
    assert_eq!(
        count_where(&node, json!({"seen": "2020-09-13T12:26:40Z"})).await,
        2
    );

    node.call("DELETE", "/v1/attributes/age", Value::Null)
        .await
        .ok();
    assert_eq!(count_where(&node, json!({"age": 30})).await, 1);
}

async fn a_misspelt_name_never_widens_an_audience(world: World) {
    let node = world.node(&[]).await;
    register_users(&node, &["a"]).await;
    node.patch_user("a", json!({"zip": "10115"})).await;
    let misspelt = hello(json!({"where": {"zpi": {"$ne": "10115"}}}));
    let detail = node
        .post("/v1/broadcasts", misspelt.clone())
        .await
        .refused(422, "unknown_attribute");
    assert!(detail.contains("`zip`"), "{detail}");
    let mistyped = hello(json!({"where": {"zip": {"$ne": 10115}}}));
    node.post("/v1/broadcasts", mistyped)
        .await
        .refused(422, "attribute_type");
    assert!(world.sandbox.received().await.is_empty());

    node.declare("zpi", "text").await;
    assert_eq!(node.send(misspelt).await["stats"]["success"], 1);
    let leaving_out = node
        .send(hello(json!({"all": true, "except_topics": ["wrold"]})))
        .await;
    assert_eq!(
        warnings(&leaving_out),
        ["unknown_topic audience.except_topics"]
    );
}

async fn a_users_language_and_zone_are_their_devices(world: World) {
    let node = world.node(&[]).await;
    node.register(merged(device("ana", "ana"), json!({"locale": "en-US"})))
        .await;
    node.register(merged(
        device("kyiv", ()),
        json!({"timezone": "Europe/Kiev"}),
    ))
    .await;
    let offset = node
        .post(
            "/v1/subscriptions",
            merged(device("rio", ()), json!({"timezone": "-03"})),
        )
        .await
        .ok();
    assert!(offset["timezone"].is_string(), "{offset}");
    node.import_users("", "user,Locale,timezone\nana,de_DE,Asia/Seoul\n")
        .await
        .ok();

    assert_eq!(
        count_where(&node, json!({"$timezone": "Europe/Kyiv"})).await,
        1
    );
    assert_eq!(
        count_where(
            &node,
            json!({"$locale": "de-de", "$timezone": "Asia/Seoul"})
        )
        .await,
        1
    );
    let to_ana = hello(json!({"users": ["ana"]}));
    node.send(merged(
        to_ana.clone(),
        json!({"locales": {"de": {"title": "Hallo"}}}),
    ))
    .await;
    assert_eq!(world.sandbox.titles("ana").await, ["Hallo"]);

    let id = node
        .start(merged(
            to_ana,
            json!({"local_date": day_in(3), "local_time": "09:00"}),
        ))
        .await;
    assert_eq!(node.broadcast(&id).await["state"], "scheduled");
    let due = async || {
        node.deliveries(&json!({"id": id}))
            .await
            .pop()
            .map(|delivery| delivery["due_at"].clone())
    };
    assert_eq!(
        eventually("the listing", due).await,
        format!("{}T00:00:00.000Z", day_in(3))
    );
}

async fn an_app_has_a_limited_number_of_names(world: World) {
    let node = world.node(&[]).await;
    let row = |user: usize| {
        let attributes =
            Value::from_iter((0..100).map(|name| (format!("seen_{user}_{name}"), true)));
        json!({"user": user, "attributes": attributes})
    };
    let request = node
        .request("POST", "/v1/import/users")
        .header("content-type", "application/x-ndjson");
    let report = Reply::to(request.body(ndjson((0..52).map(row)))).await.ok();
    assert_has(&report, json!({"created": 50, "rejected": 2}));
    assert_has(
        &report["errors"][0],
        json!({"line": 51, "code": "too_many_attributes"}),
    );

    node.call("PATCH", "/v1/users/7", json!({"attributes": {"new": 1}}))
        .await
        .refused(422, "too_many_attributes");
    node.patch_user("7", json!({"seen_1_1": false, "never_set": null}))
        .await;
}

#[tokio::test]
async fn cells_that_are_no_values_are_named_in_the_report() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let report = node
        .import_users(
            "",
            "user,name,ltv\n1,Null,4700\n2,NULL,n/a\n3,Bo,11\nTotal,,4711\n",
        )
        .await
        .ok();
    let codes = Vec::from_iter(
        report["warnings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|warning| &warning["code"]),
    );
    assert!(
        codes.contains(&&json!("missing_value")) && codes.contains(&&json!("row_of_sums")),
        "{report}"
    );
    assert_eq!(
        node.get("/v1/users/1").await.ok()["attributes"],
        json!({"name": "Null", "ltv": 4700})
    );
}

#[tokio::test]
async fn a_template_reads_blank_values_and_links_as_they_are_meant() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    register_users(&node, &["ana"]).await;
    let link = "https://shop.example/cart?id=7&from=push";
    node.patch_user("ana", json!({"first_name": "", "link": link}))
        .await;
    let send = async |notification: Value, more: Value| {
        let broadcast = json!({"audience": {"users": ["ana"]}, "notification": notification});
        let ended = node.send(merged(broadcast, more)).await;
        (
            ended,
            world.sandbox.message("ana").await["payload"].to_string(),
        )
    };

    let greeting = json!({"title": "Hi {{ first_name | default('there') }},", "url": "{{ link }}"});
    let (_, payload) = send(greeting, json!({"template": true})).await;
    assert!(
        payload.contains("Hi there,") && payload.contains(link),
        "{payload}"
    );

    let inside = json!({"title": "{{ nick | default('You') }}", "url": "https://shop.example/?next={{ link }}"});
    let (_, payload) = send(
        inside,
        json!({"template": true, "variables": {"ana": {"nick": " "}}}),
    )
    .await;
    assert!(
        payload.contains("\"You\"") && payload.contains("next=https%3A%2F%2F"),
        "{payload}"
    );

    let (ended, payload) = send(json!({"title": "Hi {{ first_name }}"}), json!({})).await;
    assert!(payload.contains("Hi {{ first_name }}"));
    assert_eq!(warnings(&ended), ["untemplated_tags notification.title"]);
}

#[tokio::test]
async fn a_local_date_that_cannot_be_kept_is_refused() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let past = merged(
        to_all(),
        json!({"local_date": "2020-01-01", "local_time": "09:00"}),
    );
    assert_eq!(node.post("/v1/broadcasts", past).await.status, 422);
    let expired = json!({"local_date": day_in(9), "local_time": "09:00", "expires_at": format!("{}T00:00:00Z", day_in(3))});
    node.post("/v1/broadcasts", merged(to_all(), expired))
        .await
        .refused(422, "expires_before_start");
}
