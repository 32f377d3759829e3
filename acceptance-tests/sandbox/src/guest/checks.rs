//! The refusals that many calls share.

use super::{Address, Guest, Kind, formats::are_ssh_keys};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    property::Properties,
    router::Call,
};

impl Guest {
    pub fn check_unlocked(&self) -> Result<()> {
        match self.get("lock") {
            Some(lock) => die(format!("{} is locked ({lock})", self.kind.noun())),
            None => Ok(()),
        }
    }

    /// Lets `skiplock` through, which [`root_only`] must have vetted.
    pub fn check_unlocked_for(&self, call: &Call) -> Result<()> {
        if call.flag("skiplock") {
            Ok(())
        } else {
            self.check_unlocked()
        }
    }

    pub fn check_unprotected(&self, refusal: &str) -> Result<()> {
        refuse_if(
            self.is_on("protection"),
            format!("{refusal} - protection mode enabled"),
        )
    }

    pub fn check_can_become_template(&self) -> Result<()> {
        let noun = self.kind.noun();
        self.check_unlocked()?;
        refuse_if(
            !self.snapshots.is_empty(),
            format!("unable to create template, because {noun} contains snapshots"),
        )?;
        let subject = self.kind.pick("VM", "the CT");
        refuse_if(
            self.running,
            format!("you can't convert a {noun} to template if {subject} is running"),
        )
    }
}

pub fn refuse_if(condition: bool, message: impl Into<String>) -> Result<()> {
    if condition { die(message) } else { Ok(()) }
}

pub fn root_only(call: &Call, parameters: &[&str]) -> Result<()> {
    match parameters
        .iter()
        .find(|name| call.flag(name) && !call.is_root())
    {
        Some(name) => Err(Error::param(name, "Only root may use this option.")),
        None => Ok(()),
    }
}

pub fn check_ssh_keys(keys: &str) -> Result<()> {
    refuse_if(!are_ssh_keys(keys), "SSH public key validation error")
}

/// The permission that a clone declares.
pub fn may_clone(cluster: &Cluster, call: &Call) -> Result<()> {
    let on = |root: &str, key: &str| format!("/{root}/{}", call.get(key).unwrap_or_default());
    cluster.check(call, &on("vms", "vmid"), &["VM.Clone"])?;
    let in_pool = call.has("pool") && cluster.may(call, &on("pool", "pool"), &["VM.Allocate"]);
    if in_pool || cluster.may(call, &on("vms", "newid"), &["VM.Allocate"]) {
        Ok(())
    } else {
        Err(Error::denied())
    }
}

/// A VMID for a new guest.
pub fn new_vmid(call: &Call, key: &str) -> Result<u32> {
    let text = call.required(key)?;
    let vmid = text
        .parse()
        .ok()
        .filter(|vmid| (100..=999_999_999).contains(vmid));
    vmid.ok_or_else(|| {
        Error::param(
            key,
            "invalid format - value does not look like a valid VM ID",
        )
    })
}

impl Cluster {
    pub fn check_pool_exists(&self, pool: Option<&str>) -> Result<()> {
        match pool {
            Some(pool) if !self.pools.contains_key(pool) => {
                Err(Error::forbidden(format!("pool '{pool}' does not exist")))
            }
            _ => Ok(()),
        }
    }

    pub fn check_may_create(&self, call: &Call, vmid: u32) -> Result<()> {
        self.check_pool_exists(call.get("pool"))?;
        self.check_guest(call, vmid, call.get("pool"), &["VM.Allocate"])
            .map_err(|_| Error::denied())
    }

    pub fn check_vmid_unused(&self, vmid: u32) -> Result<()> {
        match self.guests.get(&vmid) {
            Some(other) => die(format!(
                "{} {vmid} already exists on node '{}'",
                other.kind.noun(),
                other.node
            )),
            None => Ok(()),
        }
    }

    pub fn claim(&mut self, at: &Address, lock: &str) -> Result<()> {
        self.check_vmid_unused(at.vmid)?;
        self.guests
            .insert(at.vmid, Guest::claimed(at.kind, at.vmid, &at.node, lock));
        Ok(())
    }

    pub fn check_may_allocate(&self, call: &Call, storage: &str) -> Result<()> {
        self.check(
            call,
            &format!("/storage/{storage}"),
            &["Datastore.AllocateSpace"],
        )
    }

    pub fn check_bridge_exists(&self, node: &str, bridge: &str) -> Result<()> {
        refuse_if(
            !self.has_bridge(node, bridge) && self.zone_of_vnet(node, bridge).is_none(),
            format!("bridge '{bridge}' does not exist"),
        )
    }

    /// SDN.Use on a network device's bridge, or on each of its VLANs.
    pub fn check_bridge_access(&self, call: &Call, nic: &Properties) -> Result<()> {
        let Some(bridge) = nic.get("bridge") else {
            return Ok(());
        };
        let path = format!("/sdn/zones/localnetwork/{bridge}");
        let vlans: Vec<&str> = ["tag", "trunks"]
            .iter()
            .filter_map(|key| nic.get(*key))
            .flat_map(|list| list.split([';', '-']))
            .collect();
        if vlans.is_empty() {
            return self.check(call, &path, &["SDN.Use"]);
        }
        vlans
            .iter()
            .try_for_each(|vlan| self.check(call, &format!("{path}/{vlan}"), &["SDN.Use"]))
    }

    /// The node that a clone is to end on, if it is not the source's.
    pub fn clone_target<'a>(&self, call: &'a Call, kind: Kind) -> Result<Option<&'a str>> {
        self.check_pool_exists(call.get("pool"))?;
        let target = call
            .get("target")
            .filter(|target| *target != call.node() && *target != "localhost");
        target.map_or(Ok(()), |target| self.check_node_exists(target))?;
        if let Some(id) = call.get("storage") {
            let storage = self.storage_on(call.node(), id)?;
            if kind == Kind::Qemu {
                self.check_holds_images(id)?;
            }
            if let Some(target) = target {
                self.storage_on(target, id)?;
                refuse_if(
                    !storage.is_shared(),
                    format!("can't clone to non-shared storage '{id}'"),
                )?;
            }
        }
        Ok(target)
    }

    pub fn check_holds_images(&self, id: &str) -> Result<()> {
        if self.storage(id)?.holds("images") {
            return Ok(());
        }
        Err(Error::param(
            "storage",
            format!("storage '{id}' does not support vm images"),
        ))
    }

    pub fn check_hookscript(&self, node: &str, volid: &str) -> Result<()> {
        use std::os::unix::fs::PermissionsExt;
        refuse_if(
            self.content_of(volid)? != "snippets",
            format!("'{volid}' is not in the snippets directory"),
        )?;
        let Some(path) = self.volume(node, volid).ok().and_then(|script| script.path) else {
            return die(format!("script '{volid}' does not exist"));
        };
        refuse_if(
            path.metadata()?.permissions().mode() & 0o111 == 0,
            format!("script '{volid}' is not executable"),
        )
    }
}
