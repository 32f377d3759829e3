//! Host keys, as OpenSSH's `StrictHostKeyChecking accept-new` treats them.
//!
//! russh's own check is not used: it takes a key of another algorithm for a new host, and reads
//! neither wildcards nor `@revoked`.

use std::path::PathBuf;

use aws_lc_rs::hmac;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::{Algorithm, PublicKey};
use wildmatch::WildMatch;

use super::keys;

/// What `known_hosts` holds for one host and port.
pub struct KnownHost {
    file: Option<PathBuf>,
    host: String,
    port: u16,
    trusted: Vec<PublicKey>,
    revoked: Vec<PublicKey>,
}

impl KnownHost {
    pub fn load(file: Option<PathBuf>, host: &str, port: u16) -> Result<Self, String> {
        let text = match file.as_ref().map(|path| (path, std::fs::read(path))) {
            Some((_, Ok(bytes))) => String::from_utf8_lossy(&bytes).into_owned(),
            Some((path, Err(error))) if path.exists() => {
                return Err(format!("cannot read {}: {error}", path.display()));
            }
            _ => String::new(),
        };
        let mut known = Self {
            file,
            host: host.to_lowercase(),
            port,
            trusted: vec![],
            revoked: vec![],
        };
        let name = known.name();
        let lines = text.trim_start_matches('\u{feff}').lines();
        let tidied = lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        let entries = tidied
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.parse::<Entry>().ok());
        for entry in entries.filter(|entry| covers(entry.host_patterns(), &name)) {
            match entry.marker() {
                None => known.trusted.push(entry.public_key().clone()),
                Some(Marker::Revoked) => known.revoked.push(entry.public_key().clone()),
                Some(_) => {}
            }
        }
        Ok(known)
    }

    fn name(&self) -> String {
        if self.port == 22 {
            self.host.clone()
        } else {
            format!("[{}]:{}", self.host, self.port)
        }
    }

    /// Whether a key of this kind is on record. The server has several; we must ask for that one.
    pub fn has_key_of(&self, algorithm: &Algorithm) -> bool {
        self.trusted.iter().any(|key| {
            key.algorithm() == *algorithm || key.algorithm().is_rsa() && algorithm.clone().is_rsa()
        })
    }

    /// Accepts a key on record, and the first key of a host, which it records.
    pub fn verify(&self, key: &PublicKey) -> Result<(), String> {
        let among =
            |keys: &[PublicKey]| keys.iter().any(|known| known.key_data() == key.key_data());
        if among(&self.revoked) {
            return Err(format!(
                "the host key {} is marked as revoked in known_hosts",
                keys::describe(key)
            ));
        }
        if among(&self.trusted) {
            return Ok(());
        }
        if !self.trusted.is_empty() {
            return Err(format!(
                "the host key has changed to {}, so someone may be intercepting the connection. \
                 If the node was reinstalled, run: ssh-keygen -R '{}'",
                keys::describe(key),
                self.name()
            ));
        }
        match self.file.as_ref().map(|file| {
            russh::keys::known_hosts::learn_known_hosts_path(&self.host, self.port, key, file)
        }) {
            Some(Ok(())) => tracing::info!(
                "added {} to known_hosts: {}",
                self.name(),
                keys::describe(key)
            ),
            Some(Err(error)) => {
                tracing::warn!("cannot add {} to known_hosts: {error}", self.name())
            }
            None => tracing::warn!(
                "cannot add {} to known_hosts: there is no home directory",
                self.name()
            ),
        }
        Ok(())
    }
}

fn covers(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => hmac::verify(
            &hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt),
            name.as_bytes(),
            hash,
        )
        .is_ok(),
        HostPatterns::Patterns(patterns) => {
            let fits = |pattern: &str| WildMatch::new(&pattern.to_lowercase()).matches(name);
            patterns.iter().any(|pattern| fits(pattern))
                && !patterns
                    .iter()
                    .filter_map(|pattern| pattern.strip_prefix('!'))
                    .any(fits)
        }
    }
}

#[cfg(test)]
mod tests {
    use russh::keys::ssh_key::public::{Ed25519PublicKey, KeyData};

    use super::*;

    fn key(seed: u8) -> PublicKey {
        KeyData::Ed25519(Ed25519PublicKey([seed; 32])).into()
    }

    fn verify(file: &std::path::Path, key: &PublicKey) -> Result<(), String> {
        KnownHost::load(Some(file.to_owned()), "PVE1.lan", 2222)?.verify(key)
    }

    #[test]
    fn a_new_host_is_recorded_and_then_held_to_its_key_even_when_hashed() {
        let home = tempfile::tempdir().unwrap();
        let file = home.path().join(".ssh/known_hosts");
        assert_eq!(verify(&file, &key(1)), Ok(()));
        assert!(
            verify(&file, &key(2))
                .unwrap_err()
                .contains("ssh-keygen -R '[pve1.lan]:2222'")
        );

        let hashed = std::process::Command::new("ssh-keygen")
            .args(["-H", "-f"])
            .arg(&file)
            .output()
            .unwrap();
        assert!(
            hashed.status.success() && !std::fs::read_to_string(&file).unwrap().contains("pve1")
        );
        assert!(verify(&file, &key(2)).is_err());
        assert_eq!(verify(&file, &key(1)), Ok(()));
    }

    #[test]
    fn entries_apply_as_they_do_in_openssh() {
        let (ours, other) = (key(1).to_openssh().unwrap(), key(2).to_openssh().unwrap());
        for (text, accepted) in [
            (
                format!("\u{feff}[pve1.lan]:2222\t{other} a comment\r\n"),
                false,
            ),
            (format!("not an entry\nx,[*.LAN]:2222 {other}"), false),
            (format!("[*.lan]:2222,![pve1.lan]:2222 {other}"), true),
            (format!("pve1.lan {other}\n#,[pve1.lan]:2222 {other}"), true),
            (
                format!("[pve1.lan]:2222 {other}\n[pve1.lan]:2222 {ours}"),
                true,
            ),
            (format!("@revoked * {ours}\n[pve1.lan]:2222 {ours}"), false),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &text).unwrap();
            assert_eq!(verify(file.path(), &key(1)).is_ok(), accepted, "{text}");
        }
    }
}
