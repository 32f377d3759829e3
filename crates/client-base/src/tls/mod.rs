//! The TLS that the providers speak to their servers: whom to trust, and as whom to appear.

mod pem;
mod verifier;

use std::sync::Arc;

use reqwest::ClientBuilder;
use reqwest::tls::Version;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;

pub use pem::{Identity, Pem};
use verifier::Verifier;

#[derive(Clone)]
pub enum Trust {
    System,
    /// A certificate that one of these issued, or that is one of them.
    Authorities(Vec<CertificateDer<'static>>),
    /// SHA-256 digests; a certificate with any of them is accepted, whatever its name or dates.
    Fingerprints(Vec<[u8; 32]>),
    Anything,
}

impl Trust {
    pub fn configure(
        &self,
        builder: ClientBuilder,
        allow_tls12: bool,
        identity: Option<Identity>,
    ) -> anyhow::Result<ClientBuilder> {
        let crypto = Arc::new(aws_lc_rs::default_provider());
        let verifier = match self {
            Self::Authorities(certificates) => Verifier::authorities(certificates, &crypto)?,
            Self::Fingerprints(digests) => Verifier::fingerprints(digests, &crypto),
            Self::System | Self::Anything => {
                let builder = builder
                    .tls_version_min(if allow_tls12 {
                        Version::TLS_1_2
                    } else {
                        Version::TLS_1_3
                    })
                    .tls_danger_accept_invalid_certs(matches!(self, Self::Anything));
                return Ok(match identity {
                    Some(identity) => builder.identity(identity.for_reqwest),
                    None => builder,
                });
            }
        };
        let versions = if allow_tls12 {
            rustls::ALL_VERSIONS
        } else {
            &[&rustls::version::TLS13]
        };
        let config = rustls::ClientConfig::builder_with_provider(crypto)
            .with_protocol_versions(versions)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity {
            Some(identity) => config.with_client_auth_cert(identity.chain, identity.key)?,
            None => config.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(builder.tls_backend_preconfigured(config))
    }
}
