//! What keeps a VM on its node.

use super::drive::{Drive, is_drive};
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
pub fn check_can_migrate(cluster: &Cluster, call: &Call, guest: &Guest) -> Result<()> {
    let devices = local_devices(guest);
    let forced = call.flag("force") && !guest.running;
    refuse_if(
        !devices.is_empty() && !forced,
        format!(
            "can't migrate VM which uses local devices: {}",
            devices.join(", ")
        ),
    )?;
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

fn local_devices(guest: &Guest) -> Vec<String> {
    let pinned = |(key, value): &(&String, &String)| match family(key) {
        "usb" => {
            !value.to_lowercase().contains("spice")
                && (guest.running || !value.contains("mapping="))
        }
        "hostpci" => guest.running || !value.contains("mapping="),
        "virtiofs" => guest.running,
        "serial" => *value != "socket",
        name => name == "parallel" || name == "ivshmem",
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
        // An allowed node is listed among the others too, with nothing against it.
        refused.insert(
            node.clone(),
            if missing.is_empty() {
                json!({})
            } else {
                json!({ "unavailable_storages": missing })
            },
        );
        allowed.extend(missing.is_empty().then_some(node));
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
        "local_resources": local_devices(guest),
        "mapped-resources": guest.config.iter().filter(|(_, value)| value.contains("mapping=")).map(|(key, _)| key).collect::<Vec<_>>(),
        "mapped-resource-info": {},
    }))
}
