//! Enough of an address to find its subscription, however the caller spelled it.

use super::address::AddressHash;
use crate::domain::{Channel, Invalid};

const MAX_ADDRESS_BYTES: usize = 4096;

#[derive(Clone)]
pub struct Locator {
    pub channel: Channel,
    /// The one spelling under which the address is stored.
    pub(super) text: String,
}

impl Locator {
    pub fn new(channel: Channel, field: &str, given: &str) -> Result<Self, Invalid> {
        let refuse = |detail: String| Err(Invalid::new("invalid_address", field, detail));
        if !(1..=MAX_ADDRESS_BYTES).contains(&given.len()) {
            return refuse(format!(
                "`{field}` is {} bytes long; it must be 1 to {MAX_ADDRESS_BYTES}",
                given.len()
            ));
        }
        let text = match channel {
            Channel::Apns if !given.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                return refuse(
                    "an APNs token must be hexadecimal digits, without spaces or brackets".into(),
                );
            }
            Channel::Apns => given.to_ascii_lowercase(),
            Channel::Fcm => given.to_owned(),
            Channel::WebPush => plain_endpoint(given),
        };
        Ok(Self { channel, text })
    }

    pub fn hash(&self, app: &str) -> AddressHash {
        AddressHash::new(app, self.channel, &self.text)
    }
}

/// Drops only what never reaches the push service. A URL library would also rewrite the path, which
/// must stay as it is.
pub fn plain_endpoint(given: &str) -> String {
    let sent = given.split('#').next().unwrap_or_default();
    let Some((scheme, rest)) = sent.split_once("://") else {
        return sent.to_owned();
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let origin = format!(
        "{scheme}://{}",
        authority.strip_suffix(":443").unwrap_or(authority)
    );
    origin.to_ascii_lowercase() + path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_has_one_spelling_and_keeps_its_path() {
        let plain = "https://push.example/Wp/../a%2b?Token=b";
        for given in [
            plain,
            &format!("{plain}#part"),
            "HTTPS://Push.Example:443/Wp/../a%2b?Token=b",
        ] {
            assert_eq!(plain_endpoint(given), plain);
        }
        assert_eq!(
            plain_endpoint("https://push.example:8443/a"),
            "https://push.example:8443/a"
        );
    }
}
