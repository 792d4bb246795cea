//! Destinations, and the guard on which hosts a browser's endpoint may name.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use http::Uri;
use http::uri::Authority;
use serde::{Deserialize, Serialize};

use crate::domain::{Address, Channel, Environment, Identities, Invalid, excerpt};

/// A service that fails or throttles as a whole. Its name is its channel's, followed by `:` and the
/// service if the channel has several, as in `webpush:apple`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Destination(Arc<str>);

impl Destination {
    pub fn named(name: &str) -> Self {
        Self(name.into())
    }

    pub fn fcm() -> Self {
        Self::named("fcm")
    }

    pub fn apns(environment: Environment) -> Self {
        Self::named(&format!("apns:{}", environment.name()))
    }

    fn webpush(service: &str) -> Self {
        Self::named(&format!("webpush:{service}"))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    pub fn channel(&self) -> Channel {
        let channel = self.0.split(':').next().unwrap_or_default();
        channel.parse().unwrap_or(Channel::WebPush)
    }

    pub fn is_safari(&self) -> bool {
        self.name() == "webpush:apple"
    }
}

/// One app's destination.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaneId {
    pub app: Arc<str>,
    pub destination: Destination,
}

impl LaneId {
    /// The inverse of `Display`. An app's name holds no slash.
    pub fn parse(text: &str) -> Self {
        let (app, destination) = text.split_once('/').unwrap_or((text, ""));
        Self {
            app: app.into(),
            destination: Destination::named(destination),
        }
    }
}

impl fmt::Display for LaneId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.app, self.destination.name())
    }
}

/// `host`, `host:port` or `*.suffix`. Without a port it means 443.
#[derive(Clone, Debug)]
pub struct HostPattern {
    text: String,
    /// With a wildcard, the suffix and its leading dot.
    host: String,
    port: u16,
}

impl FromStr for HostPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_ascii_lowercase();
        let (dot, rest) = match text.strip_prefix("*.") {
            Some(suffix) => (".", suffix),
            None => ("", text.as_str()),
        };
        // A webhook's secret is refused here. It would parse as a host, and hosts are shown in the
        // metrics.
        let authority = rest
            .parse::<Authority>()
            .ok()
            .filter(|_| !rest.contains('*') && !rest.starts_with("whsec_"));
        let (host, port) = authority
            .as_ref()
            .and_then(host_and_port)
            .ok_or("give each as `host`, `host:port` or `*.suffix`")?;
        Ok(Self {
            host: format!("{dot}{host}"),
            port,
            text,
        })
    }
}

impl HostPattern {
    fn matches(&self, host: &str, port: u16) -> bool {
        let by_suffix = self.host.starts_with('.') && host.ends_with(&self.host);
        port == self.port && (by_suffix || host == self.host)
    }
}

/// Returns `None` if the authority holds anything else, such as a user name or a port out of range.
fn host_and_port(authority: &Authority) -> Option<(String, u16)> {
    let host = authority.host();
    let port = match authority.as_str().strip_prefix(host)? {
        "" => 443,
        rest => rest.strip_prefix(':')?.parse().ok()?,
    };
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.[]:".contains(&byte);
    let is_valid = !host.is_empty() && !host.starts_with('.') && host.bytes().all(plain);
    is_valid.then(|| (host.to_ascii_lowercase(), port))
}

const KNOWN_SERVICES: [(&str, &str); 6] = [
    ("fcm.googleapis.com", "chrome"),
    ("jmt17.google.com", "chrome"),
    ("android.googleapis.com", "chrome"),
    ("updates.push.services.mozilla.com", "mozilla"),
    ("*.push.apple.com", "apple"),
    ("*.notify.windows.com", "edge"),
];

/// The push services that an app may call. Browsers choose their endpoints, so this list is all
/// that keeps one from pointing Fanfare at an internal host.
#[derive(Clone, Debug)]
pub struct PushHosts {
    /// The identities are kept with the hosts, since an address is checked against both.
    pub identities: Identities,
    patterns: Vec<(HostPattern, Destination)>,
    /// The Web Push destinations, sorted and without repeats.
    services: Vec<Destination>,
    fcm: Destination,
    apns_production: Destination,
    apns_sandbox: Destination,
    unlisted: Destination,
}

impl PushHosts {
    pub fn new(extra: &[HostPattern]) -> Self {
        let known = KNOWN_SERVICES.iter().map(|(pattern, service)| {
            (
                pattern.parse().expect("the known hosts are well-formed"),
                Destination::webpush(service),
            )
        });
        let extra = extra
            .iter()
            .map(|pattern| (pattern.clone(), Destination::webpush(&pattern.text)));
        let patterns: Vec<(HostPattern, _)> = known.chain(extra).collect();
        let services: BTreeSet<_> = patterns
            .iter()
            .map(|(_, destination)| destination.clone())
            .collect();
        Self {
            identities: Identities::default(),
            patterns,
            services: services.into_iter().collect(),
            fcm: Destination::fcm(),
            apns_production: Destination::apns(Environment::Production),
            apns_sandbox: Destination::apns(Environment::Sandbox),
            unlisted: Destination::webpush("(unlisted)"),
        }
    }

    pub fn with_identities(self, identities: Identities) -> Self {
        Self { identities, ..self }
    }

    pub fn services(&self) -> &[Destination] {
        &self.services
    }

    /// Yields every destination, whether or not the app has credentials for it.
    pub fn all_destinations(&self) -> impl Iterator<Item = &Destination> {
        [&self.fcm, &self.apns_production, &self.apns_sandbox]
            .into_iter()
            .chain(&self.services)
    }

    /// Returns the destination of an endpoint that may be called. It uses the sender's parser, so
    /// that the two cannot disagree about the host.
    pub fn check(&self, endpoint: &str) -> Result<&Destination, Invalid> {
        let refuse = |code, detail: String| Invalid::new(code, "endpoint", detail);
        let uri = endpoint
            .parse::<Uri>()
            .ok()
            .filter(|uri| uri.scheme_str() == Some("https"));
        let authority = uri.as_ref().and_then(Uri::authority);
        let Some((host, port)) = authority.and_then(host_and_port) else {
            let detail = "the endpoint must be an https:// URL, exactly as the browser gave it";
            return Err(refuse("invalid_endpoint", detail.into()));
        };
        for (pattern, destination) in &self.patterns {
            if pattern.matches(&host, port) {
                return Ok(destination);
            }
        }
        if host == "permanently-removed.invalid" {
            let detail = "the browser marks this subscription as permanently removed; it must \
                          subscribe again";
            return Err(refuse("endpoint_removed", detail.into()));
        }
        let detail = format!(
            "{}:{port} is not a known push service; if you trust it, add it to \
             `webpush.extra_hosts`",
            excerpt(&host)
        );
        Err(refuse("host_not_allowed", detail))
    }

    /// A host that was allowed at registration and no longer is gets a destination that nothing
    /// serves.
    pub fn destination(&self, address: &Address) -> &Destination {
        match address {
            Address::Token(_) | Address::Fid(_) => &self.fcm,
            Address::Apns {
                environment: Environment::Production,
                ..
            } => &self.apns_production,
            Address::Apns {
                environment: Environment::Sandbox,
                ..
            } => &self.apns_sandbox,
            Address::Browser { endpoint, .. } => self.check(endpoint).unwrap_or(&self.unlisted),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(endpoint: &str) -> Result<String, &'static str> {
        let extra = ["push.example.org:8443", "*.Relay.Example"].map(|text| text.parse().unwrap());
        PushHosts::new(&extra)
            .check(endpoint)
            .map(|found| found.name().to_owned())
            .map_err(|invalid| invalid.code)
    }

    #[test]
    fn endpoints_find_their_service() {
        for (endpoint, name) in [
            ("https://fcm.googleapis.com/fcm/send/a", "webpush:chrome"),
            ("https://FCM.googleapis.com:443/wp/a", "webpush:chrome"),
            (
                "https://updates.push.services.mozilla.com/wpush/v2/a",
                "webpush:mozilla",
            ),
            ("https://web.push.apple.com/a", "webpush:apple"),
            (
                "https://wns2-par02p.notify.windows.com/w/?token=a%2b",
                "webpush:edge",
            ),
            (
                "https://push.example.org:8443/a",
                "webpush:push.example.org:8443",
            ),
            ("https://eu.relay.example/a", "webpush:*.relay.example"),
        ] {
            assert_eq!(service(endpoint).as_deref(), Ok(name));
        }
    }

    #[test]
    fn lookalikes_are_refused() {
        for (endpoint, code) in [
            ("http://fcm.googleapis.com/a", "invalid_endpoint"),
            (
                "https://fcm.googleapis.com@other.example/a",
                "invalid_endpoint",
            ),
            ("https://user@fcm.googleapis.com/a", "invalid_endpoint"),
            ("https://fcm.googleapis.com:99999/a", "invalid_endpoint"),
            (
                "https://other.example\\.push.apple.com/a",
                "invalid_endpoint",
            ),
            ("https://.push.apple.com/a", "invalid_endpoint"),
            ("https://fcm.googleapis.com/a b", "invalid_endpoint"),
            ("https://fcm.googleapis.com:8443/a", "host_not_allowed"),
            (
                "https://fcm.googleapis.com.other.example/a",
                "host_not_allowed",
            ),
            ("https://notpush.apple.com/a", "host_not_allowed"),
            ("https://other.example/.push.apple.com", "host_not_allowed"),
            ("https://other.example#.push.apple.com", "host_not_allowed"),
            ("https://push.example.org/a", "host_not_allowed"),
            ("https://relay.example/a", "host_not_allowed"),
            ("https://127.0.0.1/a", "host_not_allowed"),
            (
                "https://permanently-removed.invalid/fcm/send/a",
                "endpoint_removed",
            ),
        ] {
            assert_eq!(service(endpoint), Err(code), "{endpoint}");
        }
    }

    #[test]
    fn malformed_patterns_are_refused() {
        for text in [
            "",
            "*",
            "*.",
            "a.*.b",
            "https://a.example",
            "a.example/path",
            "a.example:port",
            "u@a.example",
        ] {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
    }
}
