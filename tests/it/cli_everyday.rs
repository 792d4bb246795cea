//! The commands for everyday sending and for Live Activities, run as a user runs them.

use std::fs::File;

use serde_json::{Value, json};

use crate::receipts::{receipts, report};
use crate::support::*;

/// Runs a command whose arguments have no spaces, and returns all that it printed.
#[track_caller]
fn text_of(api: &Http, command: &str, exit_code: i32) -> String {
    let arguments = Vec::from_iter(command.split(' '));
    let (code, output, errors) = run(api, &arguments);
    assert_eq!(code, exit_code, "{command}: {output}{errors}");
    output + &errors
}

#[track_caller]
fn json_of(api: &Http, command: &str, exit_code: i32) -> Value {
    let printed = text_of(api, &format!("{command} --json"), exit_code);
    serde_json::from_str(printed.lines().next().unwrap()).unwrap()
}

#[track_caller]
fn assert_prints(api: &Http, command: &str, expected: &str) {
    let printed = text_of(api, command, 0);
    assert!(printed.contains(expected), "{command}: {printed}");
}

#[track_caller]
fn reached_by(api: &Http, options: &str) -> u64 {
    let sent = json_of(api, &format!("send {options}"), 0);
    sent["stats"]["success"].as_u64().unwrap()
}

async fn node_with_three_users(world: &World) -> Node {
    let node = world.node(&[]).await;
    for user in ["ana", "bo", "cy"] {
        node.register(device(user, user)).await;
    }
    node
}

#[tokio::test]
async fn bulk_names_each_bad_line_and_sends_the_others() {
    let world = World::on_sqlite().await;
    let node = node_with_three_users(&world).await;
    let mut reminder = to_all();
    reminder["send_at"] = json!(in_an_hour());
    let mut lines = vec![reminder.to_string(); 1004];
    lines[1] = String::new();
    lines[2] = "{broken".into();
    lines[1002] = merged(to_all(), json!({"category": "unknown"})).to_string();
    lines[1003] = titled("Last", json!({"users": ["bo"]})).to_string();
    let path = world.path("sends.ndjson");
    std::fs::write(&path, lines.join("\r\n")).unwrap();

    let command = format!("bulk {}", path.display());
    let printed = text_of(&node, &command, 4);
    let printed = Vec::from_iter(printed.lines());
    assert!(printed[0].starts_with("Line 3: the line cannot be read as JSON"));
    assert!(printed[1].starts_with("Line 1003: there is no category"));
    assert_eq!(printed[2], "1001 accepted, 2 failed");
    let scheduled = node.list("/v1/broadcasts?state=scheduled&limit=1000").await;
    assert_eq!(scheduled.len(), 1000);
    let has_arrived = async || world.sandbox.titles("bo").await.pop();
    assert_eq!(
        eventually("the last line's message", has_arrived).await,
        "Last"
    );

    let refusal = text_of(&node.with_key("wrong"), &command, 1);
    assert!(refusal.contains("stopped at line 1, with 0 accepted"));
}

#[tokio::test]
async fn bulk_reads_standard_input_and_repeats_nothing_that_has_a_key() {
    let world = World::on_sqlite().await;
    let node = node_with_three_users(&world).await;
    let path = world.path("sends.ndjson");
    let keyed = merged(to_all(), json!({"idempotency_key": "once"}));
    std::fs::write(&path, format!("\n{keyed}\n")).unwrap();
    let send = || {
        let mut command = fanfare(&["bulk", "-", "--json", "--service", &node.url]);
        command.env("FANFARE_API_KEY", KEY);
        command.stdin(File::open(&path).unwrap());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };
    let first = send();
    assert_has(&first, json!({"line": 2, "status": 202}));
    assert_eq!(node.ended(&id_of(&first)).await["stats"]["success"], 3);
    assert_eq!(id_of(&send()), id_of(&first));
}

#[tokio::test]
async fn a_reference_joins_finds_and_cancels_a_digest() {
    let world = World::on_sqlite().await;
    let node = node_with_three_users(&world).await;
    json_of(&node, "send --user bo --title Other", 0);
    let like = "send --user ana --title Liked --reference post:7 --digest 1h";
    let id = id_of(&json_of(&node, like, 0));
    assert_prints(&node, like, "Reference: post:7\nSends in this digest: 2\n");
    let found = json_of(&node, "status --reference post:7", 0);
    assert_eq!(found["items"].as_array().unwrap().len(), 1);
    assert_eq!(id_of(&found["items"][0]), id);

    text_of(&node, "cancel --reference post:7 --all", 2);
    text_of(&node, "cancel", 2);
    assert_prints(
        &node,
        "cancel --reference post:7",
        "Broadcasts cancelled: 1",
    );
    assert_eq!(node.ended(&id).await["state"], "cancelled");
}

#[tokio::test]
async fn a_stored_template_is_sent_to_a_saved_segment() {
    let world = World::on_sqlite().await;
    let node = node_with_three_users(&world).await;
    node.patch_user("ana", json!({"name": "Ana"})).await;
    text_of(&node, "templates set hi --title Hi-{{name}} --ttl 60", 0);
    text_of(&node, "segments set two --user ana --user bo", 0);
    assert_prints(&node, "templates list", "hi: Hi-{{name}}");
    assert_prints(&node, "segments list", r#"two: {"users":["ana","bo"]}"#);

    let send = "send --stored-template hi --segment two --except-user bo";
    assert_prints(&node, send, "Template: hi\nSegment: two\n");
    assert_eq!(world.sandbox.titles("ana").await, ["Hi-Ana"]);
    assert_eq!(world.sandbox.messages().await.len(), 1);

    let path = world.path("shown.json");
    for (kind, name) in [("templates", "hi"), ("segments", "two")] {
        let shown = text_of(&node, &format!("{kind} show {name}"), 0);
        std::fs::write(&path, &shown).unwrap();
        let copy = json_of(&node, &format!("{kind} set copy -f {}", path.display()), 0);
        let original = serde_json::from_str(&shown).unwrap();
        assert_eq!(copy, merged(original, json!({"name": "copy"})));
        text_of(&node, &format!("{kind} delete {name}"), 0);
        text_of(&node, &format!("{kind} show {name}"), 1);
    }
    let refusal = json_of(&node, "send --all --stored-template hi", 1);
    assert_eq!(refusal["code"], "unknown_template");
}

#[tokio::test]
async fn samples_follow_ups_and_ceilings_narrow_a_send() {
    let world = World::on_sqlite().await;
    let node = node_with_three_users(&world).await;
    let id = id_of(&json_of(&node, "send --all --title Sale --track", 0));
    let receipts = receipts(&world.sandbox).await;
    report(&node, &receipts["ana"], "clicked").await.ok();
    let is_counted =
        async || (node.broadcast(&id).await["engagement"]["clicked"] == 1).then_some(());
    eventually("the click", is_counted).await;
    assert_eq!(reached_by(&node, &format!("--clicked {id} --title A")), 1);
    assert_eq!(
        reached_by(&node, &format!("--not-clicked {id} --title B")),
        2
    );

    let lower = reached_by(&node, "--all --title C --sample a:b:0-49.5");
    let upper = reached_by(&node, "--all --title C --sample a:b:49.5-100");
    assert_eq!(lower + upper, 3);
    text_of(&node, "send --all --title C --sample 10", 2);

    let refusal = json_of(&node, "send --all --title D --max-recipients 2", 1);
    assert_eq!(refusal["code"], "too_many_recipients");
    let key = json_of(&node, "keys create shop --scope send --max-recipients 2", 0);
    assert_prints(&node, "keys list", "at most 2 recipients");
    let shop = node.with_key(key["key"].as_str().unwrap());
    let refusal = json_of(&shop, "send --all --title D", 1);
    assert_eq!(refusal["code"], "too_many_recipients");
}

#[tokio::test]
async fn deliveries_and_stats_tell_who_got_what() {
    let world = World::on_sqlite().await;
    let node = node_with_three_users(&world).await;
    node.register(device("gone-dee", "dee")).await;
    assert_prints(&node, "stats", "Nothing was sent");
    node.put_category("offers", json!({})).await;
    let id = id_of(&json_of(
        &node,
        "send --all --title Hi --category offers",
        4,
    ));

    let failed = json_of(&node, &format!("deliveries {id} --outcome failed"), 0);
    assert_has(&failed, json!({"user": "dee", "reason": "gone"}));
    let path = world.path("deliveries.csv");
    let export = format!("deliveries {id} {}", path.display());
    assert_prints(&node, &export, "Deliveries exported: 4");
    assert!(std::fs::read_to_string(&path).unwrap().contains("ana"));
    let nobody = format!("{export} --outcome cancelled");
    assert_prints(&node, &nobody, "Deliveries exported: 0");
    text_of(&node, "deliveries unknown", 1);

    let read_figures = async || json_of(&node, "stats", 0)["items"].get(0).cloned();
    let figures = eventually("the daily figures", read_figures).await;
    assert_has(
        &figures,
        json!({"category": "offers", "success": 3, "failed": 1}),
    );
    let table = text_of(&node, "stats --since 2020-01-01", 0);
    let sum = Vec::from_iter(table.lines().last().unwrap().split_whitespace());
    assert_eq!(sum, ["all", "3", "1", "0", "0"]);
    assert_prints(&node, "stats --until 2020-01-01", "Nothing was sent");
    text_of(&node, "stats --since yesterday", 1);
}

#[tokio::test]
async fn setting_one_part_of_a_category_keeps_the_others() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    text_of(&node, "categories set all-offers", 0);
    text_of(
        &node,
        "categories set sales --cap 2/24h --quiet-hours 22:00-08:00",
        0,
    );
    text_of(
        &node,
        "categories set sales --title Sales --description Weekly",
        0,
    );
    text_of(&node, "categories set sales --parent all-offers", 0);
    let whole = "sales: at most 2 in 24h, quiet from 22:00 until 08:00, within all-offers\n  \
                 Title: Sales\n  Description: Weekly";
    assert_prints(&node, "categories list", whole);
    text_of(&node, "categories delete all-offers", 1);
    text_of(&node, "categories set sales --parent unknown", 1);

    let rest = json_of(&node, "categories set sales --remove quiet-hours,parent", 0);
    assert_has(
        &rest,
        json!({"quiet_hours": null, "parent": null, "title": "Sales"}),
    );

    let damage = "UPDATE categories SET category = '{' WHERE name = 'sales'";
    world.write_to_store(damage, Vec::new()).await;
    assert_prints(&node, "categories set sales --cap 1/7d", "at most 1 in 7d");
}

#[tokio::test]
async fn a_live_activity_is_started_updated_and_ended() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    for (name, token) in [
        ("starter", json!({"type": "Order"})),
        ("own", json!({"id": "o-1"})),
    ] {
        let address = world.sandbox.address("apns", name);
        node.register(merged(
            address,
            json!({"user": "ana", "live_activity": token}),
        ))
        .await;
    }
    let last_push = async |name| world.sandbox.message(name).await["payload"]["aps"].clone();

    let start =
        r#"activity start o-1 --user ana --type Order --attributes {"n":1} --state {"m":9}"#;
    assert_eq!(json_of(&node, start, 1)["code"], "invalid_live_activity");
    assert_prints(
        &node,
        &format!("{start} --title Soon"),
        "Live Activity: o-1\nEvent: start",
    );
    let started = json!({"event": "start", "attributes": {"n": 1}, "alert": {"title": "Soon"}});
    assert_has(&last_push("starter").await, started);

    text_of(
        &node,
        r#"activity update o-1 --state {"m":5} --relevance 0.5"#,
        0,
    );
    let updated = json!({"event": "update", "content-state": {"m": 5}, "relevance-score": 0.5});
    assert_has(&last_push("own").await, updated);

    let dismissal = now_ms() / 1000 + 600;
    let end = format!(
        "activity end o-1 --state {{}} --dismiss-at {}",
        rfc3339(dismissal * 1000)
    );
    text_of(&node, &end, 0);
    assert_has(
        &last_push("own").await,
        json!({"event": "end", "dismissal-date": dismissal}),
    );
    text_of(&node, "activity update o-1", 2);
}
