//! Import and export through the API. How files are read is tested beside the importer.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

on_every_store!(
    each_layout_imports_and_receives_a_broadcast,
    known_addresses_are_skipped_or_updated,
    known_addresses_are_found_far_down_a_file_of_new_ones
);

async fn export(api: &Http, accept: &str) -> String {
    Reply::to(
        api.request("GET", "/v1/subscriptions/export")
            .header("accept", accept),
    )
    .await
    .text()
}

async fn each_layout_imports_and_receives_a_broadcast(world: World) {
    let node = world.node(&[]).await;
    let keys = &world.sandbox.about["browser_keys"];
    let fill = |file: &str| {
        let keys = format!(
            "{},{}",
            keys["p256dh"].as_str().unwrap(),
            keys["auth"].as_str().unwrap()
        );
        file.replace("PUSH", &format!("{}/push", world.sandbox.url("push")))
            .replace("KEYS", &keys)
    };
    for (query, file, created) in [
        ("", "token,channel,user,topics\nours,FCM,1,\"a,b\"\n", 1),
        (
            "",
            "identifier,web_p256,web_auth,device_type,invalid_identifier,external_user_id\n\
             onesignal,,,1,f,1\n6170706c65,,,0,f,1\nPUSH/chrome,KEYS,5,f,1\ndead,,,1,t,1\n",
            4,
        ),
        (
            "",
            "id,endpoint,key_p256dh,key_auth,user_id\nwps_1,PUSH/ntfy,KEYS,1\n",
            1,
        ),
        (
            "",
            "subscribable_id,endpoint,public_key,auth_token,content_encoding\n1,PUSH/laravel,KEYS,NULL\n",
            1,
        ),
        (
            "",
            "registration_id,p256dh,auth,user_id,active\nPUSH/django,KEYS,1,t\n",
            1,
        ),
        (
            "?channel=fcm",
            "registration_id,user_id,active\nandroid,1,1\noff,1,0\n",
            2,
        ),
    ] {
        assert_has(
            &node.import(query, "text/csv", fill(file)).await.ok(),
            json!({"created": created, "errors": []}),
        );
    }
    let array = json!([{"channel": "fcm", "token": "array", "user": 1}]).to_string();
    node.import("", "application/json", array).await.ok();
    assert_has(
        &node.send(hello(json!({"users": [1]}))).await["stats"],
        json!({"total": 9, "success": 9}),
    );
    world.sandbox.assert_each_got_one(9).await;
    let detail = node
        .import("", "text/csv", "registration_id\nt\n")
        .await
        .refused(422, "channel_required");
    assert!(detail.contains("?channel="));
    node.import("", "text/html", "")
        .await
        .refused(415, "unsupported_media_type");
}

async fn known_addresses_are_skipped_or_updated(world: World) {
    let node = world.node(&[]).await;
    let known = node
        .register(json!({"channel": "fcm", "token": "known"}))
        .await;
    let file = r#"{"channel": "fcm", "token": "known", "user": "after", "status": "gone", "colour": "red"}
        {"channel": "fcm", "token": "new"}
        {"channel": "fcm", "token":

        {"channel": "fcm", "token": "new", "topics": ["late"]}"#;
    let import = async |query| node.import(query, "application/x-ndjson", file).await.ok();
    let foreseen = import("?dry_run=true").await;
    assert_eq!(node.list("/v1/subscriptions?limit=9").await.len(), 1);
    assert_eq!(import("").await, foreseen);
    assert_has(
        &foreseen,
        json!({"created": 1, "updated": 0, "skipped": 2, "rejected": 1, "ignored": ["colour"]}),
    );
    assert_has(
        &foreseen["errors"][0],
        json!({"line": 3, "code": "invalid_json"}),
    );
    assert_eq!(node.subscription(&known).await["user"], Value::Null);
    assert_has(
        &import("?on_conflict=update").await,
        json!({"created": 0, "updated": 3}),
    );
    assert_has(
        &node.subscription(&known).await,
        json!({"user": "after", "status": "gone"}),
    );
}

async fn known_addresses_are_found_far_down_a_file_of_new_ones(world: World) {
    let node = world.node(&[]).await;
    let id = node.register(json!({"fid": "known"})).await;
    let new: String = (0..9000).map(|number| format!("new-{number},\n")).collect();
    let file = format!("fid,user\n{new}known,first\nnew-0,\nknown,last\n");
    let report = node
        .import("?on_conflict=update", "text/csv", file)
        .await
        .ok();
    assert_has(
        &report,
        json!({"created": 9000, "updated": 2, "skipped": 1}),
    );
    assert_eq!(node.subscription(&id).await["user"], "first");
    assert_eq!(
        node.post("/v1/subscriptions", json!({"fid": "new-8999"}))
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn an_export_from_sqlite_imports_into_mongodb_unchanged() {
    let sqlite = World::on_sqlite().await;
    let mongodb = World::on_mongodb().await;
    let source = sqlite.node(&[]).await;
    let sandbox = &sqlite.sandbox;
    source
        .populate(
            sandbox,
            &[
                ("fcm", "good", 2500),
                ("push", "gone", 3),
                ("apns", "good", 3),
                ("fcm", "malformed", 1),
            ],
        )
        .await;
    source
        .send(hello(json!({"topics": ["gone", "malformed"]})))
        .await;
    source
        .register(
            json!({"channel": "fcm", "fid": "-fid", "locale": "ko-KR", "timezone": "Asia/Seoul"}),
        )
        .await;
    source
        .register(json!({"channel": "apns", "token": "00ff", "environment": "sandbox"}))
        .await;
    source
        .register(json!({"channel": "apns", "token": "01ff", "live_activity": {"id": "order,1"}}))
        .await;
    for text in [
        "=1+1",
        "'=x",
        " padded ",
        "a,b",
        "two\r\nlines",
        "\"quoted\"",
        "NULL",
        "007",
        "한국어",
        "nul\0",
        "$set",
    ] {
        source
            .register(json!({"channel": "fcm", "token": text, "user": text, "topics": [text, "z"]}))
            .await;
    }
    let without_ids = |text: &str| -> Vec<String> {
        text.lines()
            .map(|line| line.split_once(',').unwrap().1.to_owned())
            .collect()
    };
    for (number, format) in ["application/x-ndjson", "text/csv"].into_iter().enumerate() {
        let store = format!("{}{number}", mongodb.store);
        let target = sqlite.node(&[("STORE", &store)]).await;
        let exported = export(&source, format).await;
        assert_has(
            &target.import("", format, exported.clone()).await.ok(),
            json!({"created": 2521, "errors": []}),
        );
        assert!(
            without_ids(&export(&target, format).await) == without_ids(&exported),
            "{format}"
        );
        let as_json = async |api: &Http| without_ids(&export(api, "*/*").await);
        assert!(as_json(&target).await == as_json(&source).await, "{format}");
    }
    let table = export(&source, "text/csv").await;
    assert!(table.lines().next().unwrap().ends_with(",live_activity"));
    assert!(table.contains(",'=1+1,"));
}

#[tokio::test]
async fn an_import_that_is_cut_off_stores_no_row_and_can_be_run_again() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let file: String = ["token\n".into()]
        .into_iter()
        .chain((0..9000).map(|number| format!("token-{number:05}\n")))
        .collect();
    let mut socket = tokio::net::TcpStream::connect(node.url.trim_start_matches("http://"))
        .await
        .unwrap();
    let head = format!(
        "POST /v1/subscriptions/import?channel=fcm HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {KEY}\r\n\
         Content-Type: text/csv\r\nContent-Length: {}\r\n\r\n",
        file.len()
    );
    socket
        .write_all(format!("{head}{}", &file[..file.len() - 1203]).as_bytes())
        .await
        .unwrap();
    socket.shutdown().await.unwrap();
    socket.read_to_end(&mut Vec::new()).await.ok();

    let report = node.import("?channel=fcm", "text/csv", file).await.ok();
    assert_has(&report, json!({"created": 9000, "skipped": 0}));
    assert_eq!(export(&node, "*/*").await.lines().count(), 9000);
}
