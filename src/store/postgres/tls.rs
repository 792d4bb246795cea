//! TLS as libpq does it, which checks only as much as `sslmode` asks for.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore,
    SignatureScheme,
};
use tokio_postgres::Socket;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::Certificate;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;

use crate::config::{read_text_file, shown_path};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Verification {
    /// The connection is encrypted, but the server could be anybody.
    #[default]
    Nothing,
    Issuer,
    IssuerAndName,
}

static SYSTEM_ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

#[derive(Clone, Default)]
pub struct Tls {
    pub verification: Verification,
    /// The file of trusted roots. Without one, the system's roots are trusted.
    pub root: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

fn read_certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let pem = read_text_file(path)?;
    let certificates = Vec::from_iter(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    ensure!(
        !certificates.is_empty(),
        "{} holds no PEM certificate",
        shown_path(path)
    );
    Ok(certificates)
}

fn read_key(path: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
    let key = PrivateKeyDer::from_pem_slice(read_text_file(path)?.as_bytes()).ok();
    key.with_context(|| format!("{} holds no unencrypted PEM key", shown_path(path)))
}

fn client_identity(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer,
) -> anyhow::Result<CertifiedKey> {
    let key = any_supported_type(&key).context("`sslkey`")?;
    let identity = CertifiedKey::new(chain, key);
    // rustls cannot read a certificate of version 1, so the server alone checks such a one.
    let is_mismatch = identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into());
    ensure!(!is_mismatch, "`sslkey` must be the key of `sslcert`");
    Ok(identity)
}

impl Tls {
    /// Returns the file that libpq uses when none is named, if it exists.
    pub fn file_in_home(name: &str) -> Option<PathBuf> {
        let path = std::env::home_dir()?.join(".postgresql").join(name);
        path.exists().then_some(path)
    }

    pub fn client_config(&self) -> anyhow::Result<ClientConfig> {
        let trusted = match (&self.root, self.verification) {
            (_, Verification::Nothing) => Vec::new(),
            (Some(path), _) => read_certificates(path).context("`sslrootcert`")?,
            (None, _) => SYSTEM_ROOTS.clone(),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.clone());
        let crypto = rustls::crypto::aws_lc_rs::default_provider();
        let verifier = Verifier {
            verification: self.verification,
            trusted,
            roots,
            algorithms: crypto.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(crypto.into())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let chain = read_certificates(certificate).context("`sslcert`")?;
                let key = read_key(key).context("`sslkey`")?;
                let identity = SingleCertAndKey::from(client_identity(chain, key)?);
                builder.with_client_cert_resolver(Arc::new(identity))
            }
            (Some(certificate), None) => {
                bail!(
                    "{} needs its key; name that in `sslkey`",
                    shown_path(certificate)
                )
            }
            (None, Some(_)) => bail!("`sslkey` needs its certificate; name that in `sslcert`"),
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(config)
    }
}

/// Each new connection reads the files again, so that a renewed certificate needs no restart.
impl MakeTlsConnect<Socket> for Tls {
    type Stream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
    type TlsConnect = <MakeRustlsConnect as MakeTlsConnect<Socket>>::TlsConnect;
    type Error = anyhow::Error;

    fn make_tls_connect(&mut self, host: &str) -> anyhow::Result<Self::TlsConnect> {
        let mut connector = MakeRustlsConnect::new(self.client_config()?);
        Ok(MakeTlsConnect::<Socket>::make_tls_connect(
            &mut connector,
            host,
        )?)
    }
}

#[derive(Debug)]
struct Verifier {
    verification: Verification,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parse(certificate: &CertificateDer) -> Result<Certificate, rustls::Error> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding.into())
}

impl Verifier {
    fn verify_issuer(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        // A server that signed its own certificate is often trusted by naming that very one.
        if self.trusted.contains(certificate) {
            let validity = parse(certificate)?.tbs_certificate.validity;
            let has_expired = validity.not_after.to_unix_duration().as_secs() < now.as_secs();
            return match has_expired {
                true => Err(CertificateError::Expired.into()),
                false => Ok(()),
            };
        }
        let parsed = ParsedCertificate::try_from(certificate)?;
        let algorithms = self.algorithms.all;
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            algorithms,
        )
    }
}

/// Like libpq, this goes by the common name of a certificate that has no alternative names.
fn verify_name(certificate: &CertificateDer, host: &ServerName) -> Result<(), rustls::Error> {
    let content = parse(certificate)?.tbs_certificate;
    if !matches!(content.get::<SubjectAltName>(), Ok(None)) {
        return verify_server_name(&ParsedCertificate::try_from(certificate)?, host);
    }
    let mut attributes = content.subject.0.iter().flat_map(|part| part.0.iter());
    let common_name = attributes.find(|attribute| attribute.oid == COMMON_NAME);
    let host = host.to_str();
    match common_name {
        Some(name) if name.value.value().eq_ignore_ascii_case(host.as_bytes()) => Ok(()),
        _ => Err(CertificateError::NotValidForName.into()),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.verification != Verification::Nothing {
            self.verify_issuer(certificate, intermediates, now)?;
        }
        if self.verification == Verification::IssuerAndName {
            verify_name(certificate, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    /// Goes by the key alone, since rustls cannot read the certificates of version 1 that many
    /// servers have.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = parse(certificate)?.tbs_certificate.subject_public_key_info;
        let key = key.to_der().map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clients_certificate_needs_its_own_key_and_may_be_of_version_1() {
        let own = rcgen::generate_simple_self_signed([]).unwrap();
        let other = rcgen::KeyPair::generate().unwrap();
        let identity = |certificate: &[u8], key: &rcgen::KeyPair| {
            let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
            client_identity(vec![certificate.to_vec().into()], key)
        };
        assert!(identity(own.cert.der(), &own.signing_key).is_ok());
        assert!(identity(own.cert.der(), &other).is_err());

        let mut old = parse(own.cert.der()).unwrap();
        old.tbs_certificate.version = x509_cert::Version::V1;
        old.tbs_certificate.extensions = None;
        assert!(identity(&old.to_der().unwrap(), &own.signing_key).is_ok());
    }
}
