//! A strict local stand-in for FCM, the push services and APNs. It checks signatures, decrypts, and
//! refuses what they would refuse, all without Fanfare's own provider code, so that a mistake there
//! is not repeated here.

mod access_tokens;
mod apns;
mod browser;
mod control;
mod credentials;
mod exchange;
mod faults;
mod fcm;
mod google_cloud;
mod journal;
mod oauth;
mod request;
mod service;
mod settings;
mod state;
mod transport;
mod webhook;
mod webpush;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use strum::VariantArray;
use tokio::net::TcpListener;

use credentials::Credentials;
use faults::Scripts;
pub use service::Service;
pub use state::Sandbox;

pub struct Options<'a> {
    /// Where the certificate and the keys are kept. Those found there are used again.
    pub directory: &'a Path,
    pub bind: IpAddr,
    /// The name by which others reach it.
    pub host: &'a str,
    /// The control port. With 0, every service takes a free port.
    pub port: u16,
}

impl Sandbox {
    pub async fn start(options: &Options<'_>) -> anyhow::Result<Arc<Self>> {
        let listen = async |offset: u16| {
            let port = if options.port == 0 {
                0
            } else {
                options.port.saturating_add(offset)
            };
            let listener = TcpListener::bind((options.bind, port)).await;
            let listener = listener.with_context(|| {
                format!("cannot listen on port {port}; choose another `--port`")
            })?;
            let authority = format!("{}:{}", options.host, listener.local_addr()?.port());
            anyhow::Ok((authority, listener))
        };
        let (control_authority, control) = listen(0).await?;
        let mut authorities = BTreeMap::new();
        let mut listeners = Vec::new();
        for (offset, &service) in (1..).zip(Service::VARIANTS) {
            let (authority, listener) = listen(offset).await?;
            authorities.insert(service, authority);
            listeners.push((service, listener));
        }
        let token_uri = format!("https://{}/token", authorities[&Service::Oauth]);
        let credentials = Credentials::keep_in(options.directory, options.host, &token_uri)
            .with_context(|| {
                format!(
                    "cannot keep the sandbox's keys in {}",
                    options.directory.display()
                )
            })?;
        let sandbox = Arc::new(Self {
            control_url: format!("http://{control_authority}"),
            authorities,
            credentials,
            faults: Service::VARIANTS
                .iter()
                .map(|service| (*service, Default::default()))
                .collect(),
            scripts: Scripts::default(),
            journal: Mutex::default(),
            access_tokens: access_tokens::AccessTokens::default(),
            verified: Mutex::default(),
            fates: tokio::sync::broadcast::Sender::new(16),
            browser: browser::Browser::new()?,
        });
        google_cloud::write_files(&sandbox)?;
        for (service, listener) in listeners {
            let acceptor = sandbox.credentials.acceptor(service)?;
            tokio::spawn(transport::serve(
                sandbox.clone(),
                service,
                listener,
                acceptor,
            ));
        }
        tokio::spawn(axum::serve(control, control::router(sandbox.clone())).into_future());
        Ok(sandbox)
    }
}
