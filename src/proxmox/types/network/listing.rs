//! A node's interfaces, and whether anyone has staged changes to them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pve::api::{Client, Fields, Request, Result};
use serde_json::Value as Json;

const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
/// Another Terraform run, or another provider alias, reloads its staged edits within this time.
const FOREIGN_PATIENCE: Duration = Duration::from_secs(2);
/// What is compared to notice another's edit. Proxmox itself adjusts some other settings of a port.
const TELLING: [&str; 10] = [
    "cidr",
    "cidr6",
    "gateway",
    "gateway6",
    "mtu",
    "comments",
    "bridge_ports",
    "bridge_vlan_aware",
    "slaves",
    "ovs_ports",
];

/// A node's interfaces as staged, less the bridges that the caller may not see.
pub struct Listing(Json);

impl Listing {
    pub async fn fetch(api: &Client, node: &str) -> Result<Self> {
        api.send_for_body(Request::get(["nodes", node, "network"]))
            .await
            .map(Self)
    }

    /// Gives edits that are about to be applied the time for that.
    pub async fn fetch_settled(api: &Client, node: &str) -> Result<Self> {
        let started = Instant::now();
        loop {
            let listing = Self::fetch(api, node).await?;
            if !listing.has_staged_changes() || started.elapsed() > FOREIGN_PATIENCE {
                return Ok(listing);
            }
            api.pause(BETWEEN_LOOKS).await?;
        }
    }

    pub fn interface(&self, name: &str) -> Option<&Json> {
        self.0["data"]
            .rows()
            .iter()
            .find(|row| row.text("iface") == name)
    }

    /// The interface that has this setting, of which a node has one.
    pub fn holder_of(&self, key: &str) -> Option<&Json> {
        let mut rows = self.0["data"].rows().iter();
        rows.find(|row| !row.text(key).is_empty())
    }

    pub fn staged_changes(&self) -> String {
        self.0.text("changes")
    }

    pub fn has_staged_changes(&self) -> bool {
        !self.staged_changes().is_empty()
    }

    /// Whether the two agree on every interface but `ours`.
    pub fn agrees_besides(&self, other: &Self, ours: &[&str]) -> bool {
        self.settings_besides(ours) == other.settings_besides(ours)
    }

    pub fn stages_removal_of(&self, name: &str) -> bool {
        self.0
            .text("changes")
            .contains(&format!("\n-iface {name} "))
    }

    fn settings_besides(&self, ours: &[&str]) -> BTreeMap<String, [Vec<String>; TELLING.len()]> {
        let words = |row: &Json, key| {
            let mut words: Vec<_> = row
                .text(key)
                .split_whitespace()
                .map(str::to_owned)
                .collect();
            words.sort();
            words
        };
        let rows = self.0["data"]
            .rows()
            .iter()
            .map(|row| (row.text("iface"), TELLING.map(|key| words(row, key))));
        rows.filter(|(name, _)| !ours.contains(&name.as_str()))
            .collect()
    }
}

/// The changes themselves are not quoted: the file may hold keys.
pub fn explain_staged_changes(node: &str) -> String {
    format!(
        "Node {node} has staged network changes that are not this run's, and a reload would apply them too. \
         Review them under System > Network. Then, as root on a node, apply or discard them:\n\n  \
         pvesh set /nodes/{node}/network\n  pvesh delete /nodes/{node}/network"
    )
}
