//! `disk` and `mount_point`

use pve::api::Options;
use tfplugin::{Attr, Value};

use super::{DISK, by_its_own_step, flag, text, unordered};
use crate::proxmox::guest::settings::{Declare, Slot};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::types::container::volume::{Volume, mebibytes};

fn volume_id(options: &Options, slot: &str) -> Value {
    Volume::at(options, slot).map(|volume| volume.id).into()
}

fn with_common(mut fields: Vec<Attr>) -> Vec<Attr> {
    fields.extend([
        flag("acl", "Whether access control lists are switched on.").property("acl"),
        flag(
            "quota",
            "Whether user quotas are switched on; not for an unprivileged container.",
        )
        .property("quota"),
        Attr::bool("replicate", "Whether replication jobs copy the volume.")
            .default(true)
            .property("replicate"),
        Attr::strings("mount_options", "Options such as `noatime`, in any order.")
            .matching(r"[a-z;]+", "a list of options such as noatime")
            .normalized(unordered)
            .property("mountoptions")
            .separator(";"),
        Attr::string(
            "path_in_datastore",
            "The volume's id, which another container's `volume` may name.",
        )
        .read_only()
        .custom(volume_id, by_its_own_step),
    ]);
    fields
}

pub fn attributes() -> Vec<Attr> {
    let disk = with_common(vec![
        Attr::string(
            "datastore_id",
            "The storage. Changing it moves the volume, with the container stopped.",
        )
        .default("local")
        .matching(r"[A-Za-z][A-Za-z0-9._-]*", "a storage's name")
        .custom(
            |options, slot| {
                Volume::at(options, slot)
                    .and_then(|volume| volume.storage().map(Value::from))
                    .into()
            },
            by_its_own_step,
        )
        .sticky(true),
        Attr::int("size", "The size in GiB. It can only grow.")
            .default(4)
            .between(0, 1 << 30)
            .custom(
                |options, slot| {
                    Volume::at(options, slot)
                        .map(|volume| volume.mebibytes / 1024)
                        .into()
                },
                by_its_own_step,
            )
            .sticky(true)
            .tracked()
            .costs("grows the volume, live"),
    ]);
    let mount_point = with_common(vec![
        Attr::string("path", "Where it appears in the container. It identifies the mount point.")
            .required()
            .validate(|path| {
                let mut steps = path.text().trim().split('/').filter(|step| !step.is_empty()).peekable();
                match steps.peek().is_some() && steps.all(|step| !matches!(step, "." | "..") && !step.contains([',', '\n', '\r'])) {
                    true => Ok(()),
                    false => Err("must be a path below `/`, without `.`, `..`, a comma or a line break".into()),
                }
            }),
        Attr::string("volume", "A storage to allocate on, the id of a volume that exists, or a path of the node (for root@pam only). Another storage moves the volume.")
            .required()
            .matching(r"\s*(/[^,\r\n]*|[A-Za-z][A-Za-z0-9._-]*(:[^,\r\n]*)?)\s*", "a storage, a volume id, or an absolute path")
            .custom(volume_id, by_its_own_step)
            .tracked(),
        text("size", "The size, such as `10G`. It can only grow.")
            .validate(|size| mebibytes(size.text()).map(drop).ok_or("must be a size such as 10G".into()))
            .normalized(|size| mebibytes(size.text()).map_or(size.clone(), |size| format!("{size}M").into()))
            .custom(|options, slot| options.properties(slot).get("size").into(), by_its_own_step)
            .sticky(true)
            .tracked().costs("grows the volume, live"),
        flag("backup", "Whether backups include the volume.").property("backup"),
        flag("read_only", "Whether it is mounted read-only.").property("ro"),
        flag("shared", "Whether the path exists on every node, so that the container may migrate.").property("shared"),
    ]);
    vec![
        Attr::block("disk", "The root file system.", disk).slot(Slot::Shared("rootfs")).needs(DISK).restarts(),
        Attr::blocks("mount_point", "A further volume, or a path of the node. One that is removed is detached, and its data kept.", mount_point)
            .count(0, 256)
            .slot(Slot::Named { field: "path", holds: |key, _| key.starts_with('/') })
            .needs(DISK)
            .restarts_when(|edit| edit.options.get(edit.slot).is_some()),
    ]
}
