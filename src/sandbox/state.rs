//! All that the sandbox's services share.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::access_tokens::AccessTokens;
use super::browser::Browser;
use super::credentials::Credentials;
use super::faults::{Fate, Faults, Scripts};
use super::journal::Journal;
use super::service::Service;

pub struct Sandbox {
    pub control_url: String,
    pub(super) authorities: BTreeMap<Service, String>,
    pub(super) credentials: Credentials,
    pub(super) faults: BTreeMap<Service, tokio::sync::watch::Sender<Faults>>,
    pub(super) scripts: Scripts,
    pub(super) journal: Mutex<Journal>,
    pub(super) access_tokens: AccessTokens,
    /// Checking a signature costs more than the rest of a call, so each header is checked once.
    pub(super) verified: Mutex<BTreeMap<String, Value>>,
    pub(super) fates: tokio::sync::broadcast::Sender<(Service, Fate)>,
    pub(super) browser: Browser,
}

impl Sandbox {
    pub(super) fn url(&self, service: Service) -> String {
        format!("https://{}", self.authorities[&service])
    }

    /// Makes a registration for the recipient `name`, whose beginning says how it behaves.
    pub fn recipient(&self, service: Service, name: &str) -> Value {
        match service {
            Service::Oauth | Service::Fcm => json!({"channel": "fcm", "token": name}),
            Service::Apns => json!({"channel": "apns", "token": hex::encode(name)}),
            push => {
                let endpoint = format!("{}/push/{name}", self.url(push));
                json!({"endpoint": endpoint, "keys": self.browser.keys()})
            }
        }
    }

    /// Returns the claims of a signed token. `verify` is called only if it has not passed before.
    pub(super) fn verified_once(
        &self,
        token: &str,
        verify: impl FnOnce() -> Option<Value>,
    ) -> Option<Value> {
        let mut verified = self.verified.lock();
        if !verified.contains_key(token) {
            if verified.len() >= 1000 {
                verified.clear();
            }
            verified.insert(token.to_owned(), verify()?);
        }
        verified.get(token).cloned()
    }
}
