//! What keeps a VM on its node.

use super::{
    drive::{Drive, is_drive},
    nic,
    options::{HOSTPCI, USB, VIRTIOFS},
};
use crate::{
    cluster::Cluster,
    error::Result,
    guest::{
        Guest, Kind,
        checks::{refuse_if, root_only},
        disks::{storage_of, volumes_in},
        migrate::{Migration, local_volumes},
        types::family,
    },
    router::Call,
};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

pub fn migrate(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (at, migration) = (
        call.address(Kind::Qemu)?,
        Migration::new(cluster, call, Kind::Qemu)?,
    );
    root_only(call, &["force", "migration_type", "migration_network"])?;
    let guest = cluster.guest(&at)?;
    guest.check_unlocked()?;
    refuse_if(
        guest.running && !call.flag("online"),
        "can't migrate running VM without --online",
    )?;
    migration.check_storages(cluster, guest)?;
    migration.spawn(cluster, call, at)
}

/// Runs inside the task.
pub fn check_can_migrate(
    cluster: &Cluster,
    call: &Call,
    guest: &Guest,
    target: &str,
) -> Result<()> {
    let (mapped, devices): (Vec<_>, Vec<_>) =
        local_devices(cluster, guest).into_iter().partition(|key| {
            guest
                .get(key)
                .and_then(|value| mapping(key, value))
                .is_some()
        });
    let forced = call.flag("force") && !guest.running;
    refuse_if(
        !devices.is_empty() && !forced,
        format!(
            "can't migrate VM which uses local devices: {}",
            devices.join(", ")
        ),
    )?;
    let missing = unmapped_on(cluster, guest, target);
    refuse_if(
        !missing.is_empty(),
        format!(
            "can't migrate to '{target}': missing mapped devices {}",
            missing.join(", ")
        ),
    )?;
    refuse_if(
        guest.running && !mapped.is_empty(),
        format!(
            "can't live migrate running VM which uses following mapped devices: {}",
            mapped.join(", ")
        ),
    )?;
    for (key, value) in guest.config.iter().filter(|(key, _)| is_drive(key)) {
        let drive = Drive::read(key, value);
        refuse_if(drive.file() == "cdrom", "can't migrate local cdrom drive")?;
        refuse_if(
            drive.file().starts_with('/') && drive.get("shared") != Some("1"),
            format!(
                "can't migrate local disk '{}': local file/device",
                drive.file()
            ),
        )?;
    }
    if guest.running {
        check_starts_on(cluster, guest, target)?;
    }
    let allowed = !guest.running || call.flag("with-local-disks");
    for (key, volid) in local_volumes(cluster, guest) {
        let attached = is_drive(&key) && !Drive::read(&key, &guest.config[&key]).is_cdrom();
        refuse_if(
            attached && !allowed,
            format!(
                "can't migrate local disk '{volid}': can't live migrate attached local disks without with-local-disks option"
            ),
        )?;
    }
    Ok(())
}

/// A live migration starts QEMU on the target, with the options that the VM runs with.
fn check_starts_on(cluster: &Cluster, guest: &Guest, target: &str) -> Result<()> {
    if let Some(script) = guest.get("hookscript") {
        cluster.check_hookscript(target, script)?;
    }
    let nics = guest.config.iter().filter(|(key, _)| family(key) == "net");
    nics.filter_map(|(_, value)| nic::read(value).remove("bridge"))
        .try_for_each(|bridge| cluster.check_bridge_exists(target, &bridge))
}

/// The kind and the name of the mapping that an option uses.
fn mapping(key: &str, value: &str) -> Option<(&'static str, String)> {
    match family(key) {
        "hostpci" => Some(("pci", HOSTPCI.read(value).remove("mapping")?)),
        "usb" => Some(("usb", USB.read(value).remove("mapping")?)),
        "virtiofs" => Some(("dir", VIRTIOFS.read(value).remove("dirid")?)),
        _ => None,
    }
}

fn unmapped_on(cluster: &Cluster, guest: &Guest, node: &str) -> Vec<String> {
    let is_missing = |(key, value): &(&String, &String)| {
        mapping(key, value)
            .is_some_and(|(kind, id)| cluster.mapping_is_on(kind, &id, node) != Some(true))
    };
    let missing = guest.config.iter().filter(is_missing);
    missing.map(|(key, _)| key.clone()).collect()
}

fn local_devices(cluster: &Cluster, guest: &Guest) -> Vec<String> {
    let pinned = |(key, value): &(&String, &String)| match family(key) {
        "usb" => !value.to_lowercase().contains("spice"),
        "hostpci" => mapping(key, value)
            .is_none_or(|(_, id)| guest.running && !cluster.mapping_migrates_live(&id)),
        "amd-sev" | "intel-tdx" => guest.running,
        "serial" => *value != "socket",
        name => ["parallel", "ivshmem", "virtiofs"].contains(&name),
    };
    guest
        .config
        .iter()
        .filter(pinned)
        .map(|(key, _)| key.clone())
        .collect()
}

pub fn preconditions(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let guest = cluster.guest(&call.address(Kind::Qemu)?)?;
    guest.check_unlocked()?;
    let volumes = volumes_in(&guest.config);
    let (mut allowed, mut refused) = (Vec::new(), Map::new());
    for node in cluster.nodes.keys().filter(|node| **node != guest.node) {
        let storages = volumes.iter().map(|(_, volid)| storage_of(volid));
        let missing: BTreeSet<&str> = storages
            .filter(|id| cluster.storage_on(node, id).is_err())
            .collect();
        let mut obstacles = Map::new();
        if !missing.is_empty() {
            obstacles.insert("unavailable_storages".to_owned(), json!(missing));
        }
        let unmapped = unmapped_on(cluster, guest, node);
        if !unmapped.is_empty() {
            obstacles.insert("unavailable-resources".to_owned(), json!(unmapped));
        }
        allowed.extend(obstacles.is_empty().then_some(node));
        // An allowed node is listed among the others too, with nothing against it.
        refused.insert(node.clone(), obstacles.into());
    }
    let describe = |(key, volid): (String, String)| {
        let drive = Drive::read(&key, &guest.config[&key]);
        json!({
            "volid": volid,
            "drivename": key,
            "size": drive.size(),
            "cdrom": u8::from(drive.is_cdrom()),
            "is_cloudinit": u8::from(drive.is_cloud_init()),
            "is_attached": u8::from(is_drive(&key)),
            "is_unused": u8::from(!is_drive(&key)),
            "shared": 0,
        })
    };
    Ok(json!({
        "running": u8::from(guest.running),
        "allowed_nodes": allowed,
        "not_allowed_nodes": refused,
        "local_disks": local_volumes(cluster, guest).into_iter().map(describe).collect::<Value>(),
        "local_resources": local_devices(cluster, guest),
        "mapped-resources": guest.config.iter().filter(|(_, value)| value.contains("mapping=")).map(|(key, _)| key).collect::<Vec<_>>(),
        "mapped-resource-info": {},
    }))
}
