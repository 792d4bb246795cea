//! The addresses at which devices are reached, and their hashes and keys.

use std::fmt;

use aws_lc_rs::{agreement, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};
use utoipa::ToSchema;

use super::push_kind::{ActivityToken, PushKind};
use crate::domain::{Channel, Invalid};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    IntoStaticStr,
    VariantArray,
    ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Environment {
    #[default]
    Production,
    Sandbox,
}

impl Environment {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Where one device is reached. Its serialised form is stored.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Address {
    Token(String),
    Fid(String),
    Browser {
        endpoint: String,
        keys: BrowserKeys,
    },
    Apns {
        token: String,
        environment: Environment,
        /// If this is absent, the setting `apns.topic` applies.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        bundle_id: Option<Box<str>>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        voip: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        live_activity: Option<Box<ActivityToken>>,
    },
}

impl Address {
    pub fn channel(&self) -> Channel {
        match self {
            Self::Token(_) | Self::Fid(_) => Channel::Fcm,
            Self::Browser { .. } => Channel::WebPush,
            Self::Apns { .. } => Channel::Apns,
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Token(text)
            | Self::Fid(text)
            | Self::Browser { endpoint: text, .. }
            | Self::Apns { token: text, .. } => text,
        }
    }

    pub fn is_voip(&self) -> bool {
        matches!(self, Self::Apns { voip: true, .. })
    }

    pub fn live_activity(&self) -> Option<&ActivityToken> {
        match self {
            Self::Apns { live_activity, .. } => live_activity.as_deref(),
            _ => None,
        }
    }

    pub fn takes(&self, kind: &PushKind) -> bool {
        match kind {
            PushKind::Ordinary => !self.is_voip() && self.live_activity().is_none(),
            PushKind::Voip => self.is_voip(),
            PushKind::LiveActivity(wanted) => self.live_activity() == Some(wanted),
        }
    }

    pub fn environment(&self) -> Option<Environment> {
        match self {
            Self::Apns { environment, .. } => Some(*environment),
            _ => None,
        }
    }

    pub fn bundle_id(&self) -> Option<&str> {
        if let Self::Apns { bundle_id, .. } = self {
            bundle_id.as_deref()
        } else {
            None
        }
    }

    pub fn mark(&self) -> AddressMark {
        let AddressHash(hash) = self.hash("");
        AddressMark(std::array::from_fn(|index| hash[index]))
    }

    pub fn hash(&self, app: &str) -> AddressHash {
        AddressHash::new(app, self.channel(), self.text())
    }

    /// Returns `text` without this address, or an endpoint's last part. A very short address is
    /// left in, since it would match plain words.
    pub fn redact(&self, text: &str) -> String {
        let whole = self.text();
        let last_part = whole.rsplit(['/', '=']).next().unwrap_or(whole);
        let mut redacted = text.to_owned();
        for secret in [whole, last_part] {
            if secret.len() >= 8 {
                redacted = redacted.replace(secret, "[address]");
            }
        }
        redacted
    }
}

// This is written by hand so that a stray `{:?}` cannot put an address in a log.
impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Address({})", self.channel().name())
    }
}

/// What a subscription is unique on: the first half of a SHA-256 over app, channel and address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AddressHash(pub [u8; 16]);

impl AddressHash {
    pub fn new(app: &str, channel: Channel, text: &str) -> Self {
        let joined = [app, channel.name(), text].join("\0");
        let digest = digest::digest(&digest::SHA256, joined.as_bytes());
        Self(std::array::from_fn(|index| digest.as_ref()[index]))
    }
}

/// Enough of an address's hash to know it again among a broadcast's recipients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AddressMark([u8; 8]);

/// A browser's checked keys, as unpadded base64url.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct BrowserKeys {
    pub p256dh: String,
    pub auth: String,
}

impl BrowserKeys {
    pub fn new(p256dh: &str, auth: &str) -> Result<Self, Invalid> {
        let refuse = |name: &str, what: &str| {
            let detail = format!(
                "`{name}` must be {what} in base64; pass on what the browser's subscription gives"
            );
            Invalid::new("invalid_key", format!("keys.{name}"), detail)
        };
        let on_curve = |point: &Vec<u8>| {
            let unparsed = agreement::UnparsedPublicKey::new(&agreement::ECDH_P256, point);
            let parsed = agreement::ParsedPublicKey::try_from(unparsed);
            point.len() == 65 && point[0] == 4 && parsed.is_ok()
        };
        let point = decode_base64(p256dh)
            .filter(on_curve)
            .ok_or_else(|| refuse("p256dh", "a 65-byte point on the P-256 curve"))?;
        let secret = decode_base64(auth)
            .filter(|bytes| bytes.len() == 16)
            .ok_or_else(|| refuse("auth", "16 bytes"))?;
        Ok(Self {
            p256dh: URL_SAFE_NO_PAD.encode(point),
            auth: URL_SAFE_NO_PAD.encode(secret),
        })
    }
}

/// Decodes base64 in either alphabet, padded or not, since libraries print keys in all these ways.
pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let unpadded = text.trim().trim_end_matches('=');
    let url_safe = unpadded.replace('+', "-").replace('/', "_");
    URL_SAFE_NO_PAD.decode(url_safe).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const POINT: &str =
        "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4";
    const AUTH: &str = "BTBZMqHH6r4Tts7J_aSIgg";

    #[test]
    fn both_alphabets_give_the_same_keys() {
        let standard = |text: &str| text.replace('-', "+").replace('_', "/");
        let keys = BrowserKeys::new(
            &format!("{}=", standard(POINT)),
            &format!("{}==", standard(AUTH)),
        )
        .unwrap();
        assert_eq!((keys.p256dh.as_str(), keys.auth.as_str()), (POINT, AUTH));
    }

    #[test]
    fn a_point_off_the_curve_and_a_short_secret_are_named() {
        let field = |p256dh: &str, auth| {
            BrowserKeys::new(p256dh, auth)
                .err()
                .and_then(|invalid| invalid.field)
        };
        assert_eq!(
            field(&POINT.replace("iw4", "iw8"), AUTH).as_deref(),
            Some("keys.p256dh")
        );
        assert_eq!(field("", AUTH).as_deref(), Some("keys.p256dh"));
        assert_eq!(field(POINT, "c2hvcnQ").as_deref(), Some("keys.auth"));
    }

    #[test]
    fn an_address_is_one_subscription_per_app_however_it_is_named() {
        let token = Address::Token("a".into());
        let fid = Address::Fid("a".into());
        assert_eq!(token.hash("shop"), fid.hash("shop"));
        assert_ne!(token.hash("shop"), token.hash("blog"));
    }
}
