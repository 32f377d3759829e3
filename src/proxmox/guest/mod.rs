//! What VMs and containers share: settings, finding them, power, ids, pools and moves.

pub mod announce;
mod claim;
pub mod cloning;
pub mod common;
mod destroy;
pub mod job;
mod locate;
mod placement;
mod power;
mod removal;
pub mod rights;
pub mod settings;
mod sighting;
mod stranded;
mod vmid;

use std::fmt;
use std::time::Duration;

use tfplugin::{Diagnostic, Value};

pub use claim::{Claim, Marker, Remains, own};
pub use destroy::Teardown;
pub use locate::{Found, Lookup};
pub use placement::{Placement, plan_node, plan_pool};
pub use power::Stop;
pub use sighting::{Moment, is_routable};
pub use vmid::{Reservations, announce_id};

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
    /// From a state's `id` (bpg once stored -1 in `vm_id`) and `node_name`.
    pub fn of_state(kind: Kind, state: &Value) -> anyhow::Result<Self> {
        Self::parse(kind, state["id"].text()).map(|guest| Self {
            node: state["node_name"].text().to_owned(),
            ..guest
        })
    }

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

    /// The error for an id that has passed to another guest.
    pub fn replaced_by_stranger(&self, evidence: &str) -> Diagnostic {
        let detail = format!(
            "{evidence} The guest that has the id now was not touched.\n\n\
             To forget the old one, so that the next apply makes a new one (under another `vm_id`):\n\n  terraform state rm <address>\n\n\
             To manage the present one instead, follow that with:\n\n  terraform import <address> {}/{}",
            self.node, self.vmid
        );
        Diagnostic::error(
            format!("Id {} now belongs to a different guest", self.vmid),
            detail,
        )
        .at("vm_id")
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

/// A `timeout_*` attribute; `fallback` seconds where a state has none.
pub fn timeout(object: &Value, name: &str, fallback: u64) -> Duration {
    let seconds = object[name]
        .as_int()
        .and_then(|seconds| u64::try_from(seconds).ok())
        .filter(|seconds| *seconds > 0);
    Duration::from_secs(seconds.unwrap_or(fallback))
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
