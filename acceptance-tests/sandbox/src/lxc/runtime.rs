//! What a container needs in order to start or to migrate, and its interfaces once it runs.

use super::{options::NIC, volumes::mounts};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    guest::{Guest, Kind, checks::refuse_if, migrate::Migration, network, types::family},
    router::Call,
};
use serde_json::{Value, json};

pub fn check_bridge(cluster: &Cluster, guest: &Guest, nic: &str) -> Result<()> {
    let bridge = NIC
        .read(nic)
        .remove("bridge")
        .ok_or_else(|| Error::new("no bridge configured"))?;
    cluster.check_bridge_exists(&guest.node, &bridge)
}

pub fn prepare_boot(cluster: &Cluster, guest: &Guest) -> Result<()> {
    for (_, mount) in mounts(&guest.config) {
        refuse_if(
            mount.is_on("quota") && guest.is_on("unprivileged"),
            "Quotas are not supported by unprivileged containers.",
        )?;
        if mount.is_volume() {
            cluster.volume(&guest.node, mount.volume())?;
        }
    }
    let mut nics = guest.config.iter().filter(|(key, _)| family(key) == "net");
    let connected = nics.all(|(_, nic)| check_bridge(cluster, guest, nic).is_ok());
    refuse_if(
        !connected,
        format!("startup for container '{}' failed", guest.vmid),
    )
}

pub fn migrate(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (at, migration) = (
        call.address(Kind::Lxc)?,
        Migration::new(cluster, call, Kind::Lxc)?,
    );
    let unprepared = cluster.guest(&at)?.running && !call.flag("online") && !call.flag("restart");
    refuse_if(
        unprepared,
        "can't migrate running container without --online or --restart",
    )?;
    migration.spawn(cluster, call, at)
}

/// Runs inside the task.
pub fn check_can_migrate(call: &Call, guest: &Guest) -> Result<()> {
    refuse_if(
        guest.running && call.flag("online"),
        "lxc live migration is currently not implemented",
    )?;
    mounts(&guest.config).iter().try_for_each(|(key, mount)| {
        refuse_if(
            !mount.is_volume() && !mount.is_on("shared"),
            format!("cannot migrate local {} mount point '{key}'", mount.kind()),
        )
    })
}

/// Null for a container that is stopped, or not there at all.
pub fn interfaces(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let Some(guest) = cluster
        .guest(&call.address(Kind::Lxc)?)
        .ok()
        .filter(|guest| guest.running)
    else {
        return Ok(Value::Null);
    };
    let describe = |interface: network::Interface| {
        let mut entry = json!({ "name": interface.name, "hwaddr": interface.mac, "hardware-address": interface.mac });
        let mut addresses = Vec::new();
        for (address, prefix) in interface.addresses {
            let family = if address.is_ipv4() { "inet" } else { "inet6" };
            entry[family] = format!("{address}/{prefix}").into();
            addresses.push(json!({ "ip-address": address, "ip-address-type": family, "prefix": prefix.to_string() }));
        }
        entry["ip-addresses"] = addresses.into();
        entry
    };
    Ok(network::interfaces(cluster, guest)
        .into_iter()
        .map(describe)
        .collect())
}
