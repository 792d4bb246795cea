//! Settings that change under a running node, and `fanfare check`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

on_every_store!(an_app_a_revoked_key_and_swapped_credentials_leave_a_broadcast_exact);

/// Points `link` at `target` in one step, as Kubernetes does with a mounted secret.
fn swap_link(link: &Path, target: &Path) {
    let new_link = link.with_extension("new");
    symlink(target, &new_link).unwrap();
    fs::rename(new_link, link).unwrap();
}

/// Starts a node with a settings file, which alone has its API keys.
async fn node_with(world: &World, file: &str, variables: Settings<'_>) -> Node {
    write_settings(world, file);
    let mut command = world.serve(&[&[("API_KEY", ""), DEFAULT_LEASE], variables].concat());
    command.arg("--config").arg(world.path("fanfare.toml"));
    World::launch(command).await
}

fn write_settings(world: &World, text: &str) {
    fs::write(world.path("fanfare.toml"), text).unwrap();
}

async fn status_becomes(client: &Http, status: u16) {
    let has_it = async || (client.get("/v1/topics").await.status == status).then_some(());
    eventually("the new settings", has_it).await;
}

/// Writes a copy of the sandbox's service account, with `changes`.
fn write_account(world: &World, name: &str, changes: Value) {
    let account = fs::read(world.sandbox.setting("FCM__CREDENTIALS")).unwrap();
    let account = merged(serde_json::from_slice(&account).unwrap(), changes);
    fs::write(world.path(name), account.to_string()).unwrap();
}

async fn an_app_a_revoked_key_and_swapped_credentials_leave_a_broadcast_exact(world: World) {
    let link = world.path("account.json");
    write_account(&world, "first.json", json!({}));
    write_account(&world, "second.json", json!({"note": "rotated"}));
    swap_link(&link, &world.path("first.json"));
    let variables = [("FCM__CREDENTIALS", link.to_str().unwrap())];
    let node = node_with(
        &world,
        &format!("api_key = ['{KEY}', 'old-key']"),
        &variables,
    )
    .await;
    node.populate(
        &world.sandbox,
        &[("fcm", "good", 1500), ("fcm", "gone", 100)],
    )
    .await;
    node.change_destination("apns:sandbox", json!({"held": true}))
        .await;
    world
        .sandbox
        .faults("fcm", json!({"latency_ms": 200}))
        .await;
    let id = node.start(merged(to_all(), json!({"rate": 20}))).await;
    world.sandbox.reaches("fcm", "calls", 5).await;

    let push_host = world.sandbox.setting("WEBPUSH__EXTRA_HOSTS");
    let shop = format!("[apps.shop]\napi_key = 'shop-key'\nwebpush.extra_hosts = '{push_host}'");
    write_settings(&world, &format!("api_key = '{KEY}'\n{shop}"));
    swap_link(&link, &world.path("second.json"));
    let shop = node.with_key("shop-key");
    status_becomes(&shop, 200).await;
    status_becomes(&node.with_key("old-key"), 401).await;
    assert_eq!(node.broadcast(&id).await["state"], "sending");
    assert_eq!(node.destination("apns:sandbox").await["held"], true);

    let faster = json!({"rate": 5000});
    node.call("PATCH", &format!("/v1/broadcasts/{id}"), faster)
        .await
        .ok();
    let exact = json!({"total": 1600, "success": 1500, "failed": 100, "attempts": 1600});
    assert_has(&node.ended(&id).await["stats"], exact);
    world.sandbox.assert_each_got_one(1500).await;
    shop.register(world.sandbox.address("push", "good-shopper"))
        .await;
    assert_eq!(shop.send(to_all()).await["stats"]["success"], 1);

    write_settings(&world, &format!("api_key = '{KEY}'"));
    status_becomes(&shop, 401).await;
}

#[tokio::test]
async fn mended_credentials_end_the_wait_at_once() {
    let world = World::on_sqlite().await;
    let account = world.path("account.json");
    let another_key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    write_account(
        &world,
        "account.json",
        json!({"private_key": another_key.serialize_pem()}),
    );
    // Without the reload, neither a retry nor a probe would come within the test's patience.
    let variables = [
        ("FCM__CREDENTIALS", account.to_str().unwrap()),
        ("RETRY__INITIAL", "20m"),
        ("RETRY__MAX", "20m"),
        ("BREAKER__OPEN_FOR", "20m"),
    ];
    let node = node_with(&world, &format!("api_key = '{KEY}'"), &variables).await;
    node.populate(&world.sandbox, &[("fcm", "good", 2500)])
        .await;
    let id = node.start(to_all()).await;
    node.breaker_becomes("fcm", "open").await;

    write_account(&world, "account.json", json!({}));
    assert_eq!(node.ended(&id).await["stats"]["success"], 2500);
    world.sandbox.assert_each_got_one(2500).await;
}

#[tokio::test]
async fn an_invalid_change_is_not_applied_at_all_and_is_reported_until_it_is_mended() {
    let world = World::on_sqlite().await;
    let keys = world.path("keys");
    fs::write(&keys, format!("# The backend's.\n{KEY}\n")).unwrap();
    let valid = format!("api_key_file = '{}'\n", keys.display());
    let node = node_with(&world, &valid, &[]).await;
    let validity_becomes = async |value: f64| {
        let has_it =
            async || (node.metric("fanfare_settings_valid", &[]).await == value).then_some(());
        eventually("the gauge", has_it).await;
    };
    let findings = async || node.get("/v1/doctor").await.ok()["checks"].to_string();
    validity_becomes(1.0).await;

    let good_app = "[apps.blog]\napi_key = 'blog-key'";
    let bad_app = "[apps.shop]\napi_key = 'shop-key'\nfcm.credentials = 'absent.json'";
    write_settings(&world, &format!("{valid}{good_app}\n{bad_app}"));
    validity_becomes(0.0).await;
    assert!(findings().await.contains("apps.shop.fcm.credentials"));
    assert!(node.program.output().contains("apps.shop.fcm.credentials"));
    assert_eq!(
        node.with_key("blog-key").get("/v1/topics").await.status,
        401
    );

    let [url, secret] = ["url", "secret"].map(|name| &world.sandbox.about["webhook"][name]);
    let webhook = format!("webhooks.backend = {{ url = {url}, secret = {secret} }}");
    write_settings(
        &world,
        &format!("{valid}retention = '2d'\n{webhook}\n{good_app}"),
    );
    fs::write(&keys, format!("{KEY}\nsecond-key\n")).unwrap();
    validity_becomes(1.0).await;
    status_becomes(&node.with_key("blog-key"), 200).await;
    status_becomes(&node.with_key("second-key"), 200).await;
    assert!(findings().await.contains("`retention` needs a restart"));
    node.send(to_all()).await;
    let was_called = async || {
        let webhooks = node.get("/v1/webhooks").await.ok();
        webhooks["items"][0]["last_success_at"].as_str().map(drop)
    };
    eventually("the new webhook's call", was_called).await;
}

#[tokio::test]
async fn check_reads_the_credentials_and_touches_no_store() {
    let world = World::on_sqlite().await;
    let check = |settings: &str| {
        write_settings(&world, settings);
        let mut command = fanfare(&["check", "--config", "fanfare.toml"]);
        let output = command.current_dir(world.path("")).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    write_account(&world, "account.json", json!({}));
    write_account(&world, "broken.json", json!({"private_key": "none"}));
    let unreachable = "store = 'postgres://app:secret@127.0.0.1:1/db'\napi_key = 'key'";
    for valid in [
        "fcm.credentials = 'account.json'",
        "fcm.credentials = 'adc'",
        unreachable,
    ] {
        assert_eq!(check(valid), (0, String::new()));
    }
    assert!(!world.path("fanfare.db").exists());

    let invalid = [
        ("fcm.credentials = 'broken.json'", "fcm.credentials"),
        ("webpush.private_key = 'short'", "webpush.private_key"),
        ("sned.timeout = '1s'", "sned"),
        (
            "store = 'postgres://db/app?sslmode=on'\napi_key = 'key'",
            "sslmode",
        ),
        ("store = 'postgres://db/app'", "api_key"),
    ];
    for (settings, named) in invalid {
        let (code, error) = check(settings);
        assert_eq!(code, 2, "{settings}");
        assert!(error.contains(named), "{error}");
    }
}
