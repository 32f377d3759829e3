//! What tells a node from every other machine, and how a host's own marks compare.
//!
//! A name or a private address does not: many clusters have a `pve` at 192.168.1.10. Nor does
//! anything in `/etc/pve` serve, as only root and www-data may read it.

use aws_lc_rs::hmac;

pub const MACHINE_ID_FILE: &str = "/etc/machine-id";
pub const RSA_KEY_FILE: &str = "/etc/ssh/ssh_host_rsa_key.pub";

/// Proxmox's application id for sd_id128_get_machine_app_specific(3).
const APPLICATION_ID: [u8; 16] = 0x0e6b456a63fe4892997e9f42ebfaf980_u128.to_le_bytes();

/// What the API tells of a node.
pub struct Marks {
    /// As its subscription page shows it. It is told only with Sys.Audit on the node.
    pub server_id: Option<String>,
    /// SHA-256 fingerprints, as `AB:CD:…`.
    pub own_certificates: Vec<String>,
    /// Those that other machines may have too, such as a wildcard's.
    pub shared_certificates: Vec<String>,
    /// The one that the cluster itself issued to the node.
    pub issued_certificate: Option<String>,
}

/// In rising order of weight: one mark that differs outweighs any that agree, as a machine that
/// was cloned keeps some.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Unknown,
    TheNode,
    Another(&'static str),
}

impl Marks {
    pub fn judge(
        &self,
        machine_id: Option<&str>,
        rsa_key: Option<&str>,
        certificate: Option<&str>,
    ) -> Verdict {
        // This is proof enough, even should Proxmox come to make its server id in yet another way.
        if certificate.is_some() && certificate == self.issued_certificate.as_deref() {
            return Verdict::TheNode;
        }
        self.judge_files(machine_id, rsa_key)
            .max(self.judge_certificate(certificate))
    }

    pub fn judge_certificate(&self, fingerprint: Option<&str>) -> Verdict {
        let Some(shown) = fingerprint else {
            return Verdict::Unknown;
        };
        let is_among = |known: &[String]| known.iter().any(|one| one.eq_ignore_ascii_case(shown));
        let are_none_told = self.own_certificates.is_empty() && self.shared_certificates.is_empty();
        if is_among(&self.own_certificates) {
            Verdict::TheNode
        } else if are_none_told || is_among(&self.shared_certificates) {
            Verdict::Unknown
        } else {
            Verdict::Another("its certificate on port 8006 is not the node's")
        }
    }

    /// The server id is made from one of these two files, which every user may read: from the
    /// first since Proxmox 9.2, unless a subscription is bound to the second.
    pub fn judge_files(&self, machine_id: Option<&str>, rsa_key: Option<&str>) -> Verdict {
        let Some(server_id) = &self.server_id else {
            return Verdict::Unknown;
        };
        let ids = [
            machine_id.and_then(id_of_machine),
            rsa_key.map(|text| hex::encode(md5::compute(text).0)),
        ];
        if ids
            .iter()
            .flatten()
            .any(|id| id.eq_ignore_ascii_case(server_id))
        {
            Verdict::TheNode
        } else if ids.iter().any(Option::is_some) {
            Verdict::Another("its server id is not the node's")
        } else {
            Verdict::Unknown
        }
    }
}

fn id_of_machine(machine_id: &str) -> Option<String> {
    let machine_id = uuid::Uuid::try_parse(machine_id.trim()).ok()?;
    let key = hmac::Key::new(hmac::HMAC_SHA256, machine_id.as_bytes());
    let first_half = *hmac::sign(&key, &APPLICATION_ID).as_ref().first_chunk()?;
    let id = uuid::Builder::from_random_bytes(first_half).into_uuid();
    Some(id.simple().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marks(server_id: Option<&str>) -> Marks {
        Marks {
            server_id: server_id.map(Into::into),
            own_certificates: vec!["AA:01".into()],
            shared_certificates: vec!["BB:02".into()],
            issued_certificate: Some("DD:04".into()),
        }
    }

    #[test]
    fn the_server_id_is_known_by_either_file() {
        let (machine, key) = (Some("0123456789abcdef0123456789abcdef\n"), Some("abc"));
        // What `systemd-id128 machine-id --app-specific` and `md5sum` make of them.
        for id in [
            "A8BBF68DC3164501929966F92FF1C65B",
            "900150983CD24FB0D6963F7D28E17F72",
        ] {
            let marks = marks(Some(id));
            assert_eq!(marks.judge_files(machine, key), Verdict::TheNode);
            let stranger = marks.judge_files(Some(&"1".repeat(32)), Some("abd"));
            assert!(matches!(stranger, Verdict::Another(_)));
            assert_eq!(marks.judge_files(Some("\n"), None), Verdict::Unknown);
        }
        assert_eq!(marks(None).judge_files(machine, key), Verdict::Unknown);
    }

    #[test]
    fn a_shared_certificate_proves_nothing_and_a_strange_mark_outweighs_a_match() {
        let marks = marks(Some("900150983CD24FB0D6963F7D28E17F72"));
        for (key, certificate, is_the_node) in [
            (None, Some("aa:01"), Some(true)),
            (None, Some("BB:02"), None),
            (None, None, None),
            (Some("abc"), Some("BB:02"), Some(true)),
            (Some("abc"), Some("CC:03"), Some(false)),
            (Some("other"), Some("AA:01"), Some(false)),
            (Some("other"), Some("DD:04"), Some(true)),
        ] {
            let verdict = marks.judge(None, key, certificate);
            let found = (verdict != Verdict::Unknown).then_some(verdict == Verdict::TheNode);
            assert_eq!(found, is_the_node, "{key:?} {certificate:?}");
        }
    }
}
