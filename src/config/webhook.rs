//! One webhook's settings.

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::Deserialize;
use strum::VariantArray;
use url::Url;

use super::values::{Text, list, optional};
use crate::domain::EventType;

/// The Standard Webhooks specification asks for at least this many.
const LEAST_SECRET_BYTES: usize = 24;
const SECRET_RULE: &str =
    "`whsec_` and at least 24 bytes in base64, as `echo whsec_$(openssl rand -base64 32)` makes";

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Webhook {
    #[serde(deserialize_with = "optional")]
    pub url: Option<Url>,
    /// Every call is signed with each of these.
    #[serde(deserialize_with = "list")]
    pub secret: Vec<WebhookSecret>,
    #[serde(deserialize_with = "list")]
    events: Vec<EventType>,
}

impl Default for Webhook {
    fn default() -> Self {
        Self {
            url: None,
            secret: Vec::new(),
            events: EventType::VARIANTS.into(),
        }
    }
}

impl Webhook {
    /// Lists the chosen types of event, without repeats.
    pub fn events(&self) -> impl Iterator<Item = EventType> {
        EventType::VARIANTS
            .iter()
            .copied()
            .filter(|event| self.events.contains(event))
    }

    /// Returns the first key with an unusable value, and what it must be.
    pub(super) fn broken_rule(&self) -> Option<(&'static str, &'static str)> {
        let is_http = self
            .url
            .as_ref()
            .is_some_and(|url| ["http", "https"].contains(&url.scheme()));
        let rules = [
            ("url", is_http, "an http:// or https:// URL"),
            ("secret", !self.secret.is_empty(), SECRET_RULE),
            (
                "events",
                !self.events.is_empty(),
                "one or more types of event; leave it out for all",
            ),
        ];
        rules
            .into_iter()
            .find(|(_, holds, _)| !holds)
            .map(|(key, _, rule)| (key, rule))
    }
}

pub struct WebhookSecret(pub Vec<u8>);

impl FromStr for WebhookSecret {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = text
            .strip_prefix("whsec_")
            .and_then(|rest| STANDARD_NO_PAD.decode(rest.trim_end_matches('=')).ok());
        bytes
            .filter(|bytes| bytes.len() >= LEAST_SECRET_BYTES)
            .map(Self)
            .ok_or_else(|| format!("give {SECRET_RULE}"))
    }
}

impl Text for WebhookSecret {}

impl Text for EventType {
    const ADVICE: Option<&str> =
        Some("give subscription.deactivated, broadcast.ended or destination.changed");
}
