//! Settings come from a TOML file and from environment variables, which override the file.
//! `Settings::load` refuses anything that is unknown or malformed.

mod secret;
mod sections;
mod snapshot;
mod values;
mod webhook;

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use serde::Deserialize;

pub use secret::{pasted_key, read_text_file, shown_path};
pub use sections::{Apns, App, Fcm, Intake, Public, Retry, Send, WebPush};
pub use snapshot::{Changes, Snapshot};
pub use values::Overflow;
pub use values::StoreUrl;
use values::{duration, keys, optional, parsed};
pub use webhook::Webhook;

pub const DEFAULT_APP: &str = "default";
const PREFIX: &str = "FANFARE_";
const MAY_BE_EMPTY: [&str; 6] = [
    "webpush.extra_hosts",
    "webpush.old_keys",
    "apns.extra_topics",
    "public.origins",
    "public.topics",
    "public.attributes",
];

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "parsed")]
    pub listen: SocketAddr,
    #[serde(deserialize_with = "parsed")]
    pub store: StoreUrl,
    pub ca_file: Option<PathBuf>,
    pub send: Send,
    pub retry: Retry,
    pub breaker: sections::Breaker,
    pub intake: Intake,
    #[serde(deserialize_with = "duration")]
    pub lease: Duration,
    #[serde(deserialize_with = "duration")]
    pub retention: Duration,
    pub metrics: Metrics,
    /// After loading, it holds the default app too.
    pub apps: BTreeMap<String, App>,
    #[serde(skip)]
    pub snapshot: Snapshot,

    // These are the default app's settings, which loading moves into `apps`. They are repeated
    // here because serde cannot flatten a table and still refuse unknown keys.
    #[serde(deserialize_with = "keys")]
    api_key: Vec<String>,
    api_key_file: Option<PathBuf>,
    fcm: Fcm,
    webpush: WebPush,
    apns: Apns,
    public: Public,
    webhooks: BTreeMap<String, Webhook>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    #[serde(deserialize_with = "optional")]
    pub listen: Option<SocketAddr>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8080).into(),
            store: StoreUrl::Sqlite("fanfare.db".into()),
            ca_file: None,
            send: Send::default(),
            retry: Retry::default(),
            breaker: sections::Breaker::default(),
            intake: Intake::default(),
            lease: Duration::from_secs(15),
            retention: Duration::from_hours(30 * 24),
            metrics: Metrics::default(),
            apps: BTreeMap::new(),
            snapshot: Snapshot::default(),
            api_key: Vec::new(),
            api_key_file: None,
            fcm: Fcm::default(),
            webpush: WebPush::default(),
            apns: Apns::default(),
            public: Public::default(),
            webhooks: BTreeMap::new(),
        }
    }
}

/// Returns a setting's key as it is written for `app`.
pub fn key_for(app: &str, key: &str) -> String {
    if app == DEFAULT_APP {
        key.to_owned()
    } else {
        format!("apps.{app}.{key}")
    }
}

/// Names a setting for a message, both as a key and as a variable.
pub fn describe(key: &str) -> String {
    format!("setting `{key}` ({})", variable_for(key))
}

pub fn variable_for(key: &str) -> String {
    format!("{PREFIX}{}", key.replace('.', "__").to_uppercase())
}

/// Some variables have the prefix but are not settings: the clients' URL, the tests' switches, and
/// what Kubernetes injects for a service named `fanfare`.
fn is_not_a_setting(name: &str) -> bool {
    let injected = !name.contains("__") && (name.contains("_PORT") || name.contains("_SERVICE_"));
    name == "FANFARE_URL" || name.starts_with("FANFARE_TEST_") || injected
}

/// Describes `error` without the value, which may be a secret that went into the wrong setting.
fn without_value(error: &config::ConfigError) -> String {
    let whole = error.to_string();
    let cause = whole
        .rsplit_once(" for key `")
        .map_or(whole.as_str(), |(cause, _)| cause);
    let expected = match cause.rsplit_once(", expected ") {
        Some((_, expected)) if cause.starts_with("invalid ") => Some(expected),
        _ => None,
    };
    match expected {
        Some("a boolean") => "give true or false".into(),
        Some("a string") => "give text, not a list or a table".into(),
        Some(_) => {
            "it is a table; give its keys one by one, as the manual's page of settings lists them"
                .into()
        }
        None => cause.replace("unknown field", "unknown key"),
    }
}

/// Checks the name of an app or a webhook. `kind` says which, and `all` has all of that kind.
fn check_name<T>(
    setting: &str,
    kind: &str,
    name: &str,
    all: &BTreeMap<String, T>,
) -> anyhow::Result<()> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if !(1..=64).contains(&name.len()) || !name.bytes().all(plain) {
        bail!("{setting}: {kind}'s name is 1 to 64 letters, digits, `-` and `_`");
    }
    if name != name.to_lowercase() && all.contains_key(&name.to_lowercase()) {
        bail!("{setting}: variables reach only {kind} that is named in lowercase");
    }
    Ok(())
}

impl Settings {
    pub fn load(
        file: Option<&Path>,
        environment: &HashMap<String, String>,
    ) -> anyhow::Result<Self> {
        let mut sources = config::Config::builder();
        if let Some(path) = file {
            let text = std::fs::read_to_string(path).with_context(|| {
                format!(
                    "cannot read the settings file as UTF-8 text: {}",
                    shown_path(path)
                )
            })?;
            sources = sources.add_source(config::File::from_str(&text, config::FileFormat::Toml));
        }
        for (name, value) in environment
            .iter()
            .filter(|(name, _)| !is_not_a_setting(name))
        {
            if let Some(key) = name.strip_prefix(PREFIX) {
                let key = key.replace("__", ".").to_lowercase();
                // An orchestrator gives an empty value for a missing secret, so an empty value must
                // not mean the default.
                if value.trim().is_empty() && !MAY_BE_EMPTY.iter().any(|list| key.ends_with(list)) {
                    bail!("{name} is empty; give it a value, or unset it");
                }
                sources = sources
                    .set_override(key, value.as_str())
                    .with_context(|| format!("{name} is not a setting"))?;
            }
        }
        let merged = sources.build().map_err(|error| {
            // The parser's report quotes the faulty line, which may hold a key. The lines of the
            // quotation all contain `|`.
            let report = error.to_string();
            let unquoted: Vec<_> = report.lines().filter(|line| !line.contains('|')).collect();
            anyhow::anyhow!(
                "the settings file is not valid TOML: {}",
                unquoted.join(": ")
            )
        })?;
        let mut snapshot = Snapshot::of_values(&merged.cache);
        let mut settings: Self = serde_path_to_error::deserialize(merged).map_err(|error| {
            let setting = describe(&error.path().to_string());
            anyhow::anyhow!("{setting}: {}", without_value(error.inner()))
        })?;

        let mut default = App {
            api_key: std::mem::take(&mut settings.api_key),
            api_key_file: settings.api_key_file.take(),
            fcm: std::mem::take(&mut settings.fcm),
            webpush: std::mem::take(&mut settings.webpush),
            apns: std::mem::take(&mut settings.apns),
            public: std::mem::take(&mut settings.public),
            webhooks: std::mem::take(&mut settings.webhooks),
        };
        let ambient = environment
            .get("GOOGLE_APPLICATION_CREDENTIALS")
            .filter(|path| !path.is_empty());
        default.fcm.credentials = default.fcm.credentials.or(ambient.cloned());
        if settings.apps.insert(DEFAULT_APP.into(), default).is_some() {
            bail!(
                "{}: the top level is the app `default`; move its keys there",
                describe("apps.default")
            );
        }
        // The files are noted before they are used, so that a change in between is noticed later.
        snapshot.read_files(&settings);
        settings.snapshot = snapshot;
        for (name, app) in &mut settings.apps {
            app.read_key_file()
                .with_context(|| describe(&key_for(name, "api_key_file")))?;
        }
        settings.check_limits()?;
        settings.check_apps()?;
        Ok(settings)
    }

    fn check_limits(&self) -> anyhow::Result<()> {
        let send = &self.send;
        let retry = &self.retry;
        let breaker = &self.breaker;
        let intake = &self.intake;
        let is_share = |share: f64| share > 0.0 && share <= 1.0;
        let rules = [
            ("lease", self.lease >= Duration::from_secs(1), "1s or more"),
            ("retention", !self.retention.is_zero(), "above zero"),
            ("send.timeout", !send.timeout.is_zero(), "above zero"),
            (
                "send.concurrency",
                (1..=1_000_000).contains(&send.concurrency),
                "from 1 to 1000000",
            ),
            ("send.window", send.window.0 > 0, "above zero"),
            ("retry.initial", !retry.initial.is_zero(), "above zero"),
            ("retry.max", !retry.max.is_zero(), "above zero"),
            (
                "retry.attempts",
                retry.attempts > 0,
                "1 or more: it includes the first attempt",
            ),
            (
                "retry.give_up_after",
                !retry.give_up_after.is_zero(),
                "above zero",
            ),
            (
                "retry.budget",
                (0.0..f64::INFINITY).contains(&retry.budget),
                "0 or more, such as 0.2",
            ),
            ("breaker.min_calls", breaker.min_calls > 0, "1 or more"),
            (
                "breaker.failure_rate",
                is_share(breaker.failure_rate),
                "above 0 and at most 1",
            ),
            (
                "breaker.slow_call",
                !breaker.slow_call.is_zero(),
                "above zero",
            ),
            (
                "breaker.slow_rate",
                is_share(breaker.slow_rate),
                "above 0 and at most 1",
            ),
            (
                "breaker.open_for",
                !breaker.open_for.is_zero(),
                "above zero",
            ),
            ("breaker.probes", breaker.probes > 0, "1 or more"),
            ("intake.window", intake.window.0 > 0, "above zero"),
            ("intake.backlog", intake.backlog > 0, "1 or more"),
            ("intake.scheduled", intake.scheduled > 0, "1 or more"),
        ];
        if let Some((key, _, rule)) = rules.iter().find(|(_, holds, _)| !holds) {
            bail!("{} must be {rule}", describe(key));
        }
        Ok(())
    }

    fn check_apps(&self) -> anyhow::Result<()> {
        let mut owners = HashMap::new();
        for (name, app) in &self.apps {
            check_name(
                &describe(&format!("apps.{name}")),
                "an app",
                name,
                &self.apps,
            )?;
            let setting = |key: &str| describe(&key_for(name, key));
            for (name, webhook) in &app.webhooks {
                check_name(
                    &setting(&format!("webhooks.{name}")),
                    "a webhook",
                    name,
                    &app.webhooks,
                )?;
                if let Some((key, rule)) = webhook.broken_rule() {
                    bail!(
                        "{} must be {rule}",
                        setting(&format!("webhooks.{name}.{key}"))
                    );
                }
            }
            if let Some((key, rule)) = app.broken_rule() {
                bail!("{} must be {rule}", setting(key));
            }
            if app.api_key.is_empty() && self.store.is_shared() {
                bail!(
                    "{} is required with PostgreSQL and MongoDB, so that every node accepts the \
                     same key",
                    setting("api_key")
                );
            }
            for key in &app.api_key {
                if let Some(other) = owners.insert(key, name)
                    && other != name
                {
                    bail!(
                        "{} repeats a key of the app `{other}`; a key selects one app",
                        setting("api_key")
                    );
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
