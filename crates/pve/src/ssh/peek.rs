//! Learns which key or certificate a port shows, by a handshake and no more. Nothing is sent over
//! such a connection, so nothing about it needs to be trusted.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::BoxFuture;
use russh::client;
use russh::keys::{PublicKey, PublicKeyOrCertificate};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use sha2::{Digest, Sha256};

use super::Settings;
use super::transport::{self, Session};

const PATIENCE: Duration = Duration::from_secs(5);
const PVEPROXY_PORT: u16 = 8006;

/// Looks at hosts as they appear from behind `via`, or else from here.
#[derive(Clone, Copy)]
pub struct Vantage<'a> {
    pub settings: &'a Settings,
    pub via: Option<&'a Session>,
}

impl<'a> Vantage<'a> {
    pub fn host_key(
        self,
        host: &'a str,
        port: u16,
        only_rsa: bool,
    ) -> BoxFuture<'a, Option<PublicKey>> {
        briefly(async move {
            let stream = transport::open(self.settings, host, port, self.via)
                .await
                .ok()?;
            let mut config = client::Config::default();
            config
                .preferred
                .key
                .to_mut()
                .retain(|kind| !only_rsa || kind.clone().is_rsa());
            let shown = Arc::new(OnceLock::new());
            // It fails by design, once the host has signed with its key.
            let _ = client::connect_stream(Arc::new(config), stream, KeyNoter(shown.clone())).await;
            shown.get().cloned()
        })
    }

    /// The fingerprint of the certificate that pveproxy serves on `host`.
    pub fn certificate(self, host: &'a str) -> BoxFuture<'a, Option<String>> {
        briefly(async move {
            let stream = transport::open(self.settings, host, PVEPROXY_PORT, self.via)
                .await
                .ok()?;
            let provider = Arc::new(crypto::aws_lc_rs::default_provider());
            let verifier = HoldsItsKey(provider.signature_verification_algorithms);
            let config = rustls::ClientConfig::builder_with_provider(provider)
                .with_safe_default_protocol_versions()
                .ok()?
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(verifier))
                .with_no_client_auth();
            let name = ServerName::try_from(host.to_owned()).ok()?;
            let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
            let session = connector.connect(name, stream).await.ok()?;
            let certificate = session.get_ref().1.peer_certificates()?.first()?;
            let digest: [u8; 32] = Sha256::digest(certificate).into();
            Some(digest.map(|byte| format!("{byte:02X}")).join(":"))
        })
    }
}

fn briefly<'a, T>(look: impl Future<Output = Option<T>> + Send + 'a) -> BoxFuture<'a, Option<T>> {
    Box::pin(async { tokio::time::timeout(PATIENCE, look).await.ok()? })
}

struct KeyNoter(Arc<OnceLock<PublicKey>>);

impl client::Handler for KeyNoter {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        shown: &PublicKeyOrCertificate,
    ) -> Result<bool, Self::Error> {
        if let PublicKeyOrCertificate::PublicKey { key, .. } = shown {
            self.0.get_or_init(|| key.clone());
        }
        Ok(false)
    }
}

/// Takes any certificate whose key signs the handshake.
#[derive(Debug)]
struct HoldsItsKey(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for HoldsItsKey {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
