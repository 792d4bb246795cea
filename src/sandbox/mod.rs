//! A strict local stand-in for FCM, the push services and APNs. It checks signatures, decrypts, and refuses what they
//! would refuse, all without Fanfare's own provider code, so that a mistake there is not repeated here.

mod apns;
mod control;
mod credentials;
mod exchange;
mod faults;
mod fcm;
mod journal;
mod oauth;
mod transport;
mod webpush;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::VariantArray;
use tokio::net::TcpListener;

use credentials::Credentials;
use faults::{Fate, Faults, Scripts};
use journal::Journal;

/// Each has a port of its own, in this order after the control port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    Oauth,
    Fcm,
    Apns,
    Push,
    /// A second push service, which is another destination.
    OtherPush,
    /// A push service without HTTP/2.
    Http1Push,
}

pub struct Options<'a> {
    /// Where the certificate and the keys are kept. Those found there are used again.
    pub directory: &'a Path,
    pub bind: IpAddr,
    /// The name by which others reach it.
    pub host: &'a str,
    /// The control port; 0 takes free ones.
    pub port: u16,
}

pub struct Sandbox {
    pub control_url: String,
    authorities: BTreeMap<Service, String>,
    credentials: Credentials,
    faults: BTreeMap<Service, tokio::sync::watch::Sender<Faults>>,
    scripts: Scripts,
    journal: Mutex<Journal>,
    access_tokens: oauth::AccessTokens,
    /// Checking a signature costs more than the rest of a call, so each header is checked once.
    verified: Mutex<BTreeMap<String, Value>>,
    fates: tokio::sync::broadcast::Sender<(Service, Fate)>,
    browser: webpush::Browser,
}

impl Sandbox {
    pub async fn start(options: &Options<'_>) -> anyhow::Result<Arc<Self>> {
        let listen = async |offset: u16| {
            let port = if options.port == 0 { 0 } else { options.port.saturating_add(offset) };
            let listener = TcpListener::bind((options.bind, port)).await;
            let listener =
                listener.with_context(|| format!("cannot listen on port {port}; choose another `--port`"))?;
            anyhow::Ok((format!("{}:{}", options.host, listener.local_addr()?.port()), listener))
        };
        let (control_authority, control) = listen(0).await?;
        let (mut authorities, mut listeners) = (BTreeMap::new(), Vec::new());
        for (offset, &service) in (1..).zip(Service::VARIANTS) {
            let (authority, listener) = listen(offset).await?;
            authorities.insert(service, authority);
            listeners.push((service, listener));
        }
        let token_uri = format!("https://{}/token", authorities[&Service::Oauth]);
        let credentials = Credentials::keep_in(options.directory, options.host, &token_uri)
            .with_context(|| format!("cannot keep the sandbox's keys in {}", options.directory.display()))?;
        let sandbox = Arc::new(Self {
            control_url: format!("http://{control_authority}"),
            authorities,
            credentials,
            faults: Service::VARIANTS.iter().map(|service| (*service, Default::default())).collect(),
            scripts: Scripts::default(),
            journal: Mutex::default(),
            access_tokens: oauth::AccessTokens::default(),
            verified: Mutex::default(),
            fates: tokio::sync::broadcast::Sender::new(16),
            browser: webpush::Browser::new()?,
        });
        for (service, listener) in listeners {
            tokio::spawn(transport::serve(sandbox.clone(), service, listener, sandbox.credentials.acceptor(service)?));
        }
        tokio::spawn(axum::serve(control, control::router(sandbox.clone())).into_future());
        Ok(sandbox)
    }

    fn url(&self, service: Service) -> String {
        format!("https://{}", self.authorities[&service])
    }

    /// The environment that points `fanfare serve` here.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let file = |name| self.credentials.directory.join(name).display().to_string();
        let push_hosts = [Service::Push, Service::OtherPush, Service::Http1Push].map(|push| &*self.authorities[&push]);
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
            ("APNS__SANDBOX_URL", self.url(Service::Apns) + apns::DEVELOPMENT_PREFIX),
        ];
        settings.into_iter().map(|(name, value)| (format!("FANFARE_{name}"), value)).collect()
    }

    /// A registration for the recipient `name`, whose beginning says how it behaves.
    pub fn recipient(&self, service: Service, name: &str) -> Value {
        match service {
            Service::Oauth | Service::Fcm => json!({"channel": "fcm", "token": name}),
            Service::Apns => json!({"channel": "apns", "token": hex::encode(name)}),
            push => json!({"endpoint": format!("{}/push/{name}", self.url(push)), "keys": self.browser.keys()}),
        }
    }

    /// The claims of a signed token, from `verify` or from the last time that it passed.
    fn verified_once(&self, token: &str, verify: impl FnOnce() -> Option<Value>) -> Option<Value> {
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
