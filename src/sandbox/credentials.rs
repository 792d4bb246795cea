//! The sandbox's certificate, and the credentials that it hands out and then checks signatures
//! against.

use std::fs;
use std::path::{Path, PathBuf};

use aws_lc_rs::signature::{UnparsedPublicKey, VerificationAlgorithm};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_RSA_SHA256};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use super::service::Service;

pub const PROJECT: &str = "fanfare-sandbox";
pub const ACCOUNT: &str = "fanfare@sandbox.example.com";
pub const CERTIFICATE_FILE: &str = "ca.pem";
pub const ACCOUNT_FILE: &str = "service-account.json";
pub const APNS_KEY_FILE: &str = "apns.p8";

pub struct Credentials {
    pub directory: PathBuf,
    certificate: CertificateDer<'static>,
    tls_key: KeyPair,
    pub account_key: KeyPair,
    pub apns_key: KeyPair,
}

impl Credentials {
    pub fn keep_in(directory: &Path, host: &str, token_uri: &str) -> anyhow::Result<Self> {
        fs::create_dir_all(directory)?;
        let directory = directory.canonicalize()?;
        let key = |name: &str, algorithm| {
            let path = directory.join(name);
            if !path.exists() {
                fs::write(&path, KeyPair::generate_for(algorithm)?.serialize_pem())?;
            }
            anyhow::Ok(KeyPair::from_pem(&fs::read_to_string(path)?)?)
        };
        let tls_key = key("tls.key", &PKCS_ECDSA_P256_SHA256)?;
        let apns_key = key(APNS_KEY_FILE, &PKCS_ECDSA_P256_SHA256)?;
        let account_key = key("service-account.key", &PKCS_RSA_SHA256)?;
        let certificate =
            CertificateParams::new([host, "localhost", "127.0.0.1"].map(String::from))?;
        let certificate = certificate.self_signed(&tls_key)?;
        fs::write(directory.join(CERTIFICATE_FILE), certificate.pem())?;
        let account = json!({
            "type": "service_account",
            "project_id": PROJECT,
            "private_key_id": "sandbox",
            "private_key": account_key.serialize_pem(),
            "client_email": ACCOUNT,
            "token_uri": token_uri,
        });
        fs::write(directory.join(ACCOUNT_FILE), format!("{account:#}\n"))?;
        Ok(Self {
            directory,
            certificate: certificate.into(),
            tls_key,
            account_key,
            apns_key,
        })
    }

    pub fn acceptor(&self, service: Service) -> anyhow::Result<TlsAcceptor> {
        let key = PrivateKeyDer::Pkcs8(self.tls_key.serialize_der().into());
        let crypto = rustls::crypto::aws_lc_rs::default_provider();
        let mut tls = rustls::ServerConfig::builder_with_provider(crypto.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![self.certificate.clone()], key)?;
        tls.alpn_protocols = match service {
            Service::Apns => vec![b"h2".into()],
            Service::Http1Push => vec![b"http/1.1".into()],
            _ => vec![b"h2".into(), b"http/1.1".into()],
        };
        Ok(std::sync::Arc::new(tls).into())
    }
}

/// Returns a JWT's claims, with its header as the member `header`, if `public_key` signed it.
pub fn read_jwt(
    token: &str,
    algorithm: &'static dyn VerificationAlgorithm,
    public_key: &[u8],
) -> Option<Value> {
    let (signed, signature) = token.rsplit_once('.')?;
    let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
    UnparsedPublicKey::new(algorithm, public_key)
        .verify(signed.as_bytes(), &signature)
        .ok()?;
    let object = |part| {
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?)
            .ok()
            .filter(Value::is_object)
    };
    let (header, claims) = signed.split_once('.')?;
    let mut claims = object(claims)?;
    claims["header"] = object(header)?;
    Some(claims)
}

pub fn now_seconds() -> i64 {
    jiff::Timestamp::now().as_second()
}
