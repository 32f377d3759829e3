//! Which guest is meant, and where it is.

use std::fmt;

use crate::cluster::GuestRow;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Qemu,
    Lxc,
}

impl Kind {
    /// Its name in the API's paths and lists.
    pub fn segment(self) -> &'static str {
        match self {
            Self::Qemu => "qemu",
            Self::Lxc => "lxc",
        }
    }
}

/// The address of a guest.
#[derive(Clone, Debug, PartialEq)]
pub struct Guest {
    pub kind: Kind,
    pub vmid: u32,
    pub node: String,
}

impl Guest {
    /// From `node/vmid` or a bare `vmid`, which leaves the node empty.
    pub fn parse(kind: Kind, id: &str) -> anyhow::Result<Self> {
        let (node, vmid) = id.split_once('/').unwrap_or(("", id));
        let vmid = vmid
            .trim()
            .parse()
            .ok()
            .filter(|vmid| (100..=999_999_999).contains(vmid));
        let vmid = vmid.ok_or_else(|| anyhow::anyhow!("{id:?} does not end in a guest's id"))?;
        Ok(Self {
            kind,
            vmid,
            node: node.trim().to_owned(),
        })
    }

    /// The path of one of its API calls.
    pub fn path(&self, tail: &[&str]) -> Vec<String> {
        let vmid = self.vmid.to_string();
        ["nodes", &self.node, self.kind.segment(), &vmid]
            .iter()
            .chain(tail)
            .map(|segment| segment.to_string())
            .collect()
    }

    /// Its name among HA's resources.
    pub fn ha_id(&self) -> String {
        match self.kind {
            Kind::Qemu => format!("vm:{}", self.vmid),
            Kind::Lxc => format!("ct:{}", self.vmid),
        }
    }

    /// Its name at the start of a sentence.
    pub fn title(&self) -> String {
        self.to_string().replacen("container", "Container", 1)
    }
}

impl From<&GuestRow> for Guest {
    fn from(row: &GuestRow) -> Self {
        Self {
            kind: match row.kind.as_str() {
                "lxc" => Kind::Lxc,
                _ => Kind::Qemu,
            },
            vmid: row.vmid,
            node: row.node.clone(),
        }
    }
}

impl fmt::Display for Guest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Qemu => write!(f, "VM {}", self.vmid),
            Kind::Lxc => write!(f, "container {}", self.vmid),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_id_parses_with_or_without_its_node(node in "[a-z0-9-]{1,8}", vmid in 100u32..=999_999_999) {
            let guest = Guest::parse(Kind::Qemu, &format!("{node}/{vmid}")).unwrap();
            prop_assert_eq!((guest.node, guest.vmid), (node, vmid));
            prop_assert_eq!(Guest::parse(Kind::Qemu, &format!(" {vmid} ")).unwrap().vmid, vmid);
        }

        #[test]
        fn any_other_text_is_refused_or_gives_a_valid_id(text in "[0-9a/ é-]{0,14}") {
            prop_assert!(Guest::parse(Kind::Lxc, &text).map_or(true, |guest| guest.vmid >= 100));
        }
    }
}
