//! Everything that the cluster knows, in one value behind one mutex.

use crate::{
    access::Access,
    acme,
    backup::Backups,
    error::{Error, Result, die},
    faults::Fault,
    firewall::{Firewall, Scope},
    guest::{Controls, Guest, Kind},
    ha::Ha,
    jobs::Jobs,
    node::Node,
    options::{Options, Version},
    property::{self, Properties},
    router::Call,
    sdn::Sdn,
    section::Sections,
    storage::{self, Storage, Volume},
    tasks::Tasks,
};
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::{Instant, SystemTime, UNIX_EPOCH},
};

pub const NO_QUORUM: &str = "cluster not ready - no quorum?";

#[derive(Clone)]
pub struct Cluster {
    pub options: Options,
    pub directory: PathBuf,
    pub nodes: BTreeMap<String, Node>,
    pub quorate: bool,
    pub guests: BTreeMap<u32, Guest>,
    pub controls: Controls,
    pub pools: BTreeMap<String, Pool>,
    pub storages: BTreeMap<String, Storage>,
    /// Guests' disks. Files such as ISO images are on the real disk instead.
    pub volumes: Vec<Volume>,
    pub backups: Backups,
    pub access: Access,
    /// By the name of the file.
    pub acme_accounts: BTreeMap<String, acme::Account>,
    pub acme_plugins: Sections,
    pub ceph_pools: Sections,
    pub realms: Sections,
    pub metric_servers: Sections,
    pub datacenter: Properties,
    pub firewalls: BTreeMap<Scope, Firewall>,
    pub ha: Ha,
    pub jobs: Jobs,
    /// By kind: `pci`, `usb` and `dir`.
    pub mappings: BTreeMap<String, Sections>,
    pub sdn: Sdn,
    pub tasks: Tasks,
    /// Each guest as the status daemon last saw it.
    pub samples: BTreeMap<u32, Value>,
    sampled_at: Instant,
}

#[derive(Clone, Debug, Default)]
pub struct Pool {
    pub comment: Option<String>,
    pub guests: BTreeSet<u32>,
    pub storages: BTreeSet<String>,
}

impl Cluster {
    pub fn new(options: Options, directory: &Path) -> std::io::Result<Self> {
        let node = |number| (format!("pve{number}"), Node::default());
        Ok(Self {
            directory: directory.to_owned(),
            nodes: (1..=options.nodes).map(node).collect(),
            quorate: true,
            guests: BTreeMap::new(),
            controls: Controls::default(),
            pools: BTreeMap::new(),
            storages: storage::defaults(directory)?,
            volumes: Vec::new(),
            backups: Backups::default(),
            access: Access::new(options.version),
            acme_accounts: BTreeMap::new(),
            acme_plugins: Sections::new(),
            ceph_pools: Sections::new(),
            realms: Sections::new(),
            metric_servers: Sections::new(),
            datacenter: property::from_pairs(&[("keyboard", "en-us"), ("mac_prefix", "BC:24:11")]),
            firewalls: BTreeMap::new(),
            ha: Ha::default(),
            jobs: Jobs::default(),
            mappings: BTreeMap::new(),
            sdn: Sdn::default(),
            tasks: Tasks::default(),
            samples: BTreeMap::new(),
            sampled_at: Instant::now(),
            options,
        })
    }

    /// Catches up with the clock. Nothing runs in the background: whoever locks the cluster calls this.
    pub fn advance(&mut self) {
        if self.sampled_at.elapsed() >= self.options.status_interval {
            self.sample_status();
        }
        self.advance_tasks();
    }

    pub fn sample_status(&mut self) {
        self.samples = self
            .guests
            .iter()
            .map(|(vmid, guest)| (*vmid, guest.sample()))
            .collect();
        self.sampled_at = Instant::now();
    }

    pub fn is_pve8(&self) -> bool {
        self.options.version == Version::Pve8
    }

    /// A single node is in no cluster.
    pub fn is_standalone(&self) -> bool {
        self.nodes.len() == 1
    }

    pub fn is_online(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.online)
    }

    pub fn check_node_exists(&self, node: &str) -> Result<()> {
        if self.nodes.contains_key(node) {
            Ok(())
        } else {
            die(format!("no such cluster node '{node}'"))
        }
    }

    pub fn pool_of(&self, vmid: u32) -> Option<&str> {
        self.pools
            .iter()
            .find(|(_, pool)| pool.guests.contains(&vmid))
            .map(|(id, _)| id.as_str())
    }

    /// Removes a guest with its pool entry, ACLs and firewall, but not its volumes.
    pub fn remove_guest(&mut self, vmid: u32) {
        self.guests.remove(&vmid);
        self.firewalls.remove(&Scope::Guest(vmid));
        for pool in self.pools.values_mut() {
            pool.guests.remove(&vmid);
        }
        self.access.forget_path(&format!("/vms/{vmid}"));
    }

    /// Takes a guest's flock for a synchronous handler. While a task holds it the handler is run again from
    /// the top, so this comes before any change.
    pub fn lock_guest(&self, call: &Call, kind: Kind, vmid: u32) -> Result<()> {
        let timeout = || lock_timeout(&kind.lock_file(vmid));
        match call.fault {
            Some(Fault::HeldLock) => Err(timeout()),
            _ if self.tasks.holds_lock(vmid) => Err(Error {
                blocked: true,
                ..timeout()
            }),
            _ => Ok(()),
        }
    }

    /// Changes `user.cfg`, which also holds the pools. Any error becomes a 500 that starts with `failure`.
    pub fn edit_users(
        &mut self,
        call: &Call,
        failure: &str,
        edit: fn(&mut Self, &Call) -> Result<()>,
    ) -> Result<Value> {
        let outcome = self
            .lock_shared(call, "file-user_cfg")
            .and_then(|()| edit(self, call));
        outcome
            .map(|()| Value::Null)
            .map_err(|error| error.context(failure))
    }

    /// Takes a cluster-wide lock, such as `file-user_cfg`. Only an injected fault ever holds one.
    pub fn lock_shared(&self, call: &Call, name: &str) -> Result<()> {
        match call.fault {
            Some(Fault::HeldLock) => Err(shared_lock_timeout(name)),
            _ => Ok(()),
        }
    }
}

pub fn lock_timeout(file: &str) -> Error {
    Error::new(format!("can't lock file '{file}' - got timeout"))
}

pub fn shared_lock_timeout(name: &str) -> Error {
    Error::new(format!("cfs-lock '{name}' error: got lock request timeout"))
}

/// Seconds since the epoch.
pub fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |elapsed| elapsed.as_secs())
}
