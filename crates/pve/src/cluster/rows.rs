//! The rows of the cluster's lists. Proxmox leaves out fields that the caller may not see, or that
//! a node has not reported, so each has a value for that case.

use std::time::{Duration, SystemTime};

use serde_json::Value as Json;

use crate::api::Fields;
use crate::ids::split_list;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeStatus {
    Online,
    Offline,
    Unknown,
}

/// The figures need `Sys.Audit` on the node.
#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub status: NodeStatus,
    pub fingerprint: String,
    pub support_level: String,
    pub cpus: Option<i64>,
    /// From 0 to 1.
    pub cpu_load: f64,
    pub memory: i64,
    pub memory_used: i64,
    pub uptime: i64,
}

impl From<&Json> for Node {
    fn from(row: &Json) -> Self {
        Self {
            name: row.text("node"),
            status: match row.text("status").as_str() {
                "online" => NodeStatus::Online,
                "offline" => NodeStatus::Offline,
                _ => NodeStatus::Unknown,
            },
            fingerprint: row.text("ssl_fingerprint"),
            support_level: row.text("level"),
            cpus: row.int("maxcpu"),
            cpu_load: row.float("cpu").unwrap_or(0.0),
            memory: row.int("maxmem").unwrap_or(0),
            memory_used: row.int("mem").unwrap_or(0),
            uptime: row.int("uptime").unwrap_or(0),
        }
    }
}

/// A storage as one node has it. Space is in bytes.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    pub id: String,
    /// Such as `dir` or `lvmthin`.
    pub kind: String,
    pub content: Vec<String>,
    pub is_enabled: bool,
    pub is_active: bool,
    pub is_shared: bool,
    pub total: i64,
    pub used: i64,
    pub available: i64,
    pub used_fraction: f64,
}

impl From<&Json> for Storage {
    fn from(row: &Json) -> Self {
        Self {
            id: row.text("storage"),
            kind: row.text("type"),
            content: split_list(&row.text("content"))
                .map(str::to_owned)
                .collect(),
            is_enabled: row.int("enabled") != Some(0),
            is_active: row.flag("active"),
            is_shared: row.flag("shared"),
            total: row.int("total").unwrap_or(0),
            used: row.int("used").unwrap_or(0),
            available: row.int("avail").unwrap_or(0),
            used_fraction: row.float("used_fraction").unwrap_or(0.0),
        }
    }
}

impl Storage {
    pub fn takes(&self, content: &str) -> bool {
        self.content.iter().any(|allowed| allowed == content)
    }

    /// The command that lets it take `content` too. The list that it gives replaces the present one.
    pub fn command_to_take(&self, content: &str) -> String {
        let kept = self
            .content
            .iter()
            .map(String::as_str)
            .filter(|kind| *kind != "none");
        let mut kinds = Vec::from_iter(kept.chain([content]));
        kinds.sort_unstable();
        format!("pvesm set {} --content {}", self.id, kinds.join(","))
    }
}

/// Whether a node's list of storages has this one, enabled.
pub fn lists_storage(storages: &[Storage], id: &str) -> bool {
    storages
        .iter()
        .any(|storage| storage.id == id && storage.is_enabled)
}

/// A VM or a container. Only the cluster's list tells `node`, `kind`, `pool` and what HA does.
#[derive(Clone, Debug)]
pub struct GuestRow {
    pub vmid: u32,
    pub node: String,
    /// `qemu` or `lxc`.
    pub kind: String,
    pub name: String,
    /// `running`, `stopped` or `unknown`.
    pub status: String,
    pub tags: Vec<String>,
    pub pool: String,
    pub is_template: bool,
    pub is_under_ha: bool,
    /// It is under HA, and its entry's state is not `ignored`.
    pub is_ha_managed: bool,
    /// By this machine's clock, and up to a second late.
    pub started_at: Option<SystemTime>,
}

impl GuestRow {
    /// `None` for a row that names no guest.
    pub fn parse(row: &Json) -> Option<Self> {
        Some(Self {
            vmid: u32::try_from(row.int("vmid")?).ok()?,
            node: row.text("node"),
            kind: row.text("type"),
            name: row.text("name"),
            status: row.text("status"),
            tags: split_list(&row.text("tags")).map(str::to_owned).collect(),
            pool: row.text("pool"),
            is_template: row.flag("template"),
            is_under_ha: !row.text("hastate").is_empty(),
            is_ha_managed: !["", "ignored"].contains(&row.text("hastate").as_str()),
            started_at: row.int("uptime").and_then(|uptime| {
                SystemTime::now().checked_sub(Duration::from_secs(uptime.try_into().ok()?))
            }),
        })
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|held| held.eq_ignore_ascii_case(tag))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_may_come_as_text_and_fields_may_be_missing() {
        let storage = Storage::from(&json!({"storage": "a", "content": "none", "total": "7"}));
        assert!(storage.is_enabled && !storage.is_active && storage.total == 7);
        assert_eq!(storage.command_to_take("iso"), "pvesm set a --content iso");
        assert_eq!(Node::from(&json!(null)).status, NodeStatus::Unknown);
        let guest = GuestRow::parse(&json!({"vmid": "100", "tags": "a;B"})).unwrap();
        assert!(guest.vmid == 100 && guest.has_tag("b") && !guest.is_under_ha);
        assert!(GuestRow::parse(&json!({"vmid": -1})).is_none());
    }
}
