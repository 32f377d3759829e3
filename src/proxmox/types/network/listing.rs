//! A node's interfaces, and whether anyone has staged changes to them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pve::api::{Client, Fields, Request, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use crate::run::notes;
use crate::run::traces::Trace;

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
pub struct Listing {
    reply: Json,
    /// Names the node among all clusters.
    place: String,
}

/// The note, and the trace, that these very changes were staged from this folder with `reload = false`.
#[derive(PartialEq, Serialize, Deserialize)]
struct Deferred {
    deferred_on: String,
    /// A digest, since the file may hold keys.
    changes: String,
}

impl Listing {
    pub async fn fetch(api: &Client, node: &str) -> Result<Self> {
        let request = Request::get(["nodes", node, "network"]);
        let endpoints = Vec::from_iter(api.endpoints().iter().map(ToString::to_string));
        Ok(Self {
            reply: api.send_for_body(request).await?,
            place: format!("network of {node} at {}", endpoints.join(" ")),
        })
    }

    /// Gives edits that are about to be applied the time for that.
    pub async fn fetch_settled(api: &Client, node: &str) -> Result<Self> {
        let started = Instant::now();
        loop {
            let listing = Self::fetch(api, node).await?;
            if !listing.has_foreign_changes() || started.elapsed() > FOREIGN_PATIENCE {
                return Ok(listing);
            }
            api.pause(BETWEEN_LOOKS).await?;
        }
    }

    pub fn interface(&self, name: &str) -> Option<&Json> {
        self.reply["data"]
            .rows()
            .iter()
            .find(|row| row.text("iface") == name)
    }

    /// The interface that has this setting, of which a node has one.
    pub fn holder_of(&self, key: &str) -> Option<&Json> {
        let mut rows = self.reply["data"].rows().iter();
        rows.find(|row| !row.text(key).is_empty())
    }

    pub fn staged_changes(&self) -> String {
        self.reply.text("changes")
    }

    pub fn has_staged_changes(&self) -> bool {
        !self.staged_changes().is_empty()
    }

    fn as_deferred(&self) -> Deferred {
        Deferred {
            deferred_on: self.place.clone(),
            changes: hex::encode(Sha256::digest(self.staged_changes())),
        }
    }

    /// Call when all that is staged is ours, and is left for later.
    pub fn note_deferred(&self) {
        notes::leave(&self.as_deferred());
        Trace::of(&self.place).leave(&self.as_deferred());
    }

    pub fn has_foreign_changes(&self) -> bool {
        self.has_staged_changes()
            && !notes::has(&self.as_deferred())
            && Trace::of(&self.place).abandoned() != Some(self.as_deferred())
    }

    /// Whether the two agree on every interface but `ours`.
    pub fn agrees_besides(&self, other: &Self, ours: &[&str]) -> bool {
        self.settings_besides(ours) == other.settings_besides(ours)
    }

    pub fn stages_removal_of(&self, name: &str) -> bool {
        self.reply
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
        let rows = self.reply["data"]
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
        "Node {node} has staged network changes that this configuration is not known to have made, and a reload would apply them too. \
         Review them under System > Network. Then, as root on a node, apply or discard them:\n\n  \
         pvesh set /nodes/{node}/network\n  pvesh delete /nodes/{node}/network"
    )
}
