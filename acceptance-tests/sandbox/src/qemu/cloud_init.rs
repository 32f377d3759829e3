//! The cloud-init image, which lags behind the options until it is rebuilt.

use super::{
    drive::{Drive, is_drive},
    options::{CICUSTOM, IPCONFIG, is_cloud_init},
};
use crate::{
    cluster::Cluster,
    error::Result,
    guest::{Guest, Kind, checks::refuse_if, types::family},
    property::Properties,
    router::Call,
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

fn inputs(guest: &Guest) -> Properties {
    let mut inputs = guest.config.clone();
    inputs.retain(|key, _| is_cloud_init(key) || matches!(family(key), "name" | "net"));
    inputs
}

/// Snippets are read only now, so this is where a missing one is noticed.
pub fn rebuild(cluster: &Cluster, guest: &mut Guest) -> Result<()> {
    if !guest
        .config
        .iter()
        .any(|(key, value)| is_drive(key) && Drive::read(key, value).is_cloud_init())
    {
        return Ok(());
    }
    for volid in CICUSTOM
        .read(guest.get("cicustom").unwrap_or_default())
        .values()
    {
        refuse_if(
            cluster.content_of(volid)? != "snippets",
            format!("{volid} is not in the snippets directory"),
        )?;
        refuse_if(
            cluster.volume(&guest.node, volid)?.size > 1 << 20,
            format!("file '{volid}' too long - aborting"),
        )?;
    }
    guest.cloud_init = Some(inputs(guest));
    Ok(())
}

/// How the guest sets up device `index`. Without cloud-init, or without an address there, it asks DHCP.
pub fn ip_settings(guest: &Guest, index: u32) -> Properties {
    let configured = guest
        .cloud_init
        .as_ref()
        .and_then(|image| image.get(&format!("ipconfig{index}")));
    IPCONFIG.read(
        configured
            .map(String::as_str)
            .filter(|value| value.contains("ip"))
            .unwrap_or("ip=dhcp"),
    )
}

pub fn regenerate(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let at = call.address(Kind::Qemu)?;
    cluster.lock_guest(call, Kind::Qemu, at.vmid)?;
    cluster.edit(&at, |cluster, guest| {
        guest
            .check_unlocked()
            .and_then(|()| rebuild(cluster, guest))
    })?;
    Ok(Value::Null)
}

/// Only a running VM keeps track of what its image lacks.
pub fn changes(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let guest = cluster.guest(&call.address(Kind::Qemu)?)?;
    let wanted = inputs(guest);
    let built = guest
        .cloud_init
        .as_ref()
        .filter(|_| guest.running)
        .unwrap_or(&wanted);
    let mut keys: BTreeSet<&String> = wanted.keys().chain(built.keys()).collect();
    // Of the name, the network devices and their addresses, Proxmox lists only what is new or gone.
    keys.retain(|key| {
        (is_cloud_init(key) && family(key) != "ipconfig")
            || wanted.contains_key(*key) != built.contains_key(*key)
    });
    let entry = |key: &String| {
        let shown = |value: &String| {
            if key == "cipassword" {
                "**********".to_owned()
            } else {
                value.clone()
            }
        };
        match (built.get(key), wanted.get(key)) {
            (Some(old), Some(new)) if old == new => json!({ "key": key, "value": shown(old) }),
            (Some(old), Some(new)) => {
                json!({ "key": key, "value": shown(old), "pending": shown(new) })
            }
            (None, Some(new)) => json!({ "key": key, "pending": shown(new) }),
            (_, None) => json!({ "key": key, "delete": 1 }),
        }
    };
    Ok(keys.into_iter().map(entry).collect())
}
