//! The tables of the settings, with their defaults.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use url::Url;

use super::secret::{pasted_key, read_text_file};
use super::values::{Overflow, breaker_window, duration, keys, list, optional, parsed};
use super::webhook::Webhook;
use crate::domain::{Environment, HostPattern};
use crate::flow::{Backoff, BreakerPolicy, BreakerWindow};

const LEAST_SECRET_BYTES: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct App {
    #[serde(deserialize_with = "keys")]
    pub api_key: Vec<String>,
    /// It has a key on each line. Loading adds those to `api_key`.
    pub api_key_file: Option<PathBuf>,
    pub fcm: Fcm,
    pub webpush: WebPush,
    pub apns: Apns,
    pub public: Public,
    pub webhooks: BTreeMap<String, Webhook>,
}

impl App {
    pub(super) fn read_key_file(&mut self) -> anyhow::Result<()> {
        let Some(path) = &self.api_key_file else {
            return Ok(());
        };
        let text = read_text_file(path)?;
        let lines = text.lines().map(str::trim);
        let keys = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        let keys: Vec<_> = keys.map(str::to_owned).collect();
        // With no key, the one that Fanfare made at its first start would be valid again.
        anyhow::ensure!(
            !keys.is_empty(),
            "the file has no key; give one on each line"
        );
        self.api_key.extend(keys);
        Ok(())
    }

    /// Lists the files that its settings name, each with its key.
    pub(super) fn files(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        let files = [
            ("api_key_file", self.api_key_file.clone()),
            ("fcm.credentials", self.fcm.account_file()),
            ("apns.key_file", self.apns.key_file.clone()),
            ("apns.sandbox_key_file", self.apns.sandbox_key_file.clone()),
        ];
        files
            .into_iter()
            .filter_map(|(key, path)| Some((key, path?)))
    }
    /// Returns the first key with an unusable value, and what it must be.
    pub(super) fn broken_rule(&self) -> Option<(&'static str, &'static str)> {
        let is_base = |url: &Option<Url>| {
            url.as_ref().is_none_or(|url| {
                ["http", "https"].contains(&url.scheme()) && url.query().is_none()
            })
        };
        let apns = &self.apns;
        let has_key = apns.key_file.is_some() || apns.key.is_some();
        let has_sandbox_key = apns.sandbox_key_file.is_some() || apns.sandbox_key.is_some();
        let only_sandbox = has_sandbox_key && !has_key && apns.key_id.is_none();
        // APNs is set up wholly or not at all. A key for the sandbox alone is enough.
        let uses_apns = has_key
            || only_sandbox
            || apns.key_id.is_some()
            || apns.team_id.is_some()
            || apns.topic.is_some();
        let needs_main_key = uses_apns && !only_sandbox;
        let with_the_rest = "set: APNs needs `key_file` or `key`, `key_id`, `team_id` and `topic`";
        let is_origin = |url: &Url| url.origin().is_tuple() && url.path() == "/";
        let is_token =
            |text: &String| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        let is_id =
            |text: &String| is_token(text) && !text.contains([',', ';', '/', '"', '?', '#']);
        // This check is strict because `doctor` prints these ids, and must not print a secret that
        // went into the wrong setting.
        let is_bundle_id = |text: &String| {
            text.contains('.')
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
        };
        let rules = [
            (
                "api_key",
                self.api_key.iter().all(is_token),
                "printable ASCII without spaces",
            ),
            (
                "fcm.url",
                is_base(&self.fcm.url),
                "an http:// or https:// base URL",
            ),
            (
                "fcm.project_id",
                self.fcm.project_id.iter().all(is_id),
                "a Firebase project's id",
            ),
            (
                "fcm.rate",
                (0.0..f64::INFINITY).contains(&self.fcm.rate),
                "0 (no limit) or more",
            ),
            (
                "webpush.subject",
                self.webpush.subject.as_deref().is_none_or(is_subject),
                "a mailto: address or an https: URL",
            ),
            (
                "apns.url",
                is_base(&apns.url),
                "an http:// or https:// base URL",
            ),
            (
                "apns.sandbox_url",
                is_base(&apns.sandbox_url),
                "an http:// or https:// base URL",
            ),
            ("apns.key_file", !needs_main_key || has_key, with_the_rest),
            (
                "apns.key_id",
                !needs_main_key || apns.key_id.is_some(),
                with_the_rest,
            ),
            (
                "apns.team_id",
                !uses_apns || apns.team_id.is_some(),
                with_the_rest,
            ),
            (
                "apns.topic",
                !uses_apns || apns.topic.is_some(),
                with_the_rest,
            ),
            (
                "apns.key",
                apns.key.is_none() || apns.key_file.is_none(),
                "left out when `key_file` is set",
            ),
            (
                "apns.topic",
                apns.topic.iter().all(is_id),
                "one bundle id, such as com.example.shop; others go in `extra_topics`",
            ),
            (
                "apns.extra_topics",
                apns.extra_topics.iter().all(is_bundle_id),
                "bundle ids, such as com.example.shop.watch",
            ),
            (
                "apns.topic",
                apns.topic.is_some() || apns.extra_topics.is_empty(),
                "set, since `extra_topics` is",
            ),
            (
                "apns.sandbox_key_id",
                has_sandbox_key == apns.sandbox_key_id.is_some(),
                "set together with `sandbox_key_file` or `sandbox_key`",
            ),
            (
                "apns.sandbox_key",
                apns.sandbox_key.is_none() || apns.sandbox_key_file.is_none(),
                "left out when `sandbox_key_file` is set",
            ),
            (
                "public.origins",
                self.public.origins.iter().all(is_origin),
                "origins such as https://shop.example",
            ),
            ("public.rate", self.public.browser_rate() > 0, "1 or more"),
            (
                "public.phone_rate",
                self.public.phone_rate() > 0,
                "1 or more",
            ),
            (
                "public.receipt_rate",
                self.public.receipt_rate > 0,
                "1 or more",
            ),
            (
                "public.secret",
                self.public
                    .secret
                    .iter()
                    .all(|secret| secret.len() >= LEAST_SECRET_BYTES),
                "16 bytes or longer",
            ),
        ];
        rules
            .into_iter()
            .find(|(_, holds, _)| !holds)
            .map(|(key, _, rule)| (key, rule))
    }
}

/// Apple refuses spaces and angle brackets, which other services let pass.
fn is_subject(subject: &str) -> bool {
    let addressed = subject
        .strip_prefix("mailto:")
        .is_some_and(|address| address.contains('@'));
    let linked = subject.starts_with("https://") && Url::parse(subject).is_ok();
    (addressed || linked) && !subject.contains([' ', '<', '>'])
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fcm {
    /// A service account's key file, the JSON itself, or `adc`.
    pub credentials: Option<String>,
    pub project_id: Option<String>,
    #[serde(deserialize_with = "optional")]
    pub url: Option<Url>,
    #[serde(deserialize_with = "parsed")]
    pub rate: f64,
    #[serde(deserialize_with = "duration")]
    pub ramp: Duration,
}

impl Default for Fcm {
    fn default() -> Self {
        Self {
            credentials: None,
            project_id: None,
            url: None,
            rate: 10_000.0,
            ramp: Duration::from_secs(60),
        }
    }
}

impl Fcm {
    pub fn uses_adc(&self) -> bool {
        self.credentials
            .as_ref()
            .is_some_and(|given| given.trim().eq_ignore_ascii_case("adc"))
    }

    /// Returns the credentials if they are the JSON itself.
    fn pasted_account(&self) -> Option<&str> {
        // Quotes are removed, because Docker's `--env-file` keeps them in the value.
        let given = self.credentials.as_ref()?.trim();
        let unquoted = given.trim_matches(['\'', '"', '\u{feff}']);
        unquoted.starts_with('{').then_some(unquoted)
    }

    fn account_file(&self) -> Option<PathBuf> {
        let is_file = !self.uses_adc() && self.pasted_account().is_none();
        let path = self.credentials.as_ref().filter(|_| is_file);
        path.map(PathBuf::from)
    }

    pub fn account_json(&self) -> anyhow::Result<Option<String>> {
        match self.account_file() {
            Some(path) => read_text_file(&path).map(Some),
            None => Ok(self.pasted_account().map(str::to_owned)),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebPush {
    pub private_key: Option<String>,
    /// Earlier private keys, under which browsers are still subscribed.
    #[serde(deserialize_with = "list")]
    pub old_keys: Vec<String>,
    pub allow_key_change: bool,
    pub subject: Option<String>,
    #[serde(deserialize_with = "list")]
    pub extra_hosts: Vec<HostPattern>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Apns {
    pub key_file: Option<PathBuf>,
    /// The key's PEM text, in place of its file.
    pub key: Option<String>,
    pub key_id: Option<String>,
    pub team_id: Option<String>,
    pub topic: Option<String>,
    #[serde(deserialize_with = "list")]
    pub extra_topics: Vec<String>,
    /// A key for Apple's sandbox environment, in case the other key is limited to production.
    pub sandbox_key_file: Option<PathBuf>,
    pub sandbox_key: Option<String>,
    pub sandbox_key_id: Option<String>,
    #[serde(deserialize_with = "optional")]
    pub url: Option<Url>,
    /// The URL of the sandbox environment. Without it, `url` serves both environments.
    #[serde(deserialize_with = "optional")]
    pub sandbox_url: Option<Url>,
}

impl Apns {
    /// Returns the setting, the id and the PEM text of the key that serves `environment`.
    pub fn key_for(
        &self,
        environment: Environment,
    ) -> Option<(&'static str, &String, anyhow::Result<String>)> {
        let ([file_setting, text_setting], id, file, text) =
            match (environment, &self.sandbox_key_id) {
                (Environment::Sandbox, Some(id)) => (
                    ["apns.sandbox_key_file", "apns.sandbox_key"],
                    id,
                    &self.sandbox_key_file,
                    &self.sandbox_key,
                ),
                _ => (
                    ["apns.key_file", "apns.key"],
                    self.key_id.as_ref()?,
                    &self.key_file,
                    &self.key,
                ),
            };
        Some(match file {
            Some(path) => (file_setting, id, read_text_file(path)),
            None => (text_setting, id, Ok(pasted_key(text.as_deref()?))),
        })
    }
}

/// The settings of the routes that browsers and phones call.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Public {
    #[serde(deserialize_with = "list")]
    pub origins: Vec<Url>,
    #[serde(deserialize_with = "list")]
    pub topics: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub attributes: Vec<String>,
    pub secret: Option<String>,
    pub phones: bool,
    /// Requests a minute, per client and node.
    #[serde(deserialize_with = "optional")]
    rate: Option<u32>,
    #[serde(deserialize_with = "optional")]
    phone_rate: Option<u32>,
    /// The same limit for receipts. It is high, since a carrier puts many phones behind one
    /// address.
    #[serde(deserialize_with = "parsed")]
    pub receipt_rate: u32,
    /// How many reverse proxies stand in front, each adding to `X-Forwarded-For`.
    #[serde(deserialize_with = "parsed")]
    pub proxies: usize,
}

impl Public {
    pub fn browser_rate(&self) -> u32 {
        self.rate.unwrap_or(60)
    }

    /// Its default is high, since a carrier puts many phones behind one address, and every start of
    /// an app is a request.
    pub fn phone_rate(&self) -> u32 {
        self.phone_rate.or(self.rate).unwrap_or(6000)
    }
}

impl Default for Public {
    fn default() -> Self {
        Self {
            origins: Vec::new(),
            topics: Vec::new(),
            attributes: Vec::new(),
            secret: None,
            phones: false,
            rate: None,
            phone_rate: None,
            receipt_rate: 600_000,
            proxies: 0,
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Send {
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    #[serde(deserialize_with = "parsed")]
    pub concurrency: usize,
    #[serde(deserialize_with = "parsed")]
    pub window: ByteSize,
}

impl Default for Send {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(10),
            concurrency: 1000,
            window: ByteSize::mib(16),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    #[serde(deserialize_with = "duration")]
    pub initial: Duration,
    #[serde(deserialize_with = "duration")]
    pub max: Duration,
    #[serde(deserialize_with = "parsed")]
    pub attempts: u32,
    #[serde(deserialize_with = "duration")]
    pub give_up_after: Duration,
    #[serde(deserialize_with = "parsed")]
    pub budget: f64,
}

impl Retry {
    pub fn backoff(&self) -> Backoff {
        Backoff {
            initial: self.initial,
            max: self.max,
        }
    }
}

impl Default for Retry {
    fn default() -> Self {
        let initial = Duration::from_secs(15);
        let max = Duration::from_mins(5);
        Self {
            initial,
            max,
            attempts: 20,
            give_up_after: Duration::from_hours(1),
            budget: 0.2,
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Breaker {
    #[serde(deserialize_with = "breaker_window")]
    pub window: BreakerWindow,
    #[serde(deserialize_with = "parsed")]
    pub min_calls: u32,
    #[serde(deserialize_with = "parsed")]
    pub failure_rate: f64,
    #[serde(deserialize_with = "duration")]
    pub slow_call: Duration,
    #[serde(deserialize_with = "parsed")]
    pub slow_rate: f64,
    #[serde(deserialize_with = "duration")]
    pub open_for: Duration,
    #[serde(deserialize_with = "parsed")]
    pub probes: u32,
}

impl Default for Breaker {
    fn default() -> Self {
        Self {
            window: BreakerWindow::Calls(100),
            min_calls: 100,
            failure_rate: 0.5,
            slow_call: Duration::from_secs(5),
            slow_rate: 1.0,
            open_for: Duration::from_secs(10),
            probes: 10,
        }
    }
}

impl Breaker {
    pub fn policy(&self) -> BreakerPolicy {
        let Self {
            window,
            min_calls,
            failure_rate,
            slow_call,
            slow_rate,
            open_for,
            probes,
        } = *self;
        BreakerPolicy {
            window,
            min_calls,
            failure_rate,
            slow_call,
            slow_rate,
            open_for,
            probes,
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Intake {
    #[serde(deserialize_with = "parsed")]
    pub window: ByteSize,
    #[serde(deserialize_with = "duration")]
    pub wait: Duration,
    #[serde(deserialize_with = "parsed")]
    pub rate: u32,
    #[serde(deserialize_with = "parsed")]
    pub backlog: u64,
    #[serde(deserialize_with = "parsed")]
    pub scheduled: u64,
    #[serde(deserialize_with = "parsed")]
    pub overflow: Overflow,
}

impl Default for Intake {
    fn default() -> Self {
        let window = ByteSize::mib(64);
        let wait = Duration::from_secs(5);
        Self {
            window,
            wait,
            rate: 0,
            backlog: 100_000,
            scheduled: 10_000_000,
            overflow: Overflow::Reject,
        }
    }
}
