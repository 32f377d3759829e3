//! What the cluster holds at one moment, read from the sandbox and not through the provider.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pve_sandbox::{Sandbox, Volume};
use serde_json::{Value, json};

use crate::config::Kind;

pub const NODES: [&str; 3] = ["pve1", "pve2", "pve3"];
pub const GIB: u64 = 1 << 30;

/// An option that refers to a volume.
#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    pub key: String,
    /// The key, or the path of a mount point, whose number is the provider's to choose.
    pub place: String,
    pub volid: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    pub vmid: u32,
    pub kind: Kind,
    pub name: String,
    pub node: String,
    pub options: BTreeMap<String, String>,
    pub slots: Vec<Slot>,
    pub snapshots: BTreeMap<String, Vec<Slot>>,
    pub running: bool,
    pub boots: u32,
    /// Those that its firewall rules open.
    pub ports: Vec<String>,
}

impl Seen {
    fn read(pve: &Sandbox, vmid: u32) -> Self {
        let options = pve.guest_config(vmid);
        let kind = match options.contains_key("rootfs") {
            true => Kind::Container,
            false => Kind::Vm,
        };
        let name = options.get(kind.pick("name", "hostname"));
        let mut seen = Self {
            vmid,
            kind,
            name: name.cloned().unwrap_or_default(),
            node: pve.node_of(vmid),
            slots: slots(options.iter().map(|(key, value)| (key, value.as_str()))),
            options,
            snapshots: BTreeMap::new(),
            running: pve.is_running(vmid),
            boots: pve.boots(vmid),
            ports: Vec::new(),
        };
        for name in column(pve, &seen.path("/snapshot"), "name") {
            if name != "current" {
                let kept = get(pve, &seen.path(&format!("/snapshot/{name}/config")));
                let kept = kept.as_object().into_iter().flatten();
                let held = slots(kept.filter_map(|(key, value)| Some((key, value.as_str()?))));
                seen.snapshots.insert(name, held);
            }
        }
        seen.ports = column(pve, &seen.path("/firewall/rules"), "dport");
        seen
    }

    pub fn path(&self, tail: &str) -> String {
        let Self { node, vmid, .. } = self;
        let kind = self.kind.pick("qemu", "lxc");
        format!("/nodes/{node}/{kind}/{vmid}{tail}")
    }

    pub fn is_on(&self, option: &str) -> bool {
        self.options.get(option).is_some_and(|value| value == "1")
    }

    pub fn at(&self, place: &str) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.place == place)
    }

    pub fn service(&self) -> String {
        format!("{}:{}", self.kind.pick("vm", "ct"), self.vmid)
    }
}

fn slots<'a>(options: impl Iterator<Item = (&'a String, &'a str)>) -> Vec<Slot> {
    let slot = |(key, value): (&String, &str)| {
        let family = key.trim_end_matches(|c: char| c.is_ascii_digit());
        let families = ["scsi", "virtio", "rootfs", "mp", "unused", "vmstate"];
        let mut fields = value.split(',');
        let volid = fields.next().filter(|_| families.contains(&family))?;
        let path = fields.find_map(|field| field.strip_prefix("mp="));
        Some(Slot {
            key: key.clone(),
            place: path.unwrap_or(key).to_owned(),
            volid: volid.to_owned(),
        })
    };
    options.filter_map(slot).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub struct World {
    pub guests: BTreeMap<u32, Seen>,
    pub volumes: Vec<Volume>,
    /// What Proxmox may delete along with a guest.
    pub ties: BTreeSet<Tie>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tie {
    pub vmid: u32,
    pub kind: TieKind,
    /// Of the rule, the user or the job.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TieKind {
    HaEntry,
    HaRule,
    Grant,
    Backup,
    Replication,
}

impl World {
    pub fn read(pve: &Sandbox) -> Self {
        rest(pve);
        let vmids = pve.vmids().into_iter();
        Self {
            guests: vmids.map(|vmid| (vmid, Seen::read(pve, vmid))).collect(),
            volumes: pve.volumes(),
            ties: ties(pve),
        }
    }

    pub fn named(&self, name: &str) -> Option<&Seen> {
        self.guests.values().find(|guest| guest.name == name)
    }

    pub fn volume(&self, node: &str, volid: &str) -> Option<&Volume> {
        self.volumes.iter().find(|volume| {
            volume.volid == volid && volume.node.as_deref().is_none_or(|own| own == node)
        })
    }

    pub fn volume_at(&self, guest: &Seen, place: &str) -> Option<&Volume> {
        self.volume(&guest.node, &guest.at(place)?.volid)
    }

    pub fn has_data(&self, data: u64) -> bool {
        self.volumes.iter().any(|volume| volume.data == data)
    }

    /// A sentence for each reference to a volume that is not there.
    pub fn broken_references(&self) -> Vec<String> {
        let mut broken = Vec::new();
        for guest in self.guests.values() {
            let kept = guest.snapshots.iter();
            let sections = kept.map(|(name, slots)| (format!("snapshot {name} of "), slots));
            for (section, slots) in sections.chain([(String::new(), &guest.slots)]) {
                for Slot { key, volid, .. } in slots {
                    if self.volume(&guest.node, volid).is_none() {
                        let vmid = guest.vmid;
                        broken.push(format!(
                            "{key} of {section}guest {vmid} refers to {volid}, which is gone"
                        ));
                    }
                }
            }
        }
        broken
    }
}

fn ties(pve: &Sandbox) -> BTreeSet<Tie> {
    let mut ties = BTreeSet::new();
    for (kind, path, name, guests) in [
        (TieKind::HaEntry, "/cluster/ha/resources", "sid", "sid"),
        (TieKind::HaRule, "/cluster/ha/rules", "rule", "resources"),
        (TieKind::Grant, "/access/acl", "ugid", "path"),
        (TieKind::Backup, "/cluster/backup", "id", "vmid"),
        (TieKind::Replication, "/cluster/replication", "id", "guest"),
    ] {
        for row in get(pve, path).as_array().into_iter().flatten() {
            let guests = row[guests].to_string();
            let numbers = guests.split(|c: char| !c.is_ascii_digit());
            for vmid in numbers.filter_map(|number| number.parse().ok()) {
                let name = row[name].as_str().unwrap_or_default().to_owned();
                ties.insert(Tie { vmid, kind, name });
            }
        }
    }
    ties
}

pub fn rest(pve: &Sandbox) {
    assert!(pve.wait_for_tasks(Duration::from_secs(60)));
}

/// Takes every guest from the HA manager, so that a call acts at once and reports its own outcome.
pub fn suspend_ha(pve: &Sandbox) {
    for sid in column(pve, "/cluster/ha/resources", "sid") {
        let path = format!("/cluster/ha/resources/{sid}");
        pve.api("PUT", &path, json!({ "state": "ignored" }))
            .unwrap();
    }
}

fn get(pve: &Sandbox, path: &str) -> Value {
    pve.api("GET", path, Value::Null)
        .unwrap_or_else(|error| panic!("GET {path}: {error}"))
}

/// One field of each row of a list.
pub fn column(pve: &Sandbox, path: &str, field: &str) -> Vec<String> {
    let rows = get(pve, path);
    let rows = rows.as_array().into_iter().flatten();
    rows.map(|row| row[field].as_str().unwrap_or_default().to_owned())
        .collect()
}
