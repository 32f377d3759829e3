//! What matters here of certificates, signing requests and revocation lists. Each parser gives
//! `None` for anything that is not what it reads.

use std::collections::HashSet;

use client_base::tls::Pem;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateRevocationListDer, CertificateSigningRequestDer};
use x509_parser::asn1_rs::{Any, FromDer, Oid, Tag};
use x509_parser::oid_registry::{OID_PKCS9_CHALLENGE_PASSWORD, OID_PKCS9_EXTENSION_REQUEST};
use x509_parser::prelude::{CertificateRevocationList, X509Certificate, X509Extension};

use super::extensions::Extension;

/// Puppet dates a certificate back by this many seconds, for agents whose clocks are behind.
const BACKDATING: i64 = 24 * 60 * 60;

pub struct Certificate {
    pub pem: String,
    /// In hexadecimal.
    pub serial: String,
    issuer: String,
    /// In Unix time, by the CA's clock.
    pub signed_at: i64,
    /// The content of its SubjectPublicKeyInfo.
    pub key: Vec<u8>,
    pub extensions: Vec<Extension>,
}

/// Deliberately not `Debug`: it holds a password.
pub struct Request {
    pub key: Vec<u8>,
    pub extensions: Vec<Extension>,
    pub password: Option<Vec<u8>>,
}

/// The issuer and serial number of each revoked certificate.
pub struct Revocations(HashSet<(String, String)>);

/// The values that follow one another in `der`.
fn values(mut der: &[u8]) -> Option<Vec<Any<'_>>> {
    let mut found = Vec::new();
    while !der.is_empty() {
        let (rest, value) = Any::from_der(der).ok()?;
        found.push(value);
        der = rest;
    }
    Some(found)
}

/// The content of the first value in `der`.
fn content(der: &[u8]) -> Option<&[u8]> {
    Some(Any::from_der(der).ok()?.1.data)
}

fn extension(extension: &X509Extension) -> Extension {
    // Agents before Puppet 4 put the text there bare.
    let value = match Any::from_der(extension.value) {
        Ok(([], text))
            if [Tag::Utf8String, Tag::PrintableString, Tag::Ia5String].contains(&text.tag()) =>
        {
            text.data
        }
        _ => extension.value,
    };
    Extension {
        oid: extension.oid.to_id_string(),
        value: value.to_vec(),
    }
}

impl Certificate {
    pub fn parse(pem: &str) -> Option<Self> {
        let chain = Pem::new(pem).certificates()?;
        let (_, parsed) = X509Certificate::from_der(chain.first()?).ok()?;
        Some(Self {
            pem: pem.to_owned(),
            serial: format!("{:X}", parsed.serial),
            issuer: parsed.issuer().to_string(),
            signed_at: parsed.validity().not_before.timestamp() + BACKDATING,
            key: content(parsed.public_key().raw)?.to_vec(),
            extensions: parsed.extensions().iter().map(extension).collect(),
        })
    }
}

impl Request {
    /// The agent calls any password a PrintableString, even one with `_` or `!`. The library's own
    /// type for requests rejects those, so this goes through the fields.
    pub fn parse(pem: &str) -> Option<Self> {
        let der = CertificateSigningRequestDer::from_pem_slice(pem.as_bytes()).ok()?;
        let fields = values(content(content(&der)?)?)?;
        let [_version, _subject, key, attributes @ ..] = fields.as_slice() else {
            return None;
        };
        let mut request = Self {
            key: key.data.to_vec(),
            extensions: Vec::new(),
            password: None,
        };
        for attribute in values(attributes.first().map_or(&[], |it| it.data))? {
            let (set, oid) = Oid::from_der(attribute.data).ok()?;
            if oid == OID_PKCS9_CHALLENGE_PASSWORD {
                request.password = Some(content(content(set)?)?.to_vec());
            } else if oid == OID_PKCS9_EXTENSION_REQUEST {
                let mut rest = content(content(set)?)?;
                while !rest.is_empty() {
                    let (after, found) = X509Extension::from_der(rest).ok()?;
                    request.extensions.push(extension(&found));
                    rest = after;
                }
            }
        }
        Some(request)
    }
}

impl Revocations {
    /// An intermediate authority sends a list for each link of its chain.
    pub fn parse(pem: &str) -> Option<Self> {
        let lists = CertificateRevocationListDer::pem_slice_iter(pem.as_bytes());
        let lists: Vec<_> = lists.collect::<Result<_, _>>().ok()?;
        let mut revoked = HashSet::new();
        for der in &lists {
            let (_, list) = CertificateRevocationList::from_der(der).ok()?;
            let issuer = list.issuer().to_string();
            let entries = list.iter_revoked_certificates();
            revoked.extend(entries.map(|it| (issuer.clone(), format!("{:X}", it.serial()))));
        }
        (!lists.is_empty()).then_some(Self(revoked))
    }

    pub fn contains(&self, certificate: &Certificate) -> bool {
        let entry = (certificate.issuer.clone(), certificate.serial.clone());
        self.0.contains(&entry)
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use proptest::prelude::*;
    use proptest::sample::Index;
    use rcgen::{Attribute, CertificateParams, CustomExtension, KeyPair};

    use super::*;

    /// A request and a certificate of one key, in DER.
    fn samples() -> [Vec<u8>; 2] {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.custom_extensions = vec![
            CustomExtension::from_oid_content(&[1, 2, 3], b"\x0c\x03web".into()),
            CustomExtension::from_oid_content(&[1, 2, 4], b"bare".into()),
        ];
        let password = Attribute {
            oid: &[1, 2, 840, 113549, 1, 9, 7],
            values: b"\x31\x05\x13\x03a_!".into(),
        };
        let request = params.serialize_request_with_attributes(&key, vec![password]);
        let certificate = params.self_signed(&key).unwrap();
        [request.unwrap().der().to_vec(), certificate.der().to_vec()]
    }

    fn pem(label: &str, der: &[u8]) -> String {
        let text = BASE64_STANDARD.encode(der);
        format!("-----BEGIN {label}-----\n{text}\n-----END {label}-----\n")
    }

    #[test]
    fn a_request_gives_its_key_its_extensions_and_a_password_of_any_characters() {
        let [request, certificate] = samples();
        let request = Request::parse(&pem("CERTIFICATE REQUEST", &request)).unwrap();
        let certificate = Certificate::parse(&pem("CERTIFICATE", &certificate)).unwrap();
        assert_eq!(request.key, certificate.key);
        assert_eq!(request.password.unwrap(), b"a_!");
        for found in [request.extensions, certificate.extensions] {
            let found = Vec::from_iter(found.iter().map(|it| (&*it.oid, &*it.value)));
            assert_eq!(found, [("1.2.3", &b"web"[..]), ("1.2.4", b"bare")]);
        }
    }

    #[test]
    fn a_reply_with_no_list_is_not_an_empty_list() {
        assert!(Revocations::parse("<html>").is_none());
    }

    proptest! {
        #[test]
        fn damage_is_never_a_panic(edits in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
            for mut der in samples() {
                for (index, byte) in &edits {
                    *index.get_mut(&mut der) = *byte;
                }
                Request::parse(&pem("CERTIFICATE REQUEST", &der));
                Certificate::parse(&pem("CERTIFICATE", &der));
                Revocations::parse(&pem("X509 CRL", &der));
            }
        }
    }
}
