//! Google's keyless credentials, several APNs keys and bundle ids, and earlier VAPID keys.

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(each_device_is_sent_to_with_its_own_credentials);

const ADC: (&str, &str) = ("FCM__CREDENTIALS", "adc");
const OLD_KEY: &str = "yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw";
const OLD_PUBLIC_KEY: &str =
    "BP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8wEqKK6PBru3jl7A8";
const WATCH: &str = "com.example.fanfare.watch";

/// `file` names one of the sandbox's credentials files.
async fn node_in_google_cloud(world: &World, file: Option<&str>, settings: Settings<'_>) -> Node {
    let mut command = world.serve(settings);
    let cloud = &world.sandbox.about["google_cloud"];
    command.env(
        "GCE_METADATA_HOST",
        cloud["metadata_host"].as_str().unwrap(),
    );
    if let Some(file) = file {
        command.env(
            "GOOGLE_APPLICATION_CREDENTIALS",
            cloud[file].as_str().unwrap(),
        );
        command.env("GOOGLE_CLOUD_PROJECT", cloud["project"].as_str().unwrap());
    }
    let node = World::launch(command).await;
    node.register(device("good", ())).await;
    node
}

async fn calls_to_google_cloud(world: &World) -> u64 {
    world.sandbox.http.get("/").await.ok()["google_cloud"]["calls"]
        .as_u64()
        .unwrap()
}

async fn levels(node: &Node) -> Value {
    let checks = node.get("/v1/doctor").await.ok()["checks"].take();
    let level = |check: &Value| {
        (
            check["name"].as_str().unwrap().to_owned(),
            check["level"].clone(),
        )
    };
    checks.as_array().unwrap().iter().map(level).collect()
}

#[tokio::test]
async fn a_send_needs_no_private_key_and_goes_on_when_a_token_expires() {
    let through = async |file| {
        let world = World::on_sqlite().await;
        world
            .sandbox
            .faults("oauth", json!({"token_life_seconds": 2}))
            .await;
        let node = node_in_google_cloud(&world, file, &[ADC]).await;
        assert_eq!(node.send(to_all()).await["stats"]["success"], 1, "{file:?}");
        let calls = calls_to_google_cloud(&world).await;
        sleep_ms(2500).await;
        assert_eq!(node.send(to_all()).await["stats"]["success"], 1, "{file:?}");
        assert!(calls_to_google_cloud(&world).await > calls);
        assert_eq!(world.sandbox.count("oauth", "calls").await, 0);
    };
    futures::future::join_all([None, Some("federated"), Some("impersonating")].map(through)).await;
}

#[tokio::test]
async fn a_refusal_by_the_metadata_server_is_found_by_the_doctor_and_is_not_final() {
    let world = World::on_sqlite().await;
    world
        .sandbox
        .faults("oauth", json!({"answer": {"status": 403}}))
        .await;
    let project = world.sandbox.about["google_cloud"]["project"]
        .as_str()
        .unwrap();
    let node = node_in_google_cloud(&world, None, &[ADC, ("FCM__PROJECT_ID", project)]).await;
    assert_eq!(levels(&node).await["fcm"], "failed");
    world.sandbox.faults("oauth", json!({})).await;
    eventually("a token", async || {
        (levels(&node).await["fcm"] == "ok").then_some(())
    })
    .await;
    assert_eq!(node.send(to_all()).await["stats"]["success"], 1);
}

#[tokio::test]
async fn a_persons_login_names_its_quota_project_and_googles_refusal_is_quoted() {
    let world = World::on_sqlite().await;
    let cloud = &world.sandbox.about["google_cloud"];
    let metadata = Http::new(
        &format!("http://{}", cloud["metadata_host"].as_str().unwrap()),
        "",
    );
    let request = metadata.request(
        "GET",
        "/computeMetadata/v1/instance/service-accounts/default/token",
    );
    let token = Reply::to(request.header("metadata-flavor", "Google"))
        .await
        .ok();
    let refusal = r#"{"error": "invalid_grant", "error_subtype": "invalid_rapt"}"#;
    let google = axum::Router::new()
        .route(
            "/grant",
            axum::routing::post(async move || axum::Json(token)),
        )
        .fallback(async move || (http::StatusCode::BAD_REQUEST, refusal));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, google).into_future());
    let node_logged_in_at = async |path: &str| {
        let login = json!({
            "type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": "token",
            "quota_project_id": "billed", "token_uri": format!("http://{address}/{path}"),
        });
        std::fs::write(cloud["federated"].as_str().unwrap(), login.to_string()).unwrap();
        node_in_google_cloud(&world, Some("federated"), &[ADC]).await
    };

    node_logged_in_at("grant").await.send(to_all()).await;
    assert_eq!(
        world.sandbox.message("good").await["headers"]["x-goog-user-project"],
        "billed"
    );
    let findings = node_logged_in_at("refuse")
        .await
        .get("/v1/doctor")
        .await
        .ok()
        .to_string();
    assert!(findings.contains("invalid_rapt"), "{findings}");
}

#[tokio::test]
async fn default_credentials_are_never_tried_unless_asked_for() {
    let world = World::on_sqlite().await;
    for (file, settings, sent) in [
        (None, &[("FCM__CREDENTIALS", "")][..], 0),
        (Some("federated"), &[], 1),
    ] {
        let node = node_in_google_cloud(&world, file, settings).await;
        assert_eq!(node.send(to_all()).await["stats"]["success"], sent);
        levels(&node).await;
    }
    assert_eq!(calls_to_google_cloud(&world).await, 0);
}

async fn each_device_is_sent_to_with_its_own_credentials(world: World) {
    let settings = [
        ("APNS__KEY_ID", "SANDBOXPRO"),
        ("APNS__SANDBOX_KEY_ID", "SANDBOXDEV"),
        (
            "APNS__SANDBOX_KEY_FILE",
            world.sandbox.setting("APNS__KEY_FILE"),
        ),
        ("APNS__EXTRA_TOPICS", WATCH),
        ("WEBPUSH__OLD_KEYS", OLD_KEY),
    ];
    let node = world.node(&settings).await;
    let main = world.sandbox.setting("APNS__TOPIC");
    let apple = |name, more| merged(world.sandbox.address("apns", name), more);
    let devices = [
        ("phone", json!({}), main, "SANDBOXPRO"),
        (
            "test-phone",
            json!({"environment": "sandbox"}),
            main,
            "SANDBOXDEV",
        ),
        ("watch", json!({"bundle_id": WATCH}), WATCH, "SANDBOXPRO"),
        (
            "test-watch",
            json!({"bundle_id": WATCH, "environment": "sandbox"}),
            WATCH,
            "SANDBOXDEV",
        ),
    ];
    for (name, more, ..) in devices.clone() {
        node.register(apple(name, more)).await;
    }
    node.register(apple(
        "voip",
        json!({"voip": true, "bundle_id": WATCH, "user": "ana"}),
    ))
    .await;
    node.post(
        "/v1/subscriptions",
        apple("x", json!({"bundle_id": "org.other"})),
    )
    .await
    .refused(422, "unknown_bundle_id");
    node.register(world.sandbox.address("push", "new")).await;
    let old = ndjson([world.sandbox.address("push", "old")]);
    node.import("?vapid_key=other", "application/x-ndjson", old.clone())
        .await
        .refused(422, "unknown_vapid_key");
    node.import_all(
        &format!("/v1/subscriptions/import?vapid_key={OLD_PUBLIC_KEY}"),
        old,
    )
    .await;
    // A device that registers again need not repeat what is known of it, and an export loses none
    // of that.
    node.register(apple("watch", json!({}))).await;
    node.register(world.sandbox.address("push", "old")).await;
    for kind in ["text/csv", "application/x-ndjson"] {
        let export = Reply::to(
            node.request("GET", "/v1/subscriptions/export")
                .header("accept", kind),
        )
        .await
        .text();
        for stored in node.list("/v1/subscriptions?limit=50").await {
            node.call(
                "DELETE",
                &format!("/v1/subscriptions/{}", id_of(&stored)),
                Value::Null,
            )
            .await
            .ok();
        }
        assert_eq!(node.import("", kind, export).await.ok()["created"], 7);
    }

    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"total": 6, "success": 6}),
    );
    world.sandbox.assert_each_got_one(6).await;
    for (name, _, topic, key_id) in devices {
        let sent = world.sandbox.message(name).await;
        assert_eq!(
            [&sent["headers"]["apns-topic"], &sent["signer"]],
            [topic, key_id]
        );
    }
    let current = node.get("/v1/public/default/webpush-key").await.ok();
    assert_eq!(
        world.sandbox.message("new").await["signer"],
        current["public_key"]
    );
    assert_eq!(world.sandbox.message("old").await["signer"], OLD_PUBLIC_KEY);

    assert_eq!(
        node.send(hello(json!({"users": ["ana"]}))).await["stats"]["total"],
        0
    );
    let call = json!({"audience": {"users": ["ana"]}, "data": {"from_user": "bo"}, "apns": {"headers": {"apns-push-type": "voip"}}});
    assert_eq!(node.send(call).await["stats"]["success"], 1);
    assert_eq!(
        world.sandbox.message("voip").await["headers"]["apns-topic"],
        format!("{WATCH}.voip")
    );
    let findings = levels(&node).await;
    assert_has(
        &findings,
        json!({"apns:sandbox": "ok", format!("apns:production {WATCH}"): "ok", "webpush.old_keys": "ok"}),
    );

    node.stop().await;
    assert!(world.refused_start(&[]).await.contains("webpush.old_keys"));
}

#[tokio::test]
async fn the_doctor_fails_a_key_only_for_an_environment_that_is_used() {
    let world = World::on_sqlite().await;
    let node = world.node(&[("APNS__KEY_ID", "SANDBOXPRO")]).await;
    assert_has(
        &levels(&node).await,
        json!({"apns:production": "ok", "apns:sandbox": "off"}),
    );
    node.register(merged(
        world.sandbox.address("apns", "tester"),
        json!({"environment": "sandbox"}),
    ))
    .await;
    assert_has(
        &levels(&node).await,
        json!({"apns:production": "ok", "apns:sandbox": "failed"}),
    );
    node.register(world.sandbox.address("apns", "customer"))
        .await;
    drop(node);
    let for_sandbox = [
        (
            "APNS__SANDBOX_KEY_FILE",
            world.sandbox.setting("APNS__KEY_FILE"),
        ),
        ("APNS__SANDBOX_KEY_ID", "SANDBOXDEV"),
    ];
    let node = world
        .node(&[[("APNS__KEY_FILE", ""), ("APNS__KEY_ID", "")], for_sandbox].concat())
        .await;
    assert_has(
        &levels(&node).await,
        json!({"apns:production": "failed", "apns:sandbox": "ok"}),
    );
    drop(node);
    let node = world.node(&[("APNS__EXTRA_TOPICS", "org.other")]).await;
    assert_has(
        &levels(&node).await,
        json!({"apns:production": "ok", "apns:production org.other": "failed"}),
    );
}
