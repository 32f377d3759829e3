//! Which server certificates the client accepts.

use std::sync::Arc;

use reqwest::{Certificate, ClientBuilder, tls::Version};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use sha2::{Digest, Sha256};

use super::{Error, Result};

#[derive(Clone)]
pub enum Trust {
    System,
    Authorities(Vec<Certificate>),
    /// SHA-256 digests; a certificate with any of them is accepted, whatever its name or dates.
    Fingerprints(Vec<[u8; 32]>),
    Anything,
}

impl Trust {
    pub(super) fn configure(
        &self,
        builder: ClientBuilder,
        allow_tls12: bool,
    ) -> Result<ClientBuilder> {
        let builder = builder.tls_version_min(if allow_tls12 {
            Version::TLS_1_2
        } else {
            Version::TLS_1_3
        });
        Ok(match self {
            Self::System => builder,
            Self::Authorities(certificates) => builder.tls_certs_only(certificates.iter().cloned()),
            Self::Anything => builder.tls_danger_accept_invalid_certs(true),
            Self::Fingerprints(digests) => {
                let crypto = Arc::new(aws_lc_rs::default_provider());
                let verifier = Pinned {
                    digests: digests.clone(),
                    algorithms: crypto.signature_verification_algorithms,
                };
                let versions = if allow_tls12 {
                    rustls::ALL_VERSIONS
                } else {
                    &[&rustls::version::TLS13]
                };
                let config = rustls::ClientConfig::builder_with_provider(crypto)
                    .with_protocol_versions(versions)
                    .map_err(|error| Error::Unusable(error.to_string()))?
                    .dangerous()
                    .with_custom_certificate_verifier(Arc::new(verifier))
                    .with_no_client_auth();
                builder.tls_backend_preconfigured(config)
            }
        })
    }
}

#[derive(Debug)]
struct Pinned {
    digests: Vec<[u8; 32]>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let digest: [u8; 32] = Sha256::digest(certificate).into();
        if self.digests.contains(&digest) {
            return Ok(ServerCertVerified::assertion());
        }
        let shown = digest.map(|byte| format!("{byte:02X}")).join(":");
        Err(rustls::Error::General(format!(
            "the certificate's fingerprint is {shown}, which is not pinned"
        )))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
