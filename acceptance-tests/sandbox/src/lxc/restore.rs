//! Filling a new container from a backup.

use super::{
    options::{NIC, is_mount},
    update::complete_nic,
    volumes::{self, Mount, mounts},
};
use crate::{
    backup::Archive,
    cluster::Cluster,
    error::Result,
    guest::{Guest, Kind, checks::refuse_if, disks::volume_in, types::family},
    property::{Properties, parse_size},
    router::Call,
    tasks::Log,
};

/// `guest` has the request's options, which the archive's only complete.
pub fn restore(
    cluster: &mut Cluster,
    call: &Call,
    guest: &mut Guest,
    requested: &Properties,
    log: &mut Log,
) -> Result<()> {
    let archive = cluster.open_archive(&guest.node, call.required("ostemplate")?)?;
    refuse_if(
        archive.kind != Kind::Lxc,
        "ERROR: archive contains no configuration file",
    )?;
    let was_unprivileged = archive
        .config
        .get("unprivileged")
        .is_some_and(|it| it == "1");
    if call.flag_or("unprivileged", was_unprivileged) {
        guest.set("unprivileged", "1");
    } else if !cluster.is_pve8() {
        cluster.check(call, "/", &["Sys.Modify"])?;
    }
    // A request that names its mount points gets those, and none of the archive's.
    let layout = match call.has("rootfs") {
        true => mounts(requested),
        false => archived_mounts(call, &archive)?,
    };
    for (key, mount) in layout {
        // Files are unpacked by path, whichever option is mounted there.
        let mut archived = archive.disks.iter();
        let source = archived
            .find(|(old, _)| Mount::read(&archive.config[*old]).0.get("mp") == mount.0.get("mp"));
        let stored = volumes::realize(cluster, guest, mount)?;
        if let Some(((_, source), volid)) = source.zip(volume_in(&key, &stored)) {
            let volume = cluster.volume_mut(&guest.node, &volid)?;
            (volume.data, volume.origin) = (source.data, source.origin.clone());
        }
        guest.set(&key, stored);
    }
    for (key, value) in archive.config.iter().filter(|(key, _)| !is_mount(key)) {
        let is_given = guest.config.contains_key(key);
        if family(key) == "net" && !is_given {
            cluster.check_bridge_access(call, &NIC.read(value))?;
        }
        match family(key) {
            "template" | "unprivileged" | "unused" => {}
            "features" if !call.is_root() && was_unprivileged && !guest.is_on("unprivileged") => {}
            "lxc" if !call.is_root() => {
                log.warn("skipping custom lxc options, restore manually as root:")
            }
            // This displaces even a device that the request gave.
            "net" if call.flag("unique") => {
                let mut nic = NIC.read(value);
                nic.remove("hwaddr");
                guest.set(key, complete_nic(nic));
            }
            _ if !is_given => guest.set(key, value),
            _ => {}
        }
    }
    if archive.config.get("template").is_some_and(|it| it == "1") {
        volumes::convert(cluster, guest)?;
    }
    archive.unpack(cluster, guest);
    Ok(())
}

/// Every volume is made anew on the one storage, even one that the backup left out, which is then empty.
fn archived_mounts(call: &Call, archive: &Archive) -> Result<Vec<(String, Mount)>> {
    let (mut all, storage) = (
        mounts(&archive.config),
        call.get("storage").unwrap_or("local"),
    );
    for (key, mount) in &mut all {
        if mount.is_volume() {
            let size = mount.0.remove("size").and_then(|size| parse_size(&size));
            let gibibytes = size.unwrap_or(0) as f64 / f64::from(1 << 30);
            mount
                .0
                .insert("volume".to_owned(), format!("{storage}:{gibibytes}"));
        } else {
            let refusal = format!(
                "restoring '{key}' to {} mount is only possible for root",
                mount.kind()
            );
            refuse_if(!call.is_root(), refusal)?;
        }
    }
    Ok(all)
}
