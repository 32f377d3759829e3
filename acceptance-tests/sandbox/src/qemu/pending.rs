//! Putting pending changes into effect: all of them on a stopped VM, the hot-pluggable ones on a running VM.

use super::{
    boot, cloud_init,
    drive::{Drive, is_drive},
    nic,
    options::{AGENT, is_cloud_init},
    volumes,
};
use crate::{
    cluster::Cluster,
    error::Result,
    guest::{
        Guest,
        checks::refuse_if,
        status::mebibytes,
        types::{family, has_word},
    },
    params::split_list,
    property::Properties,
};

const ALWAYS_LIVE: &str = "cpulimit cpuunits description hookscript lock migrate_downtime migrate_speed name onboot protection shares startup tags vmstatestorage";

const FIXED_WHILE_ATTACHED: [&str; 9] = [
    "aio", "cache", "discard", "iothread", "product", "queues", "ro", "ssd", "vendor",
];

/// Returns what went wrong, by option.
pub fn apply_pending(cluster: &mut Cluster, guest: &mut Guest) -> Properties {
    let mut errors = Properties::new();
    for key in guest.changing() {
        if let Err(error) = commit(cluster, guest, &key) {
            errors.insert(
                key.clone(),
                format!("unable to apply pending change {key} : {error}"),
            );
        }
    }
    errors
}

fn commit(cluster: &mut Cluster, guest: &mut Guest, key: &str) -> Result<()> {
    let drive = |section: &Properties| {
        section
            .get(key)
            .filter(|_| is_drive(key))
            .map(|value| Drive::read(key, value))
    };
    let (old, new) = (drive(&guest.config), drive(&guest.pending));
    match old {
        Some(old) if guest.deleting.get(key) == Some(&true) => {
            volumes::deallocate(cluster, guest, key, &old)?
        }
        Some(old) if new.as_ref().is_none_or(|new| new.file() != old.file()) => {
            volumes::detach(cluster, guest, &old)?
        }
        _ => {}
    }
    guest.commit(key);
    if new.is_some_and(|new| new.is_cloud_init()) {
        cloud_init::rebuild(cluster, guest)?;
    }
    Ok(())
}

/// Tries only the options that the request touched. Returns what went wrong, by option.
pub fn hotplug(cluster: &mut Cluster, guest: &mut Guest, touched: &[String]) -> Properties {
    let features = features(guest);
    let mut errors = Properties::new();
    for key in guest
        .changing()
        .into_iter()
        .filter(|key| touched.contains(key))
    {
        let outcome = match plug(cluster, guest, &features, &key) {
            Ok(true) => commit(cluster, guest, &key),
            other => other.map(drop),
        };
        if let Err(error) = outcome {
            errors.insert(key, format!("hotplug problem - {error}"));
        }
    }
    if has_word(&features, "cloudinit")
        && let Err(error) = cloud_init::rebuild(cluster, guest)
    {
        errors.insert("cicustom".to_owned(), error.message);
    }
    errors
}

/// What may be hot-plugged, separated by spaces.
pub fn features(guest: &Guest) -> String {
    match guest.get("hotplug") {
        None | Some("1") => "network disk usb".to_owned(),
        Some(list) => split_list(list).join(" "),
    }
}

/// Whether the running VM takes the pending change of `key`.
fn plug(cluster: &Cluster, guest: &Guest, features: &str, key: &str) -> Result<bool> {
    let (old, new) = (guest.get(key), guest.pending.get(key).map(String::as_str));
    let may = |feature| has_word(features, feature);
    let unplug = |device: &str| {
        let busy = old.is_some() && cluster.controls.of(guest.vmid).refuses_unplug;
        refuse_if(
            busy,
            format!("error on hot-unplugging device '{device}' - still busy in guest?"),
        )
    };
    Ok(match family(key) {
        name if has_word(ALWAYS_LIVE, name) || is_cloud_init(key) => true,
        "hotplug" => ![old, new]
            .iter()
            .flatten()
            .any(|list| list.contains("cpu") || list.contains("memory")),
        "tablet" => may("usb"),
        "usb" => {
            may("usb")
                && matches!(
                    guest.get("ostype"),
                    Some("l26" | "win8" | "win10" | "win11")
                )
        }
        "balloon" => (old == Some("0")) == (new == Some("0")),
        "vcpus" if may("cpu") => {
            let wanted = new.and_then(|count| count.parse().ok()).unwrap_or(0);
            refuse_if(
                guest.cpus() < wanted,
                "you can't add more vcpus than maxcpus",
            )
            .map(|()| true)?
        }
        "memory" if may("memory") => {
            let wanted = new.and_then(mebibytes).unwrap_or(512);
            refuse_if(wanted < 1024, "memory can't be lower than 1024 MB").map(|()| true)?
        }
        "agent" => old
            .zip(new)
            .is_some_and(|(old, new)| fixed_agent_settings(old) == fixed_agent_settings(new)),
        "net" => {
            let (old, new) = (old.map(nic::read), new.map(nic::read));
            let same_device = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| {
                ["model", "macaddr", "queues", "mtu"]
                    .iter()
                    .all(|key| old.get(*key) == new.get(*key))
            });
            if !same_device && !may("network") {
                return Ok(false);
            }
            if !same_device {
                unplug(key)?;
            }
            let bridged = new.map_or(Ok(()), |nic| boot::check_bridge(cluster, guest, &nic));
            // QEMU connects a new device through a script, of which Proxmox learns only the exit status.
            refuse_if(
                bridged.is_err() && !same_device,
                format!(
                    "VM {} qmp command 'netdev_add' failed - network script \
                     /usr/libexec/qemu-server/pve-bridge-hotplug failed with status 512",
                    guest.vmid
                ),
            )?;
            bridged.map(|()| true)?
        }
        "efidisk" | "tpmstate" => false,
        bus if is_drive(key) => {
            if let Some((old, new)) = old
                .zip(new)
                .map(|(old, new)| (Drive::read(key, old), Drive::read(key, new)))
            {
                refuse_if(
                    old.is_cdrom() != new.is_cdrom(),
                    "unable to change media type",
                )?;
                if old.is_cdrom() || old.file() == new.file() {
                    return Ok(old.is_cdrom()
                        || FIXED_WHILE_ATTACHED
                            .iter()
                            .all(|key| old.get(key) == new.get(key)));
                }
            }
            let pluggable = may("disk") && matches!(bus, "scsi" | "virtio");
            pluggable && unplug(key).map(|()| true)?
        }
        _ => false,
    })
}

fn fixed_agent_settings(value: &str) -> Properties {
    let mut settings = AGENT.read(value);
    let enabled = settings
        .get("enabled")
        .is_some_and(|enabled| enabled == "1");
    settings.retain(|key, _| enabled && key != "fstrim_cloned_disks");
    settings
}
