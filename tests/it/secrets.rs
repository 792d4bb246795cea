//! Secrets work as hosts without files give them, and are repeated nowhere.

use serde_json::{Value, json};

use crate::support::*;

const MARKER: &str = "MARKER";
const SETTINGS: &str = "API_KEY STORE LISTEN CA_FILE LEASE FCM FCM__CREDENTIALS FCM__PROJECT_ID FCM__URL FCM__RATE \
    APNS__KEY APNS__KEY_FILE APNS__KEY_ID APNS__TOPIC WEBPUSH__PRIVATE_KEY WEBPUSH__SUBJECT WEBPUSH__EXTRA_HOSTS \
    WEBPUSH__ALLOW_KEY_CHANGE PUBLIC__SECRET PUBLIC__ORIGINS BREAKER__WINDOW INTAKE__OVERFLOW APPS APPS__SHOP \
    WEBHOOKS__A WEBHOOKS__A__URL WEBHOOKS__A__SECRET WEBHOOKS__A__EVENTS \
    APNS__SANDBOX_KEY APNS__SANDBOX_KEY_FILE APNS__SANDBOX_KEY_ID APNS__EXTRA_TOPICS WEBPUSH__OLD_KEYS";

fn file_of(world: &World, setting: &str) -> String {
    std::fs::read_to_string(world.sandbox.setting(setting)).unwrap()
}

#[tokio::test]
async fn credentials_work_as_text_and_the_project_can_be_another() {
    let world = World::on_sqlite().await;
    let mut account: Value = serde_json::from_str(&file_of(&world, "FCM__CREDENTIALS")).unwrap();
    let project = std::mem::replace(&mut account["project_id"], "the-accounts-own".into());
    let account = format!("\"{account}\"");
    let key = file_of(&world, "APNS__KEY_FILE").replace('\n', "\\n");
    let as_text = [
        ("FCM__CREDENTIALS", &*account),
        ("APNS__KEY_FILE", ""),
        ("APNS__KEY", &key),
    ];
    let node = world
        .node(
            &[
                &as_text[..],
                &[("FCM__PROJECT_ID", project.as_str().unwrap())],
            ]
            .concat(),
        )
        .await;
    node.populate(&world.sandbox, &[("fcm", "good", 1), ("apns", "good", 1)])
        .await;
    assert_eq!(node.send(to_all()).await["stats"]["success"], 2);
}

/// All that a start with these settings shows: its error, or its log and what it says of itself.
async fn shown_with(world: &World, settings: Settings<'_>) -> String {
    let mut program = Program::start(world.serve(settings));
    let listening = async || match program.output().split_once("the console is at ") {
        Some((_, rest)) => Some(Some(rest.split_once('"')?.0.to_owned())),
        None => program.has_ended().then_some(None),
    };
    let mut shown = String::new();
    if let Some(url) = eventually("a start or a refusal", listening).await {
        for path in ["/v1/doctor", "/v1/app", "/v1/destinations", "/metrics"] {
            shown += &Http::new(&url, KEY).get(path).await.body.to_string();
        }
    }
    shown + &program.output()
}

#[tokio::test]
async fn no_output_repeats_a_secret_whole_cut_short_or_in_the_wrong_setting() {
    let world = World::on_sqlite().await;
    let pem = format!("-----BEGIN PRIVATE KEY-----\nMIGH{MARKER}AgEA\n-----END PRIVATE KEY-----\n");
    let account =
        json!({"private_key": pem, "client_email": "a@example.org", "project_id": "p"}).to_string();
    let secrets = [
        ("FCM__CREDENTIALS", json!(account).to_string()),
        ("FCM__CREDENTIALS", account),
        ("APNS__KEY", pem),
        (
            "WEBPUSH__PRIVATE_KEY",
            format!("yfWP{MARKER}/46HLnH0KqZOF1fJJU3MYrct3AELtAQ+oRw"),
        ),
        ("API_KEY", format!("ff_{MARKER}0123456789abcdef=")),
        (
            "WEBHOOKS__A__SECRET",
            format!("whsec_{MARKER}0123456789abcdefghijklmnop"),
        ),
        ("PUBLIC__SECRET", format!("{MARKER} of the public routes")),
        (
            "STORE",
            format!("mongodb://user:{MARKER}@127.0.0.1:1/fanfare?serverSelectionTimeoutMS=1"),
        ),
    ];
    for (own_setting, whole) in &secrets {
        let cut_short = &whole[..whole.find(MARKER).unwrap() + MARKER.len()];
        let misplaced = SETTINGS.split(' ').map(|setting| (setting, whole.as_str()));
        for (setting, value) in misplaced.chain([(*own_setting, cut_short)]) {
            let key_file = if setting == "APNS__KEY" {
                ""
            } else {
                world.sandbox.setting("APNS__KEY_FILE")
            };
            let shown = shown_with(&world, &[("APNS__KEY_FILE", key_file), (setting, value)]).await;
            assert!(
                !shown.is_empty() && !shown.to_uppercase().contains(MARKER),
                "{setting}: {shown:.2000}"
            );
        }
        let as_url = fanfare(&["status"])
            .env("FANFARE_URL", whole)
            .env("FANFARE_API_KEY", KEY)
            .output()
            .unwrap();
        let as_file = fanfare(&["serve", &format!("--config={whole}")])
            .output()
            .unwrap();
        for errors in [as_url.stderr, as_file.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
        {
            assert!(!errors.is_empty() && !errors.contains(MARKER), "{errors}");
        }
    }
}
