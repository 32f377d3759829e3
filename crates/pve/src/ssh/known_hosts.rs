//! Host keys, as OpenSSH treats them.
//!
//! russh's own check is not used: it takes a key of another algorithm for a new host, and reads
//! neither wildcards nor `@revoked`.

use std::path::{Path, PathBuf};

use aws_lc_rs::hmac;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey};
use wildmatch::WildMatch;

use super::hop::Hop;
use super::host_options::Strictness;
use super::{keys, quote};

/// What the `known_hosts` files hold for one host and port.
pub struct KnownHost {
    strictness: Strictness,
    /// Where a new key is recorded.
    file: Option<PathBuf>,
    /// The first file that has a key for the host.
    source: Option<PathBuf>,
    host: String,
    port: u16,
    trusted: Vec<PublicKey>,
    /// On record without the port. Such a key is accepted, and rules out no other.
    portless: Vec<PublicKey>,
    authorities: Vec<PublicKey>,
    revoked: Vec<PublicKey>,
}

#[derive(Debug, PartialEq)]
pub enum Accepted {
    Trusted,
    /// By `StrictHostKeyChecking no`. The host gets neither the password nor the agent.
    Changed,
}

impl KnownHost {
    pub fn load(hop: &Hop, home: Option<&Path>) -> Result<Self, String> {
        let files = hop.user_known_hosts(home)?;
        let (host, port) = match &hop.options.host_key_alias {
            Some(alias) => (alias, 22),
            None => (&hop.host, hop.port),
        };
        let mut known = Self {
            strictness: hop.options.strictness()?,
            // Windows has no such device, and would make a file of that name.
            file: files
                .first()
                .filter(|file| *file != Path::new("/dev/null"))
                .cloned(),
            source: None,
            host: host.to_lowercase(),
            port,
            trusted: vec![],
            portless: vec![],
            authorities: vec![],
            revoked: vec![],
        };
        for file in &files {
            if let Err(error) = known.read(file)
                && file.exists()
            {
                return Err(format!("cannot read {}: {error}", file.display()));
            }
        }
        for file in hop.global_known_hosts() {
            // On a Proxmox node, only root may read it.
            let _ = known.read(&file);
        }
        Ok(known)
    }

    fn read(&mut self, file: &Path) -> std::io::Result<()> {
        let text = String::from_utf8_lossy(&std::fs::read(file)?).into_owned();
        let name = self.name();
        let lines = text.trim_start_matches('\u{feff}').lines();
        let tidied = lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        let entries = tidied
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.parse::<Entry>().ok());
        for entry in entries {
            let is_exact = covers(entry.host_patterns(), &name);
            if !is_exact && !covers(entry.host_patterns(), &self.host) {
                continue;
            }
            let keys = match entry.marker() {
                None if is_exact => {
                    self.source.get_or_insert_with(|| file.to_owned());
                    &mut self.trusted
                }
                None => &mut self.portless,
                Some(Marker::Revoked) => &mut self.revoked,
                Some(_) => &mut self.authorities,
            };
            keys.push(entry.public_key().clone());
        }
        Ok(())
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
        let on_record = if self.trusted.is_empty() {
            &self.portless
        } else {
            &self.trusted
        };
        on_record.iter().any(|key| {
            key.algorithm() == *algorithm || key.algorithm().is_rsa() && algorithm.clone().is_rsa()
        })
    }

    pub fn expects_certificate(&self) -> bool {
        self.trusted.is_empty() && !self.authorities.is_empty()
    }

    /// A certificate that no known authority vouches for counts as the bare key in it.
    pub fn verify_certificate(&self, certificate: &Certificate) -> Result<Accepted, String> {
        let key = PublicKey::from(certificate.public_key().clone());
        self.refuse_revoked(&key)?;
        self.refuse_revoked(&certificate.signature_key().clone().into())?;
        let authorities: Vec<_> = self
            .authorities
            .iter()
            .map(|authority| authority.fingerprint(HashAlg::Sha256))
            .collect();
        let names = certificate.valid_principals();
        let is_vouched_for = certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && (names.is_empty()
                || names
                    .iter()
                    .any(|name| WildMatch::new(name).matches(&self.host)))
            && certificate.validate(&authorities).is_ok();
        if is_vouched_for {
            Ok(Accepted::Trusted)
        } else {
            self.verify(&key)
        }
    }

    fn refuse_revoked(&self, key: &PublicKey) -> Result<(), String> {
        if is_among(key, &self.revoked) {
            return Err(format!(
                "the host key {} is marked as revoked in known_hosts",
                keys::describe(key)
            ));
        }
        Ok(())
    }

    pub fn verify(&self, key: &PublicKey) -> Result<Accepted, String> {
        self.refuse_revoked(key)?;
        let (name, shown) = (self.name(), keys::describe(key));
        if is_among(
            key,
            self.source
                .as_ref()
                .map_or(&self.portless, |_| &self.trusted),
        ) {
            return Ok(Accepted::Trusted);
        }
        match (&self.source, self.strictness) {
            (Some(_), Strictness::AcceptChanged) => {
                tracing::warn!("the host key of {name} has changed to {shown}");
                Ok(Accepted::Changed)
            }
            (Some(file), _) => Err(format!(
                "the host key has changed to {shown}, so someone may be intercepting the connection. \
                 If the node was reinstalled, run: ssh-keygen -R '{name}' -f {}",
                quote(&file.to_string_lossy())
            )),
            (None, Strictness::OnlyKnown) => Err(format!(
                "its host key {shown} is not on record, and `StrictHostKeyChecking` in ~/.ssh/config allows no new one. \
                 If that is the host's key, add this line to {}: {name} {}",
                self.file
                    .as_deref()
                    .unwrap_or(Path::new("a UserKnownHostsFile"))
                    .display(),
                key.to_openssh().unwrap_or_default()
            )),
            (None, _) => {
                self.record(key);
                Ok(Accepted::Trusted)
            }
        }
    }

    fn record(&self, key: &PublicKey) {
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
            None => {}
        }
    }
}

fn is_among(key: &PublicKey, keys: &[PublicKey]) -> bool {
    keys.iter().any(|known| known.key_data() == key.key_data())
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

    use super::super::host_options::HostOptions;
    use super::*;

    fn key(seed: u8) -> PublicKey {
        KeyData::Ed25519(Ed25519PublicKey([seed; 32])).into()
    }

    fn load(
        file: &Path,
        strictness: Option<&str>,
        alias: Option<&str>,
    ) -> Result<KnownHost, String> {
        let options = HostOptions {
            strict_host_key_checking: strictness.map(Into::into),
            user_known_hosts: Some(vec![file.display().to_string()]),
            global_known_hosts: Some(vec![]),
            host_key_alias: alias.map(Into::into),
            ..HostOptions::default()
        };
        let hop = Hop {
            user: "root".into(),
            host: "PVE1.lan".into(),
            port: 2222,
            identity_files: vec![],
            options,
        };
        KnownHost::load(&hop, None)
    }

    fn verify(file: &Path, key: &PublicKey) -> Result<(), String> {
        load(file, None, None)?.verify(key).map(drop)
    }

    #[test]
    fn each_strictness_treats_a_new_and_a_changed_key_as_ssh_does() {
        for (values, takes_new, changed) in [
            (&["yes", "True", "ask"][..], false, None),
            (&["accept-new"], true, None),
            (&["no", "OFF", "false"], true, Some(Accepted::Changed)),
        ] {
            for value in values {
                let file = tempfile::NamedTempFile::new().unwrap();
                let verify = |seed| load(file.path(), Some(value), None)?.verify(&key(seed));
                assert_eq!(verify(1).is_ok(), takes_new, "{value}");
                assert_eq!(
                    std::fs::read(&file).unwrap().is_empty(),
                    !takes_new,
                    "{value}"
                );

                let line = format!("[pve1.lan]:2222 {}\n", key(1).to_openssh().unwrap());
                std::fs::write(&file, &line).unwrap();
                assert_eq!(verify(1), Ok(Accepted::Trusted), "{value}");
                assert_eq!(verify(2).ok(), changed, "{value}");
                assert_eq!(std::fs::read_to_string(&file).unwrap(), line, "{value}");
            }
        }
        let mistyped = load(Path::new("absent"), Some("yse"), None).err().unwrap();
        assert!(mistyped.contains("StrictHostKeyChecking yse"));
    }

    #[test]
    fn a_strict_user_may_have_the_key_under_an_alias_or_without_the_port() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let [one, two] = [1, 2].map(|seed| key(seed).to_openssh().unwrap());
        std::fs::write(&file, format!("pve1.lan {one}\nlab {two}")).unwrap();
        let accepts = |alias| {
            [1, 2].map(|seed| {
                load(file.path(), Some("yes"), alias)
                    .unwrap()
                    .verify(&key(seed))
                    .is_ok()
            })
        };
        assert_eq!(
            (accepts(None), accepts(Some("lab"))),
            ([true, false], [false, true])
        );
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
