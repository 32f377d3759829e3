//! Certificates and keys, in PEM as people save and paste it.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Deliberately not `Debug`: it may hold a key.
pub struct Pem(String);

/// A client certificate with its key.
pub struct Identity {
    pub(super) chain: Vec<CertificateDer<'static>>,
    pub(super) key: PrivateKeyDer<'static>,
    pub(super) for_reqwest: reqwest::Identity,
}

impl Pem {
    /// Only the sections matter, and they are ASCII: a comment may be in any encoding. Each of
    /// several joined files may bring a byte-order mark, and a heredoc its indentation.
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        let text = String::from_utf8_lossy(bytes.as_ref());
        let lines: Vec<&str> = text
            .split(['\n', '\r', '\u{feff}'])
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        Self(lines.join("\n") + "\n")
    }

    /// `None` if there is none, or a damaged one.
    pub fn certificates(&self) -> Option<Vec<CertificateDer<'static>>> {
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(self.0.as_bytes()).collect();
        found.ok().filter(|found| !found.is_empty())
    }

    /// These certificates with `key`; `None` unless that holds an unencrypted private key.
    pub fn with_key(&self, key: &Pem) -> Option<Identity> {
        Some(Identity {
            chain: self.certificates()?,
            key: PrivateKeyDer::from_pem_slice(key.0.as_bytes()).ok()?,
            for_reqwest: reqwest::Identity::from_pem(format!("{}{}", self.0, key.0).as_bytes())
                .ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn joined_files_give_every_certificate_however_each_was_saved(
            files in prop::collection::vec(
                (any::<bool>(), prop::collection::vec(b' '..=0xff, 0..8), "\n|\r\n|\r\n  "),
                1..4,
            )
        ) {
            let mut joined = Vec::new();
            for (has_mark, comment, newline) in &files {
                if *has_mark {
                    joined.extend("\u{feff}".bytes());
                }
                if !comment.is_empty() {
                    joined.extend([b"# ", comment.as_slice(), newline.as_bytes()].concat());
                }
                let section = "-----BEGIN CERTIFICATE-----\nAQID\n-----END CERTIFICATE-----\n";
                joined.extend(section.replace('\n', newline).bytes());
            }
            let expected = vec![CertificateDer::from(vec![1, 2, 3]); files.len()];
            prop_assert_eq!(Pem::new(joined).certificates(), Some(expected));
        }
    }
}
