//! Starting a node: its settings, its keys and its metrics.

use serde_json::json;

use crate::support::*;

on_every_store!(
    the_vapid_key_stays_unless_a_change_is_allowed,
    a_command_prints_the_vapid_key_that_was_made
);

#[tokio::test]
async fn the_first_start_needs_no_setting_and_shows_its_key_once() {
    let directory = tempfile::tempdir().unwrap();
    let start = async |api_key: Option<&str>| {
        let mut command = fanfare(&["serve"]);
        command
            .current_dir(&directory)
            .env("FANFARE_LISTEN", "127.0.0.1:0");
        command.envs(api_key.map(|key| ("FANFARE_API_KEY", key)));
        World::launch(command).await
    };
    let node = start(None).await;
    let key = node.program.word_after("FANFARE_API_KEY=").await;
    node.with_key(&key)
        .register(json!({"channel": "fcm", "token": "kept-token"}))
        .await;
    node.stop().await;
    let stored =
        String::from_utf8_lossy(&std::fs::read(directory.path().join("fanfare.db")).unwrap())
            .into_owned();
    assert!(
        stored.contains("kept-token") && !stored.contains(&key),
        "the file alone is whole, and holds no key"
    );

    let node = start(None).await;
    assert!(!node.program.output().contains("FANFARE_API_KEY="));
    assert_eq!(
        node.with_key(&key)
            .list("/v1/subscriptions?limit=9")
            .await
            .len(),
        1
    );
    drop(node);

    let node = start(Some("new,newer")).await;
    for (key, status) in [(key.as_str(), 401), ("new", 200), ("newer", 200)] {
        assert_eq!(node.with_key(key).get("/v1/app").await.status, status);
    }
}

#[tokio::test]
async fn a_bad_setting_or_file_stops_the_start_and_is_named() {
    let world = World::on_sqlite().await;
    let certificate = world.sandbox.setting("CA_FILE");
    for (name, value) in [
        ("SEND__TIMEOUT", "soon"),
        ("FCM__CREDENTIAL", "x"),
        ("FCM__CREDENTIALS", "missing.json"),
        ("FCM__CREDENTIALS", certificate),
        ("APNS__KEY_FILE", certificate),
        ("CA_FILE", world.sandbox.setting("FCM__CREDENTIALS")),
        ("WEBPUSH__PRIVATE_KEY", "c2hvcnQ"),
        ("STORE", &format!("sqlite://{certificate}")),
        (
            "LISTEN",
            world.sandbox.http.url.trim_start_matches("http://"),
        ),
    ] {
        let message = world.refused_start(&[(name, value)]).await;
        assert!(message.contains(&format!("FANFARE_{name}")), "{message}");
    }
    let _first = world.node(&[]).await;
    assert!(
        world
            .refused_start(&[])
            .await
            .contains("another Fanfare is using it")
    );
}

async fn the_vapid_key_stays_unless_a_change_is_allowed(world: World) {
    let public_key = async |node: &Node| {
        node.with_key("")
            .get("/v1/public/default/webpush-key")
            .await
            .ok()["public_key"]
            .clone()
    };
    let node = world.node(&[]).await;
    let made = public_key(&node).await;
    node.register(world.sandbox.address("push", "browser"))
        .await;
    drop(node);
    assert_eq!(public_key(&world.node(&[]).await).await, made);

    let other = (
        "WEBPUSH__PRIVATE_KEY",
        "yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw",
    );
    assert!(
        world
            .refused_start(&[other])
            .await
            .contains("webpush.allow_key_change")
    );
    let changed = public_key(
        &world
            .node(&[other, ("WEBPUSH__ALLOW_KEY_CHANGE", "true")])
            .await,
    )
    .await;
    assert_eq!(
        changed,
        "BP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8wEqKK6PBru3jl7A8"
    );
}

#[tokio::test]
async fn metrics_exist_from_the_start_and_can_move_to_their_own_address() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[("METRICS__LISTEN", "127.0.0.1:0"), ("FCM__CREDENTIALS", "")])
        .await;
    node.get("/metrics").await.refused(404, "no_route");
    let metrics = Http::new(
        &format!(
            "http://{}",
            node.program
                .word_after(r#""serving metrics","address":""#)
                .await
        ),
        "",
    );
    for name in [
        "inflight_messages",
        "attempt_total",
        "success_total",
        "failed_total",
        "gone_410_total",
    ] {
        for channel in ["fcm", "webpush", "apns"] {
            assert_eq!(
                metrics
                    .metric(&format!("broadcast_{name}"), &["default", channel])
                    .await,
                0.0
            );
        }
    }
    assert_eq!(
        metrics
            .metric("mongodb_driver_pool_waitqueuesize", &[])
            .await,
        0.0
    );
    metrics.get("/v1/app").await.refused(404, "no_route");
}

async fn a_command_prints_the_vapid_key_that_was_made(world: World) {
    let node = world.node(&[]).await;
    let public_key = node.get("/v1/public/default/webpush-key").await.ok();
    let output = fanfare(&["vapid-key"])
        .env("FANFARE_STORE", &world.store)
        .env("FANFARE_API_KEY", KEY)
        .output();
    let printed = String::from_utf8(output.unwrap().stdout).unwrap();
    let private_key = printed
        .split_once("FANFARE_WEBPUSH__PRIVATE_KEY=")
        .unwrap()
        .1
        .trim();
    let elsewhere = World::on_sqlite().await;
    let moved = elsewhere
        .node(&[("WEBPUSH__PRIVATE_KEY", private_key)])
        .await;
    assert_eq!(
        moved.get("/v1/public/default/webpush-key").await.ok(),
        public_key
    );
}
