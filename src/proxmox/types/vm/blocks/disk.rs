//! `disk` and `cdrom`

use tfplugin::{Attr, Value};

use super::{DISK, amount, by_its_own_step, file_id, flag, hotplugs, text};
use crate::proxmox::guest::settings::{Declare, Edit, Slot};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::text::from_bytes;
use crate::proxmox::types::vm::drive::{Drive, Use, holds};

pub const BUSES: &str = r"ide[0-3]|sata[0-5]|scsi([0-9]|[12][0-9]|30)|virtio([0-9]|1[0-5])";

/// Adding or removing a drive.
pub fn plugging_restarts(edit: &Edit) -> bool {
    !hotplugs(edit.options, "disk")
        || !(edit.slot.starts_with("scsi") || edit.slot.starts_with("virtio"))
}

pub fn datastore_id(doc: &'static str) -> Attr {
    Attr::string("datastore_id", doc)
        .default("local-lvm")
        .matching(r"[A-Za-z][A-Za-z0-9._-]*", "a storage's id")
        .custom(
            |options, slot| {
                Drive::at(options, slot)
                    .map(|drive| drive.storage().to_owned())
                    .into()
            },
            by_its_own_step,
        )
        // Leaving it out is no reason to move data.
        .sticky(true)
}

pub fn file_format() -> Attr {
    Attr::string(
        "file_format",
        "The image's format, where the storage offers a choice.",
    )
    .computed()
    .one_of(&["qcow2", "raw", "vmdk"])
    .custom(
        |options, slot| {
            Drive::at(options, slot)
                .map(|drive| drive.format().to_owned())
                .into()
        },
        by_its_own_step,
    )
}

fn speed() -> Attr {
    let limit = |name, property, doc| amount(name, doc).property(property);
    Attr::block(
        "speed",
        "Limits on the disk's throughput; 0 is none.",
        vec![
            limit("iops_read", "iops_rd", "Reads per second."),
            limit(
                "iops_read_burstable",
                "iops_rd_max",
                "Reads per second in a burst.",
            ),
            limit("iops_write", "iops_wr", "Writes per second."),
            limit(
                "iops_write_burstable",
                "iops_wr_max",
                "Writes per second in a burst.",
            ),
            limit("read", "mbps_rd", "Megabytes read per second."),
            limit(
                "read_burstable",
                "mbps_rd_max",
                "Megabytes read per second in a burst.",
            ),
            limit("write", "mbps_wr", "Megabytes written per second."),
            limit(
                "write_burstable",
                "mbps_wr_max",
                "Megabytes written per second in a burst.",
            ),
        ],
    )
    .live()
}

fn disk() -> Attr {
    Attr::blocks("disk", "A disk, matched by `interface`. Removing a declared block detaches its disk and keeps the data.", vec![
        Attr::string("interface", "The bus and slot, such as `scsi0`.").required().matching(BUSES, "ide0-3, sata0-5, scsi0-30 or virtio0-15").costs("detaches the disk and adds another, and may restart a running guest"),
        datastore_id("The storage. `\"\"` with `path_in_datastore` passes a host device through.").costs("moves the disk, live"),
        Attr::string("path_in_datastore", "The volume's name. Setting it attaches a volume that exists.")
            .computed()
            .custom(|options, slot| Drive::at(options, slot).map(|drive| drive.path().to_owned()).into(), by_its_own_step)
            .tracked().costs("detaches the disk for the other volume, and may restart a running guest"),
        file_format().costs("converts the disk, live"),
        Attr::int("size", "The size in GiB; 8 for a new disk unless set. A disk grows, and never shrinks.")
            .computed()
            .at_least(1)
            .custom(|options, slot| Drive::at(options, slot).and_then(|drive| drive.whole_gibibytes()).into(), by_its_own_step)
            .tracked().costs("grows the disk, live"),
        file_id("import_from", "An image with content type `import` or `images` to fill a new disk from.").default("").creation_only().costs("does nothing, or with `reimage` swaps the disk and restarts a running guest"),
        flag("reimage", "Whether another `import_from` swaps the disk for a new one, with a restart. The old one stays as `unusedN`."),
        flag("delete_on_removal", "Whether removing the block deletes the disk with its data. Apply it before you remove the block."),
        file_id("file_id", "An image to fill a new disk from. One of content type `iso` needs SSH or a root@pam login.")
            .default("")
            .conflicts_with("import_from")
            .creation_only().replaces_guest(),
        Attr::string("aio", "How QEMU does asynchronous I/O.").default("io_uring").one_of(&["io_uring", "native", "threads"]).property("aio").restarts(),
        Attr::string("cache", "The host's cache mode.").default("none").one_of(&["directsync", "none", "unsafe", "writeback", "writethrough"]).property("cache").restarts(),
        Attr::string("discard", "Whether the guest's trims free space on the storage.").default("ignore").one_of(&["ignore", "on"]).property("discard").restarts(),
        flag("iothread", "Whether the disk has an I/O thread of its own. SCSI and VirtIO only.")
            .property("iothread")
            .only_on(|slot| slot.starts_with("scsi") || slot.starts_with("virtio"))
            .restarts(),
        flag("ssd", "Whether the guest sees an SSD. Not on VirtIO.").property("ssd").only_on(|slot| !slot.starts_with("virtio")).restarts(),
        amount("queues", "The number of I/O queues, 2 or more. SCSI only.").property("queues").only_on(|slot| slot.starts_with("scsi")).restarts(),
        Attr::bool("backup", "Whether backups include the disk.").default(true).property("backup").live(),
        Attr::bool("replicate", "Whether replication jobs include the disk.").default(true).property("replicate").live(),
        text("serial", "The serial number that the guest sees from its next start.")
            .matching(r"[\w%.~!*'()-]{1,20}", "at most 20 letters, digits, `_`, `-` and `.`")
            .property("serial")
            .live()
            .costs("restarts nothing"),
        speed(),
    ])
    .count(0, 31)
    .slot(Slot::Named { field: "interface", holds: |key, value| holds(key, value) == Some(Use::Disk) })
    .needs(DISK)
    .restarts_when(plugging_restarts)
}

/// bpg takes no image to mean the host's own drive.
fn medium(file_id: &Value) -> Value {
    file_id.filled().unwrap_or("cdrom").into()
}

fn cdrom() -> Attr {
    Attr::block("cdrom", "A CD-ROM drive.", vec![
        Attr::string("interface", "The bus and slot; that of the VM's present drive, else `ide3`.").default("ide3").matching(r"ide[0-3]|sata[0-5]|scsi([0-9]|[12][0-9]|30)", "ide0-3, sata0-5 or scsi0-30"),
        text("file_id", "The ISO image, `none` for an empty drive, or `cdrom` (the default) for the host's own.")
            .matching(r"none|cdrom|[^:,\s]+:[^,\r\n]+", "none, cdrom, or a volume id such as local:iso/debian.iso")
            .normalized(medium)
            .custom(
                |options, slot| options.properties(slot).head("file").map(from_bytes).into(),
                |options, slot, file_id| {
                    options.edit(slot, |drive| {
                        drive.set_head("file", medium(file_id).as_str())?;
                        drive.set("size", None)?;
                        drive.set("media", Some("cdrom"))
                    })
                },
            )
            .live(),
        flag("enabled", "Has no effect, as in bpg/proxmox.").deprecated("It has no effect. For an empty drive, set `file_id = \"none\"`."),
    ])
    .slot(Slot::Named { field: "interface", holds: |key, value| holds(key, value) == Some(Use::Cdrom) })
    .needs(&["VM.Config.CDROM"])
    .restarts_when(plugging_restarts)
}

fn extra_cdroms() -> Attr {
    let mut drives = cdrom().count(0, 0);
    (drives.name, drives.doc) = (
        "extra_cdrom",
        "A further CD-ROM drive. An import does not list these.",
    );
    drives.fields.retain(|field| field.name != "enabled");
    for slot in drives.fields.iter_mut().filter(|it| it.name == "interface") {
        *slot = slot.clone().required().default(Value::Null);
        slot.doc = "The bus and slot.";
    }
    drives
}

pub fn attributes() -> Vec<Attr> {
    vec![disk(), cdrom(), extra_cdroms()]
}
