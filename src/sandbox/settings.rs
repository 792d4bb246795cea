//! The settings that point a service at the sandbox.

use std::collections::BTreeMap;

use super::service::Service;
use super::state::Sandbox;
use super::{apns, credentials};

impl Sandbox {
    /// The environment that points `fanfare serve` here.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let file = |name| self.credentials.directory.join(name).display().to_string();
        let push_hosts = [Service::Push, Service::OtherPush, Service::Http1Push]
            .map(|push| &*self.authorities[&push]);
        let settings = [
            ("CA_FILE", file(credentials::CERTIFICATE_FILE)),
            ("FCM__CREDENTIALS", file(credentials::ACCOUNT_FILE)),
            ("FCM__URL", self.url(Service::Fcm)),
            ("WEBPUSH__EXTRA_HOSTS", push_hosts.join(",")),
            ("WEBPUSH__SUBJECT", "mailto:sandbox@example.com".into()),
            ("APNS__KEY_FILE", file(credentials::APNS_KEY_FILE)),
            ("APNS__KEY_ID", apns::KEY_ID.into()),
            ("APNS__TEAM_ID", apns::TEAM_ID.into()),
            ("APNS__TOPIC", apns::TOPIC.into()),
            ("APNS__URL", self.url(Service::Apns)),
            (
                "APNS__SANDBOX_URL",
                self.url(Service::Apns) + apns::DEVELOPMENT_PREFIX,
            ),
        ];
        settings
            .into_iter()
            .map(|(name, value)| (format!("FANFARE_{name}"), value))
            .collect()
    }
}
