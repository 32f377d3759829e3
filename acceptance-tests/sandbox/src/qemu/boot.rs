//! What a VM needs in order to start, its boot order and machine type, and the power calls that only VMs have.

use super::{
    cloud_init,
    drive::{Drive, is_drive},
    nic,
    options::{BOOT, HOSTPCI, MACHINE, NUMA, USB, VIRTIOFS, is_windows},
    pending,
};
use crate::{
    cluster::Cluster,
    error::Result,
    guest::{
        Guest, Kind,
        checks::{refuse_if, root_only},
        disks::{storage_of, volumes_in},
        power::check_running,
        status::HOST_CPUS,
        types::{family, has_word},
    },
    params::split_list,
    property::Properties,
    router::Call,
    tasks::{Log, Task},
};
use serde_json::Value;

pub fn qemu_version(cluster: &Cluster) -> &'static str {
    if cluster.is_pve8() { "9.2.0" } else { "10.0.2" }
}

/// The newest machine of that QEMU, with Proxmox's own revision.
fn machine_version(cluster: &Cluster) -> &'static str {
    if cluster.is_pve8() {
        "9.2+pve1"
    } else {
        "10.0+pve1"
    }
}

/// The devices that `boot` names.
pub fn boot_order(guest: &Guest) -> Vec<String> {
    let order = guest
        .get("boot")
        .and_then(|boot| BOOT.read(boot).remove("order"))
        .unwrap_or_default();
    split_list(&order).into_iter().map(str::to_owned).collect()
}

/// The first disk, the first CD-ROM (the cloud-init drive counts) and the first network device.
pub fn default_order(guest: &Guest) -> Vec<String> {
    let present = |bus: &'static str| {
        (0..32)
            .map(move |index| format!("{bus}{index}"))
            .filter(|key| guest.get(key).is_some())
    };
    let first = |cdrom: bool| {
        let mut drives = ["ide", "scsi", "virtio", "sata"]
            .into_iter()
            .flat_map(present);
        drives.find(|key| Drive::read(key, &guest.config[key]).is_cdrom() == cdrom)
    };
    [first(false), first(true), present("net").next()]
        .into_iter()
        .flatten()
        .collect()
}

pub fn print_order(devices: &[String]) -> String {
    if devices.is_empty() {
        String::new()
    } else {
        format!("order={}", devices.join(";"))
    }
}

/// Checks and reprints `machine`. Windows gets a fixed version, since it minds its hardware changing.
pub fn pinned_machine(
    cluster: &Cluster,
    machine: Option<&str>,
    ostype: Option<&str>,
) -> Result<Option<String>> {
    let mut machine = MACHINE.read(machine.unwrap_or_default());
    let kind = machine.get("type").map_or("pc", String::as_str).to_owned();
    let viommu = machine.get("viommu").map(String::as_str);
    refuse_if(
        viommu == Some("intel") && !kind.contains("q35"),
        "to use Intel vIOMMU please set the machine type to q35",
    )?;
    refuse_if(
        viommu.is_none() && machine.contains_key("aw-bits"),
        "cannot set aw-bits if no vIOMMU is configured",
    )?;
    let unpinned = [("pc", "pc-i440fx"), ("q35", "pc-q35"), ("virt", "virt")]
        .into_iter()
        .find(|(name, _)| *name == kind);
    if let Some((_, prefix)) = unpinned.filter(|_| is_windows(ostype)) {
        machine.insert(
            "type".to_owned(),
            format!("{prefix}-{}", machine_version(cluster)),
        );
    }
    Ok((!machine.is_empty()).then(|| MACHINE.print(&machine)))
}

pub fn check_bridge(cluster: &Cluster, guest: &Guest, nic: &Properties) -> Result<()> {
    nic.get("bridge").map_or(Ok(()), |bridge| {
        cluster.check_bridge_exists(&guest.node, bridge)
    })
}

/// Much that a configuration accepts is only found wanting here.
pub fn prepare_boot(cluster: &mut Cluster, guest: &mut Guest, log: &mut Log) -> Result<()> {
    cloud_init::rebuild(cluster, guest)?;
    for (key, volid) in volumes_in(&guest.config)
        .iter()
        .filter(|(key, _)| is_drive(key))
    {
        let (storage, content) = (
            storage_of(volid),
            cluster.volume(&guest.node, volid)?.content,
        );
        let allowed = cluster.storage(storage)?.holds(content);
        refuse_if(
            !allowed,
            format!("storage '{storage}' does not support content-type '{content}'"),
        )?;
        let own_thread = Drive::read(key, &guest.config[key]).get("iothread") == Some("1");
        if own_thread && family(key) == "scsi" && guest.get("scsihw") != Some("virtio-scsi-single")
        {
            log.warn("iothread is only valid with virtio disk or virtio-scsi-single controller, ignoring");
        }
    }
    check_cpus_and_memory(guest)?;
    for (key, value) in &guest.config {
        check_mapping_exists(cluster, guest, key, value)?;
        match family(key) {
            "net" => check_bridge(cluster, guest, &nic::read(value))?,
            "hostpci"
                if HOSTPCI
                    .read(value)
                    .get("pcie")
                    .is_some_and(|pcie| pcie == "1") =>
            {
                refuse_if(
                    !guest
                        .get("machine")
                        .is_some_and(|machine| machine.contains("q35")),
                    "q35 machine model is not enabled",
                )?
            }
            _ => {}
        }
    }
    if guest.get("bios") == Some("ovmf") && guest.get("efidisk0").is_none() {
        log.warn("no efidisk configured! Using temporary efivars disk.");
    }
    if let Some(user) = guest
        .cloud_init
        .as_ref()
        .and_then(|image| image.get("ciuser"))
    {
        guest.system.add_user(user);
    }
    Ok(())
}

fn check_mapping_exists(cluster: &Cluster, guest: &Guest, key: &str, value: &str) -> Result<()> {
    let (kind, noun, id) = match family(key) {
        "hostpci" => ("pci", "PCI device", HOSTPCI.read(value).remove("mapping")),
        "usb" => ("usb", "USB device", USB.read(value).remove("mapping")),
        "virtiofs" => ("dir", "directory", VIRTIOFS.read(value).remove("dirid")),
        _ => return Ok(()),
    };
    id.map_or(Ok(()), |id| {
        refuse_if(
            cluster.mapping_is_on(kind, &id, &guest.node) != Some(true),
            format!("{noun} mapping not found for '{id}'"),
        )
    })
}

fn check_cpus_and_memory(guest: &Guest) -> Result<()> {
    refuse_if(
        guest.cpus() > HOST_CPUS,
        format!("MAX {HOST_CPUS} vcpus allowed per VM on this node"),
    )?;
    refuse_if(
        guest
            .number("vcpus")
            .is_some_and(|vcpus| vcpus > guest.cpus()),
        "start failed: QEMU exited with code 1",
    )?;
    let numa = guest.is_on("numa");
    if has_word(&pending::features(guest), "memory") {
        refuse_if(!numa, "NUMA needs to be enabled for memory hotplug")?;
        refuse_if(guest.memory() < 1024, "minimum memory must be 1024MB")?;
    }
    refuse_if(
        guest.get("hugepages").is_some() && !numa,
        "numa needs to be enabled to use hugepages",
    )?;
    let nodes = (0..8).filter_map(|index| guest.get(&format!("numa{index}")));
    let sizes: Vec<f64> = nodes
        .filter_map(|node| NUMA.read(node).get("memory")?.parse().ok())
        .collect();
    let mismatch = numa && !sizes.is_empty() && sizes.iter().sum::<f64>() != guest.memory() as f64;
    refuse_if(
        mismatch,
        "total memory for NUMA nodes must be equal to vm static memory",
    )
}

pub fn reset(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    // QEMU keeps running, so nothing pending is applied.
    signal(cluster, call, "qmreset", Guest::count_boot)
}

pub fn suspend(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    refuse_if(call.flag("todisk"), "the sandbox does not support 'todisk'")?;
    signal(cluster, call, "qmpause", |guest| guest.paused = true)
}

pub fn resume(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    signal(cluster, call, "qmresume", |guest| guest.paused = false)
}

fn signal(cluster: &mut Cluster, call: &Call, task: &str, effect: fn(&mut Guest)) -> Result<Value> {
    let (at, caller) = (call.address(Kind::Qemu)?, call.for_task());
    root_only(call, &["skiplock", "nocheck"])?;
    check_running(cluster, &at, "VM")?;
    Task::new(&at.node, task, at.vmid)
        .locking(Kind::Qemu, at.vmid)
        .on_end(move |cluster, _| {
            cluster.edit(&at, |_, guest| {
                guest.check_unlocked_for(&caller).map(|()| effect(guest))
            })
        })
        .spawn(cluster, call)
}
