//! Moving a guest and its local volumes to another node.

use super::{
    Address, Guest, Kind,
    checks::refuse_if,
    disks::{storage_of, volumes_in},
    power::ask_ha,
};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    ha::Order,
    router::Call,
    tasks::{Log, Task},
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Migration {
    pub target: String,
    /// Where each storage's volumes go. The empty key is for the storages not named, and no entry keeps the storage.
    storages: BTreeMap<String, String>,
}

impl Migration {
    pub fn new(cluster: &Cluster, call: &Call, kind: Kind) -> Result<Self> {
        let target = call.required("target")?.to_owned();
        if target == call.node() {
            return Err(Error::param("target", "target is local node."));
        }
        cluster.check_node_exists(&target)?;
        let mut storages = BTreeMap::new();
        for entry in call
            .list(kind.pick("targetstorage", "target-storage"))
            .into_iter()
            .filter(|entry| *entry != "1")
        {
            let (from, to) = entry.split_once(':').unwrap_or(("", entry));
            cluster.check_guest(call, call.vmid()?, None, &["VM.Config.Disk"])?;
            let holds = cluster
                .storage_on(&target, to)?
                .holds(kind.pick("images", "rootdir"));
            cluster.check_may_allocate(call, to)?;
            refuse_if(
                !holds,
                format!(
                    "storage '{to}' does not support {}",
                    kind.pick("vm images", "CT rootdirs")
                ),
            )?;
            storages.insert(from.to_owned(), to.to_owned());
        }
        Ok(Self { target, storages })
    }

    fn storage_for<'a>(&'a self, volid: &'a str) -> &'a str {
        let source = storage_of(volid);
        self.storages
            .get(source)
            .or_else(|| self.storages.get(""))
            .map_or(source, String::as_str)
    }

    pub fn check_storages(&self, cluster: &Cluster, guest: &Guest) -> Result<()> {
        guest.all_volumes().iter().try_for_each(|volid| {
            let id = if cluster.is_shared(volid) {
                storage_of(volid)
            } else {
                self.storage_for(volid)
            };
            cluster.check_takes(&self.target, id, guest, volid)
        })
    }

    pub fn spawn(self, cluster: &mut Cluster, call: &Call, at: Address) -> Result<Value> {
        let caller = call.for_task();
        if cluster.is_ha_managed(at.vmid) {
            return ask_ha(cluster, call, at, "migrate", Order::Migrate(self.target));
        }
        let (vmid, source, migration) = (at.vmid, at.clone(), self.clone());
        Task::new(&at.node, &at.kind.task("migrate"), vmid)
            .on_start(move |cluster, log| {
                cluster.edit(&source, |cluster, guest| {
                    migration.check(cluster, &caller, guest, log)?;
                    guest.set("lock", "migrate");
                    Ok(())
                })
            })
            .on_end(move |cluster, log| {
                cluster.clear_lock(vmid);
                cluster.edit_atomically(&at, |cluster, guest| self.carry_out(cluster, guest, log))
            })
            .on_failure(move |cluster| cluster.clear_lock(vmid))
            .spawn(cluster, call)
    }

    /// The HA manager is told nothing but the node. It migrates a VM live, with its local disks and devices.
    pub fn by_ha(
        target: &str,
        cluster: &mut Cluster,
        guest: &mut Guest,
        log: &mut Log,
    ) -> Result<()> {
        let mut call = Call::from_root(&guest.node);
        call.params
            .add_json(&json!({ "with-local-disks": 1, "force": 1 }));
        let migration = Migration {
            target: target.to_owned(),
            storages: BTreeMap::new(),
        };
        migration.check(cluster, &call, guest, log)?;
        migration.carry_out(cluster, guest, log)
    }

    /// The reason is only in the task's log.
    fn check(&self, cluster: &Cluster, call: &Call, guest: &Guest, log: &mut Log) -> Result<()> {
        guest.check_unlocked()?;
        let outcome = refuse_if(
            !cluster.is_online(&self.target) || cluster.controls.of(guest.vmid).fails_to_migrate,
            "Can't connect to destination address using public key",
        )
        .and_then(|()| self.check_storages(cluster, guest))
        .and_then(|()| match guest.kind {
            Kind::Qemu => crate::qemu::check_can_migrate(cluster, call, guest, &self.target),
            Kind::Lxc => crate::lxc::check_can_migrate(call, guest),
        })
        .and_then(|()| cluster.check_volumes_can_leave(guest, &self.target));
        outcome.or_else(|error| {
            log.line(format!(
                "ERROR: migration aborted (duration 00:00:00): {error}"
            ));
            die("migration aborted")
        })
    }

    fn carry_out(&self, cluster: &mut Cluster, guest: &mut Guest, log: &mut Log) -> Result<()> {
        let restarts = guest.kind == Kind::Lxc && guest.running;
        if restarts {
            cluster.halt(guest);
        }
        let source = std::mem::replace(&mut guest.node, self.target.clone());
        cluster.bring_volumes(guest, &source, |volid| self.storage_for(volid).to_owned())?;
        if restarts {
            cluster.boot(guest, log)?;
        }
        log.line("migration finished successfully (duration 00:00:00)");
        Ok(())
    }
}

pub fn local_volumes(cluster: &Cluster, guest: &Guest) -> Vec<(String, String)> {
    let mut volumes = volumes_in(&guest.config);
    volumes.retain(|(_, volid)| !cluster.is_shared(volid));
    volumes
}

/// `POST /cluster/ha/resources/{sid}/migrate`, which starts no task of the caller's.
pub fn migrate_resource(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (sid, target) = (call.required("sid")?, call.required("node")?);
    let vmid = sid.rsplit(':').next().and_then(|vmid| vmid.parse().ok());
    let Some(guest) = vmid
        .filter(|vmid| cluster.ha_state(*vmid).is_some())
        .and_then(|vmid| cluster.guests.get(&vmid))
    else {
        return die(format!("resource '{sid}' is not HA managed"));
    };
    if guest.node != target {
        let vmid = guest.vmid;
        cluster.tell_ha(call, vmid, Order::Migrate(target.to_owned()))?;
    }
    Ok(if cluster.is_pve8() {
        Value::Null
    } else {
        json!({ "sid": sid, "requested-node": target })
    })
}

impl Cluster {
    /// Puts a guest on a node with no checks, and its disks with it, as if they had been replicated there.
    pub fn relocate_guest(&mut self, vmid: u32, node: &str) {
        let Some(guest) = self.guests.get_mut(&vmid) else {
            return;
        };
        let source = Some(std::mem::replace(&mut guest.node, node.to_owned()));
        for volume in self
            .volumes
            .iter_mut()
            .filter(|volume| volume.owner == Some(vmid) && volume.node == source)
        {
            volume.node = Some(node.to_owned());
        }
    }
}
