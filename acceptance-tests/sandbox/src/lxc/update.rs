//! Changing a container's options. Unlike a VM's, the file is written only if every change succeeds.

use super::{
    options::{NIC, is_mount},
    privileges::check_change,
    runtime::check_bridge,
    volumes::{self, Mount},
};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::{
        Guest, Kind,
        checks::refuse_if,
        config::{Changes, options_of},
        disks::{storage_of, volume_in},
        formats::random_mac,
        types::{family, has_word},
    },
    params::split_list,
    property::{self, Properties},
    router::Call,
};
use serde_json::Value;

const ALWAYS_LIVE: &str = "cores cpulimit cpuunits description hookscript hostname lock memory net onboot protection startup swap tags unused";

pub fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let at = call.address(Kind::Lxc)?;
    let set = options_of(call, Kind::Lxc, &["delete", "digest", "revert"])?;
    let changes = Changes::new(Kind::Lxc, set, &call.list("delete"), &call.list("revert"))?;
    cluster.lock_guest(call, Kind::Lxc, at.vmid)?;
    let mut guest = cluster.guest(&at)?.clone();
    guest.check_unlocked()?;
    property::check_digest(call.get("digest"), &guest.digest())?;
    let removed = changes
        .delete
        .iter()
        .chain(&changes.revert)
        .map(|key| (key, None));
    for (key, value) in removed.chain(
        changes
            .set
            .iter()
            .map(|(key, value)| (key, Some(value.as_str()))),
    ) {
        check_change(cluster, call, &guest, key, value)?;
    }
    apply(cluster, &mut guest, &changes)?;
    cluster.save(guest);
    Ok(Value::Null)
}

pub fn apply(cluster: &mut Cluster, guest: &mut Guest, changes: &Changes) -> Result<()> {
    for key in &changes.revert {
        guest.pending.remove(key);
        guest.deleting.remove(key);
    }
    for key in &changes.delete {
        stage_deletion(guest, key)?;
    }
    for (key, value) in &changes.set {
        let value = checked_value(cluster, guest, key, value)?;
        guest.stage(key, value);
    }
    guest.drop_idle_changes();
    let mut keys = guest.changing();
    keys.retain(|key| {
        (changes.set.contains_key(key) || changes.delete.contains(key))
            && (!guest.running || is_live(guest, key))
    });
    let errors = apply_pending(cluster, guest, &keys);
    if errors.is_empty() {
        Ok(())
    } else {
        Err(Error::params(errors))
    }
}

fn stage_deletion(guest: &mut Guest, key: &str) -> Result<()> {
    match family(key) {
        _ if guest.get(key).is_none() && !guest.pending.contains_key(key) => return Ok(()),
        "memory" | "rootfs" | "ostype" => {
            return die(format!("unable to delete required option '{key}'"));
        }
        "unprivileged" => return die(format!("unable to delete read-only option: '{key}'")),
        "unused" | "mp" => {
            guest.check_unprotected(&format!("can't remove CT {} drive '{key}'", guest.vmid))?
        }
        _ => {}
    }
    guest.pending.remove(key);
    guest.deleting.insert(key.to_owned(), false);
    Ok(())
}

fn checked_value(cluster: &Cluster, guest: &Guest, key: &str, value: &str) -> Result<String> {
    match family(key) {
        "rootfs" | "mp" => {
            guest.check_unprotected(&format!("can't update CT {} drive '{key}'", guest.vmid))?;
            let mount = Mount::read(value);
            if mount.is_volume() {
                volumes::check_holds_containers(cluster, storage_of(mount.volume()))?;
            }
        }
        "net" => {
            // Only for this does a stopped container's bridge have to exist.
            let nic = NIC.read(value);
            if let Some(mtu) = nic.get("mtu").and_then(|mtu| mtu.parse::<u32>().ok()) {
                let most = cluster
                    .bridge_mtu(&guest.node, nic.get("bridge").map_or("", String::as_str))?;
                refuse_if(
                    mtu > most,
                    format!("{key}: MTU size '{mtu}' is bigger than bridge MTU '{most}'"),
                )?;
            }
        }
        "hookscript" => cluster.check_hookscript(&guest.node, value)?,
        "unprivileged" => return die(format!("unable to modify read-only option: '{key}'")),
        "nameserver" | "searchdomain" => return Ok(split_list(value).join(" ")),
        "tags" => return Ok(cluster.unique_tags(value)),
        _ => {}
    }
    Ok(value.to_owned())
}

fn is_live(guest: &Guest, key: &str) -> bool {
    has_word(ALWAYS_LIVE, family(key))
        || (matches!(family(key), "mp" | "dev") && guest.get(key).is_none())
}

/// Returns what went wrong, by option.
pub fn apply_pending(cluster: &mut Cluster, guest: &mut Guest, keys: &[String]) -> Properties {
    let mut errors = Properties::new();
    for key in keys {
        match prepare(cluster, guest, key) {
            Ok(()) => guest.commit(key),
            Err(error) if guest.running => {
                drop(errors.insert(key.clone(), format!("unable to hotplug {key}: {error}")))
            }
            Err(error) => drop(errors.insert(
                key.clone(),
                format!("unable to apply pending change {key} : {error}"),
            )),
        }
    }
    errors
}

/// Does the work that a change needs. A pending `storage:size` is allocated only here, and never for `rootfs`.
fn prepare(cluster: &mut Cluster, guest: &mut Guest, key: &str) -> Result<()> {
    let old_volume = guest.get(key).and_then(|old| volume_in(key, old));
    match (family(key), guest.pending.get(key).cloned(), &old_volume) {
        ("mp", Some(new), _) => {
            let stored = volumes::realize(cluster, guest, Mount::read(&new))?;
            guest.stage(key, stored);
        }
        ("net", Some(new), _) => {
            let nic = complete_nic(NIC.read(&new));
            if guest.running {
                check_bridge(cluster, guest, &nic)?;
            }
            guest.stage(key, nic);
        }
        ("unused", None, Some(volid))
            if cluster.owner_of(volid) == Some(guest.vmid) && !guest.needs(volid, key) =>
        {
            cluster.free_volume(&guest.node, volid)?
        }
        _ => {}
    }
    if let Some(volid) = old_volume.filter(|_| is_mount(key) && key != "rootfs") {
        guest.keep_unused(&volid);
    }
    Ok(())
}

/// A device sent without a MAC address gets a new one, even if it had one.
pub fn complete_nic(mut nic: Properties) -> String {
    nic.insert("type".to_owned(), "veth".to_owned());
    nic.entry("hwaddr".to_owned()).or_insert_with(random_mac);
    NIC.print(&nic)
}
