//! How outgoing connections are made: trusted roots, proxies, TCP and TLS.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tower_service::Service;

use crate::config::read_text_file;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

#[derive(Clone)]
pub struct Network {
    tls: Arc<ClientConfig>,
    proxies: Option<Arc<Matcher>>,
}

impl Network {
    /// Trusts the system's roots and those in `ca_file`, and takes proxies from the environment.
    pub fn new(ca_file: Option<&Path>) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if let Some(path) = ca_file {
            let pem = read_text_file(path)?;
            let certificates = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten();
            let (added, _) = roots.add_parsable_certificates(certificates);
            anyhow::ensure!(added > 0, "{} holds no PEM certificate", path.display());
        }
        let crypto = rustls::crypto::aws_lc_rs::default_provider();
        let mut tls = ClientConfig::builder_with_provider(crypto.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self {
            tls: tls.into(),
            proxies: Some(Matcher::from_env().into()),
        })
    }

    pub fn without_proxies(self) -> Self {
        Self {
            proxies: None,
            ..self
        }
    }

    /// Builds a client for the occasional request that is not a message.
    pub fn client(&self, timeout: Duration) -> reqwest::Result<reqwest::Client> {
        let mut builder = reqwest::Client::builder();
        if self.proxies.is_none() {
            builder = builder.no_proxy();
        }
        builder
            .tls_backend_preconfigured(ClientConfig::clone(&self.tls))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .pool_max_idle_per_host(0)
            .timeout(timeout)
            .build()
    }

    /// Returns the socket, and whether the server chose HTTP/2. The host's name is resolved afresh
    /// each time.
    pub(super) async fn connect(&self, uri: &Uri) -> anyhow::Result<(Box<dyn Io>, bool)> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        if uri.scheme_str() == Some("http") {
            let socket = tcp.call(uri.clone()).await?;
            return Ok((Box::new(socket.into_inner()), false));
        }
        let proxy = self
            .proxies
            .as_ref()
            .and_then(|proxies| proxies.intercept(uri));
        let socket = match proxy {
            None => tcp.call(uri.clone()).await?,
            Some(proxy) => {
                anyhow::ensure!(
                    proxy.uri().scheme_str() == Some("http"),
                    "HTTPS_PROXY must be an http:// URL"
                );
                let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                tunnel
                    .call(uri.clone())
                    .await
                    .context("through the proxy")?
            }
        };
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned())?;
        let stream = TlsConnector::from(self.tls.clone())
            .connect(name, socket.into_inner())
            .await?;
        let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(stream), http2))
    }
}
