//! Whom an app can send as. A device is reached only under the bundle id or the VAPID key that it
//! subscribed with.

use crate::domain::{Invalid, excerpt};

/// Enough of a public key to tell it from another.
pub const FINGERPRINT_CHARS: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Identities {
    pub bundle_ids: Vec<String>,
    /// The public VAPID keys, with the current one first.
    pub vapid_keys: Vec<String>,
}

impl Identities {
    /// Whether each of these fingerprints is that of a listed key.
    pub fn lists_all(&self, fingerprints: &[String]) -> bool {
        fingerprints.iter().all(|fingerprint| {
            self.vapid_keys
                .iter()
                .any(|key| key.starts_with(fingerprint))
        })
    }

    pub fn check_bundle_id(&self, given: &str) -> Result<Box<str>, Invalid> {
        if self.bundle_ids.iter().any(|known| known == given) {
            return Ok(given.into());
        }
        let detail = format!(
            "`{}` is neither the setting `apns.topic` nor among `apns.extra_topics`; add it there",
            excerpt(given)
        );
        Err(Invalid::new("unknown_bundle_id", "bundle_id", detail))
    }

    /// `given` is a public key in either base64 alphabet, or its fingerprint. Returns the
    /// fingerprint.
    pub fn check_vapid_key(&self, given: &str) -> Result<String, Invalid> {
        // In a query, a `+` that was not encoded arrives as a space.
        let given = given
            .trim()
            .trim_end_matches('=')
            .replace(['+', ' '], "-")
            .replace('/', "_");
        let is_known = self
            .vapid_keys
            .iter()
            .any(|known| known.starts_with(&given));
        if given.len() >= FINGERPRINT_CHARS && is_known {
            return Ok(given[..FINGERPRINT_CHARS].into());
        }
        // It is not quoted, since it may be the private key.
        let detail = "`vapid_key` must be the public key of `webpush.private_key` or of one of \
                      `webpush.old_keys`; `fanfare doctor` shows the old ones, and the current one \
                      may be left out";
        Err(Invalid::new("unknown_vapid_key", "vapid_key", detail))
    }
}
