//! Judges a server's certificate by the authorities or the fingerprints that the user gave.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256};

#[derive(Debug)]
pub struct Verifier {
    rule: Rule,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
enum Rule {
    Authorities {
        given: Vec<CertificateDer<'static>>,
        chains: Arc<WebPkiServerVerifier>,
    },
    Fingerprints(Vec<[u8; 32]>),
}

impl Verifier {
    pub fn authorities(
        given: &[CertificateDer<'static>],
        crypto: &Arc<CryptoProvider>,
    ) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(given.iter().cloned());
        anyhow::ensure!(!roots.is_empty(), "the authority's certificate is damaged");
        let chains =
            WebPkiServerVerifier::builder_with_provider(roots.into(), crypto.clone()).build()?;
        Ok(Self {
            rule: Rule::Authorities {
                given: given.to_vec(),
                chains,
            },
            algorithms: crypto.signature_verification_algorithms,
        })
    }

    pub fn fingerprints(digests: &[[u8; 32]], crypto: &CryptoProvider) -> Self {
        Self {
            rule: Rule::Fingerprints(digests.to_vec()),
            algorithms: crypto.signature_verification_algorithms,
        }
    }
}

/// The two objections that do not hold against a certificate which the user trusts by itself:
/// `openssl req -x509` marks it as an authority, and its issuer need not be given. webpki raises
/// either only once the dates have passed its check.
fn is_about_the_chain(objection: &CertificateError) -> bool {
    match objection {
        CertificateError::UnknownIssuer => true,
        CertificateError::Other(other) => {
            matches!(
                other.0.downcast_ref(),
                Some(webpki::Error::CaUsedAsEndEntity)
            )
        }
        _ => false,
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match &self.rule {
            Rule::Authorities { given, chains } => {
                match chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
                    Err(Error::InvalidCertificate(objection))
                        if is_about_the_chain(&objection)
                            && given.iter().any(|own| own[..] == certificate[..]) =>
                    {
                        verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                    }
                    verdict => return verdict,
                }
            }
            Rule::Fingerprints(digests) => {
                let digest: [u8; 32] = Sha256::digest(certificate).into();
                if !digests.contains(&digest) {
                    let shown = digest.map(|byte| format!("{byte:02X}")).join(":");
                    return Err(Error::General(format!(
                        "the certificate's fingerprint is {shown}, which is not pinned"
                    )));
                }
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;

    fn params(is_ca: IsCa) -> CertificateParams {
        let mut params = CertificateParams::new(["pve.test".to_owned()]).unwrap();
        params.is_ca = is_ca;
        params.not_before = rcgen::date_time_ymd(2020, 1, 1);
        params.not_after = rcgen::date_time_ymd(2030, 1, 1);
        params
    }

    #[test]
    fn a_certificate_may_be_its_own_authority_under_its_name_and_within_its_dates() {
        let authority = || params(IsCa::Ca(BasicConstraints::Unconstrained));
        let key = KeyPair::generate().unwrap();
        let mut issuer = authority();
        issuer.distinguished_name.push(DnType::CommonName, "Issuer");
        let issuer = CertifiedIssuer::self_signed(issuer, KeyPair::generate().unwrap()).unwrap();
        let stranger = authority()
            .self_signed(&KeyPair::generate().unwrap())
            .unwrap();
        let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        for own in [
            authority().self_signed(&key),
            params(IsCa::NoCa).self_signed(&key),
            params(IsCa::NoCa).signed_by(&key, &issuer),
        ] {
            let own = own.unwrap();
            let verifier = Verifier::authorities(std::slice::from_ref(own.der()), &crypto).unwrap();
            for (shown, name, year, accepted) in [
                (&own, "pve.test", 2025, true),
                (&own, "other.test", 2025, false),
                (&own, "pve.test", 2019, false),
                (&own, "pve.test", 2031, false),
                (&stranger, "pve.test", 2025, false),
            ] {
                let now =
                    UnixTime::since_unix_epoch(Duration::from_secs((year - 1970) * 365 * 86400));
                let verdict = verifier.verify_server_cert(
                    shown.der(),
                    &[],
                    &name.try_into().unwrap(),
                    &[],
                    now,
                );
                assert_eq!(verdict.is_ok(), accepted, "{name} in {year}: {verdict:?}");
            }
        }
    }
}
