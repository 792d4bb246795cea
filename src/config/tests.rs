use super::*;
use crate::flow::BreakerWindow;

fn load(toml: &str, variables: &[(&str, &str)]) -> Result<Settings, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, toml).unwrap();
    let environment = variables
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect();
    Settings::load(Some(file.path()), &environment).map_err(|error| format!("{error:#}"))
}

#[test]
fn the_environment_overrides_the_file() {
    let toml =
        "api_key = ['a', 'b']\n[send]\ntimeout = '2s'\nwindow = '1MiB'\n[breaker]\nwindow = 50";
    let settings = load(
        toml,
        &[
            ("FANFARE_SEND__TIMEOUT", "250ms"),
            ("FANFARE_API_KEY", "0123, d"),
        ],
    )
    .unwrap();
    assert_eq!(
        (settings.send.timeout, settings.send.window.0),
        (Duration::from_millis(250), 1 << 20)
    );
    assert_eq!(settings.breaker.window, BreakerWindow::Calls(50));
    assert_eq!(settings.apps[DEFAULT_APP].api_key, ["0123", "d"]);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let settings = load("\u{feff}lease = '3s'\r\n\r\n[retry]\r\nattempts = 2", &[]).unwrap();
    assert_eq!(
        (settings.lease, settings.retry.attempts),
        (Duration::from_secs(3), 2)
    );
}

#[test]
fn other_apps_inherit_nothing() {
    let variables = [
        ("GOOGLE_APPLICATION_CREDENTIALS", "account.json"),
        ("FANFARE_APPS__WEB_PORTAL__API_KEY", "p"),
    ];
    let settings = load("[fcm]\nrate = 5", &variables).unwrap();
    let default = &settings.apps[DEFAULT_APP].fcm;
    let portal = &settings.apps["web_portal"].fcm;
    assert_eq!((default.credentials.is_some(), default.rate), (true, 5.0));
    assert_eq!(
        (portal.credentials.is_some(), portal.rate),
        (false, 10_000.0)
    );
}

#[test]
fn what_others_inject_is_not_a_setting() {
    let names = [
        "FANFARE_URL",
        "FANFARE_TEST_X",
        "FANFARE_PORT",
        "FANFARE_PORT_8080_TCP",
        "FANFARE_SERVICE_HOST",
    ];
    assert!(load("", &names.map(|name| (name, "x"))).is_ok());
}

#[test]
fn a_bad_variable_is_named() {
    for (name, value) in [
        ("FANFARE_BOGUS", "1"),
        ("FANFARE_API_KEY", ""),
        ("FANFARE_FCM_URL", "https://a.example"),
        ("FANFARE_SEND__TIMEOUTS", "1s"),
        ("FANFARE_SEND__TIMEOUT", "10"),
        ("FANFARE_SEND__TIMEOUT", "0s"),
        ("FANFARE_SEND__CONCURRENCY", "1.5"),
        ("FANFARE_SEND__WINDOW", "lots"),
        ("FANFARE_LEASE", "999ms"),
        ("FANFARE_LISTEN", "8080"),
        ("FANFARE_STORE", "mysql://db/fanfare"),
        ("FANFARE_FCM__RATE", "NaN"),
        ("FANFARE_BREAKER__WINDOW", "0"),
        ("FANFARE_BREAKER__FAILURE_RATE", "50"),
        ("FANFARE_INTAKE__OVERFLOW", "block"),
        ("FANFARE_WEBPUSH__SUBJECT", "ops@example.org"),
        ("FANFARE_WEBPUSH__EXTRA_HOSTS", "https://push.example.org"),
        ("FANFARE_PUBLIC__ORIGINS", "https://shop.example/page"),
    ] {
        let error = load("", &[(name, value)]).err().unwrap_or_default();
        assert!(error.contains(name), "{name}={value}: {error}");
    }
}

#[test]
fn a_bad_file_names_the_key() {
    for (toml, named) in [
        ("[retry]\nattempt = 3", "retry.attempt"),
        ("store = 'mongodb://db/fanfare'", "`api_key`"),
        ("api_key = 'k'\n[apps.blog]\napi_key = 'k'", "repeats a key"),
        ("[apps.'a/b']\napi_key = 'k'", "apps.a/b"),
        ("[apps.default]\napi_key = 'k'", "apps.default"),
        ("[apns]\nkey_file = 'key.p8'", "apns.key_id"),
        (
            "[apns]\nkey = 'k'\nkey_id = 'k'\nteam_id = 't'\ntopic = 'com.example.a,com.example.b'",
            "one bundle id",
        ),
        (
            "[apns]\nkey = 'k'\nkey_file = 'f'\nkey_id = 'k'\nteam_id = 't'\ntopic = 'a'",
            "`apns.key`",
        ),
        ("listen = ", "line 1"),
        ("api_key = ''", "`api_key`"),
        ("[apps.blog]\napi_key = []", "apps.blog.api_key"),
    ] {
        let error = load(toml, &[]).err().unwrap_or_default();
        assert!(error.contains(named), "{toml}: {error}");
    }
}

#[test]
fn a_broken_line_is_not_quoted() {
    let error = load("api_key = 'secret", &[]).err().unwrap_or_default();
    assert!(
        error.contains("line 1") && !error.contains("secret"),
        "{error}"
    );
}

#[test]
fn a_variable_does_not_make_a_twin_of_an_app() {
    let error = load(
        "[apps.Shop]\napi_key = 'k'",
        &[("FANFARE_APPS__SHOP__FCM__RATE", "5")],
    )
    .err()
    .unwrap_or_default();
    assert!(error.contains("lowercase"), "{error}");
}

#[test]
fn a_webhook_is_checked() {
    const SECRET: &str = "whsec_0123456789abcdefghijklmnopqrstuv";
    let url = (
        "FANFARE_WEBHOOKS__USER_SERVICE__URL",
        "http://10.0.0.7/hook",
    );
    let settings = load(
        &format!("[webhooks.user_service]\nsecret = ['{SECRET}', '{SECRET}AA==']"),
        &[url],
    )
    .unwrap();
    let webhook = &settings.apps[DEFAULT_APP].webhooks["user_service"];
    assert_eq!((webhook.secret.len(), webhook.events().count()), (2, 3));
    for (lines, cure) in [
        (
            format!("secret = '{SECRET}'"),
            "url` (FANFARE_WEBHOOKS__A__URL) must be an http://",
        ),
        (
            format!("url = 'ftp://a.example'\nsecret = '{SECRET}'"),
            "must be an http://",
        ),
        ("url = 'http://a.example'".into(), "openssl rand"),
        ("secret = 'whsec_c2hvcnQ='".into(), "at least 24 bytes"),
        (format!("secret = '{}'", &SECRET[6..]), "`whsec_`"),
        ("events = ['broadcast.finished']".into(), "broadcast.ended"),
    ] {
        let error = load(&format!("[webhooks.a]\n{lines}"), &[])
            .err()
            .unwrap_or_default();
        assert!(error.contains(cure), "{lines}: {error}");
    }
}
