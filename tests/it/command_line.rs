//! The commands, run as a user runs them.

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::support::*;

#[track_caller]
fn json_of(api: &Http, arguments: &[&str], exit_code: i32) -> Value {
    let (code, output, errors) = run(api, &[arguments, &["--json"]].concat());
    assert_eq!(code, exit_code, "{output}{errors}");
    serde_json::from_str(&output).unwrap()
}

#[test]
fn the_demo_tells_its_story_whatever_the_environment_holds() {
    let directory = tempfile::tempdir().unwrap();
    let mut demo = fanfare(&["demo"]);
    demo.current_dir(&directory)
        .env("FANFARE_STORE", "sqlite://real.db")
        .env("HTTPS_PROXY", "http://127.0.0.1:1");
    let output = demo.output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success() && text.contains("gone 510, invalid_address 300, timeout 300"),
        "{text}"
    );
    assert!(text.contains("would go to 551"), "{text}");
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn send_status_and_steering_tell_the_outcome_by_their_exit_codes() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 30), ("fcm", "gone", 1)])
        .await;
    let sent = json_of(
        &node,
        &[
            "send",
            "--topic",
            "good",
            "--title",
            "Hi",
            "--data",
            r#"{"a":null}"#,
        ],
        0,
    );
    assert_has(
        &sent,
        json!({"state": "finished", "notification": {"title": "Hi"}, "data": {"a": null}}),
    );
    assert_eq!(json_of(&node, &["status", &id_of(&sent)], 0), sent);
    assert!(run(&node, &["status"]).1.contains(&id_of(&sent)));
    assert_eq!(
        json_of(&node, &["send", "--all", "--title", "Hi"], 4)["stats"]["gone_410"],
        1
    );
    assert_eq!(
        json_of(&node, &["send", "--title", "To whom?"], 1)["code"],
        "invalid_audience"
    );

    std::fs::write(
        world.path("slow.json"),
        merged(to_all(), json!({"rate": 0.01})).to_string(),
    )
    .unwrap();
    let id = id_of(&json_of(
        &node,
        &[
            "send",
            "--file",
            world.path("slow.json").to_str().unwrap(),
            "--no-wait",
        ],
        0,
    ));
    assert_eq!(json_of(&node, &["pause", &id], 0)["state"], "paused");
    assert_eq!(json_of(&node, &["resume", &id], 0)["state"], "sending");
    assert_eq!(json_of(&node, &["pace", &id, "0.5"], 0)["rate"], 0.5);
    json_of(&node, &["cancel", &id], 0);
    assert_eq!(
        json_of(&node, &["status", &id, "--wait"], 4)["state"],
        "cancelled"
    );

    assert_eq!(run(&node, &["send", "--titel", "Hi"]).0, 2);
    assert!(
        run(&node, &["completions", "bash"])
            .1
            .contains("--local-time")
    );
    let api = node.api.clone();
    drop(node);
    let (code, _, errors) = run(&api, &["status"]);
    assert!(code == 3 && errors.contains("FANFARE_URL"), "{errors}");
}

#[tokio::test]
async fn import_reads_gzip_and_export_writes_a_file() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let path = |name| world.path(name).to_str().unwrap().to_owned();
    let mut packer = async_compression::tokio::write::GzipEncoder::new(Vec::new());
    packer
        .write_all(b"Token;User\r\nfirst;1\r\n;2\r\nsecond;3")
        .await
        .unwrap();
    packer.shutdown().await.unwrap();
    let packed = packer.into_inner();
    std::fs::write(path("cut.gz"), &packed[..packed.len() - 12]).unwrap();
    let (code, _, errors) = run(&node, &["import", &path("cut.gz"), "--channel", "fcm"]);
    assert!(code == 1 && errors.contains("cut.gz"), "{errors}");

    std::fs::write(path("users.gz"), packed).unwrap();
    let report = json_of(&node, &["import", &path("users.gz"), "--channel", "fcm"], 4);
    assert_eq!(
        (&report["created"], &report["errors"][0]["line"]),
        (&json!(2), &json!(3))
    );
    for name in ["out.csv", "out.ndjson"] {
        assert_eq!(
            json_of(&node, &["export", &path(name)], 0),
            json!({"exported": 2})
        );
        assert_has(
            &json_of(&node, &["import", &path(name)], 0),
            json!({"created": 0, "skipped": 2}),
        );
    }
}

#[tokio::test]
async fn the_doctor_finds_refused_credentials_and_says_how_to_mend_them() {
    let world = World::on_sqlite().await;
    let levels = |diagnosis: &Value| {
        let checks = diagnosis["checks"].as_array().unwrap().iter();
        Value::from_iter(checks.map(|check| {
            (
                check["name"].as_str().unwrap().to_owned(),
                check["level"].clone(),
            )
        }))
    };
    let healthy = json_of(&world.node(&[]).await.api, &["doctor"], 0);
    assert_has(
        &levels(&healthy),
        json!({"store": "ok", "fcm": "ok", "apns:production": "ok", "webpush.subject": "ok"}),
    );

    world
        .sandbox
        .faults(
            "oauth",
            json!({"answer": {"status": 400, "body": {"error": "invalid_grant"}}}),
        )
        .await;
    let node = world
        .node(&[("APNS__KEY_ID", "WRONG"), ("WEBPUSH__SUBJECT", "")])
        .await;
    let findings = json!({"store": "ok", "fcm": "failed", "apns:sandbox": "failed", "webpush.subject": "warning"});
    assert_has(&levels(&json_of(&node, &["doctor"], 1)), findings);
    let text = run(&node, &["doctor"]).1;
    assert!(
        ["invalid_grant", "fcm.credentials", "InvalidProviderToken"]
            .iter()
            .all(|word| text.contains(word)),
        "{text}"
    );
}

#[tokio::test]
async fn the_commands_take_the_portable_members_and_a_map_and_show_titles_and_warnings() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let options = "send --topic none --except-destination fcm --title Sale --silent --badge 2 --action buy|Buy|/buy";
    let arguments = Vec::from_iter(options.split(' '));
    let shown = json!({"title": "Sale", "sound": false, "badge": 2, "actions": [{"id": "buy", "title": "Buy", "url": "/buy"}]});
    let audience = json!({"topics": ["none"], "except_destinations": ["fcm"]});
    assert_has(
        &json_of(&node, &arguments, 0),
        json!({"notification": shown, "audience": audience}),
    );
    assert!(
        run(&node, &arguments)
            .1
            .contains("Warning: no active subscription is in the audience")
    );
    assert!(
        run(&node, &["status"])
            .1
            .lines()
            .nth(1)
            .unwrap()
            .ends_with("  Sale")
    );

    let file = world.path("devices.ndjson");
    std::fs::write(
        &file,
        "# exported today\n{\"deviceToken\": \"t\", \"owner\": {\"id\": 7}}\n",
    )
    .unwrap();
    let maps = ["--map", "token=deviceToken", "--map", "user=owner.id"];
    let (_, report, _) = run(
        &node,
        &[
            &["import", file.to_str().unwrap(), "--channel", "fcm"],
            &maps[..],
        ]
        .concat(),
    );
    assert!(
        report.starts_with("1 created") && report.contains("Line 1: the line is a comment"),
        "{report}"
    );
    assert_has(
        &node.list("/v1/subscriptions?limit=9").await[0],
        json!({"token": "t", "user": "7"}),
    );
}
