//! What the cluster holds about a VM or a container, and the calls that work alike on both.

pub mod checks;
pub mod config;
mod controls;
pub mod destroy;
pub mod disks;
pub mod features;
pub mod files;
pub mod formats;
mod local_volumes;
pub mod migrate;
pub mod network;
pub mod power;
pub mod snapshots;
pub mod status;
pub mod types;

pub use controls::{Agent, Controls};

use crate::{
    cluster::Cluster,
    error::{Error, Result},
    property::Properties,
    router::Call,
};
use std::{collections::BTreeMap, time::Instant};

/// The ACL path of the guest that a request names.
pub const GUEST: &str = "/vms/{vmid}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Qemu,
    Lxc,
}

impl Kind {
    pub fn pick<T>(self, qemu: T, lxc: T) -> T {
        match self {
            Kind::Qemu => qemu,
            Kind::Lxc => lxc,
        }
    }

    /// As in API paths and in the `type` of a resource.
    pub fn as_str(self) -> &'static str {
        self.pick("qemu", "lxc")
    }

    /// As in messages.
    pub fn noun(self) -> &'static str {
        self.pick("VM", "CT")
    }

    /// The type of a task, such as `qmstart` for `start`.
    pub fn task(self, verb: &str) -> String {
        match (self, verb) {
            (Kind::Qemu, "migrate") => "qmigrate".to_owned(),
            _ => format!("{}{verb}", self.pick("qm", "vz")),
        }
    }

    pub fn lock_file(self, vmid: u32) -> String {
        match self {
            Kind::Qemu => format!("/var/lock/qemu-server/lock-{vmid}.conf"),
            Kind::Lxc => format!("/run/lock/lxc/pve-config-{vmid}.lock"),
        }
    }

    fn options(self) -> &'static types::Options {
        self.pick(&crate::qemu::OPTIONS, &crate::lxc::OPTIONS)
    }
}

#[derive(Clone, Debug)]
pub struct Guest {
    pub vmid: u32,
    pub kind: Kind,
    pub node: String,
    pub config: Properties,
    pub pending: Properties,
    /// Options whose deletion is pending, each with whether it was forced.
    pub deleting: BTreeMap<String, bool>,
    pub snapshots: BTreeMap<String, Properties>,
    /// What the disks held at each snapshot, oldest first.
    pub contents: Vec<snapshots::Contents>,
    pub running: bool,
    pub paused: bool,
    pub boots: u32,
    pub booted_at: Instant,
    /// The options that the cloud-init image was last built from.
    pub cloud_init: Option<Properties>,
    pub system: files::System,
}

impl Guest {
    /// A guest whose configuration is nothing but a lock, which is how a VMID is claimed.
    pub fn claimed(kind: Kind, vmid: u32, node: &str, lock: &str) -> Self {
        Self {
            vmid,
            kind,
            node: node.to_owned(),
            config: [("lock".to_owned(), lock.to_owned())].into(),
            pending: Properties::new(),
            deleting: BTreeMap::new(),
            snapshots: BTreeMap::new(),
            contents: Vec::new(),
            running: false,
            paused: false,
            boots: 0,
            booted_at: Instant::now(),
            cloud_init: None,
            system: files::System::default(),
        }
    }

    /// The value in effect, whatever is pending.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(String::as_str)
    }

    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.config.insert(key.to_owned(), value.into());
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key) == Some("1")
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.parse().ok()
    }
}

/// Names a guest as a request does: one that has left the node is as absent as one that was destroyed.
#[derive(Clone)]
pub struct Address {
    pub kind: Kind,
    pub node: String,
    pub vmid: u32,
}

impl Call {
    pub fn address(&self, kind: Kind) -> Result<Address> {
        Ok(Address {
            kind,
            node: self.node().to_owned(),
            vmid: self.vmid()?,
        })
    }

    /// A copy for a task, which checks privileges and reads parameters after the reply has gone.
    pub fn for_task(&self) -> Call {
        Call {
            user: self.user.clone(),
            params: self.params.clone(),
            internal: self.internal,
            ..Call::from_root(&self.received_by)
        }
    }

    /// For what one of the cluster's own daemons does as a result of this call.
    pub fn by_daemon(&self) -> Call {
        Call {
            internal: self.internal,
            ..Call::from_root(&self.received_by)
        }
    }

    fn from_root(node: &str) -> Call {
        Call {
            user: crate::access::ROOT.to_owned(),
            params: Default::default(),
            received_by: node.to_owned(),
            internal: false,
            fault: None,
            upload: None,
            template: Default::default(),
            extras: Default::default(),
        }
    }
}

impl Cluster {
    pub fn guest(&self, at: &Address) -> Result<&Guest> {
        let Address { kind, node, vmid } = at;
        let found = self
            .guests
            .get(vmid)
            .filter(|guest| guest.kind == *kind && guest.node == *node);
        found.ok_or_else(|| {
            let directory = kind.pick("qemu-server", "lxc");
            Error::new(format!(
                "Configuration file 'nodes/{node}/{directory}/{vmid}.conf' does not exist"
            ))
        })
    }

    /// The call that asks whether a VM runs has its own words for one that is not there.
    pub fn check_present(&self, at: &Address) -> Result<()> {
        checks::refuse_if(
            at.kind == Kind::Qemu && self.guest(at).is_err(),
            format!(
                "unable to find configuration file for VM {} on node '{}'",
                at.vmid, at.node
            ),
        )
    }

    pub fn is_running(&self, at: &Address) -> bool {
        self.guest(at).is_ok_and(|guest| guest.running)
    }

    /// Changes a guest. What `change` did before it failed stays done, as Proxmox writes option by option.
    pub fn edit<T>(
        &mut self,
        at: &Address,
        change: impl FnOnce(&mut Cluster, &mut Guest) -> Result<T>,
    ) -> Result<T> {
        let mut guest = self.guest(at)?.clone();
        let outcome = change(self, &mut guest);
        self.save(guest);
        outcome
    }

    /// Changes a guest and the storages, or on failure neither.
    pub fn edit_atomically<T>(
        &mut self,
        at: &Address,
        change: impl FnOnce(&mut Cluster, &mut Guest) -> Result<T>,
    ) -> Result<T> {
        let (mut guest, volumes) = (self.guest(at)?.clone(), self.volumes.clone());
        let outcome = change(self, &mut guest);
        match outcome {
            Ok(_) => self.save(guest),
            Err(_) => self.volumes = volumes,
        }
        outcome
    }

    pub fn save(&mut self, mut guest: Guest) {
        guest.normalize();
        self.guests.insert(guest.vmid, guest);
    }

    pub fn clear_lock(&mut self, vmid: u32) {
        self.guests
            .entry(vmid)
            .and_modify(|guest| drop(guest.config.remove("lock")));
    }

    pub fn join_pool(&mut self, vmid: u32, pool: Option<&str>) {
        if let Some(pool) = pool.and_then(|pool| self.pools.get_mut(pool)) {
            pool.guests.insert(vmid);
        }
    }
}
