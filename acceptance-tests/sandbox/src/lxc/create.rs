//! Creating a container from a template archive, and the steps that a restore shares.

use super::{
    options::{OS_TYPES, is_mount},
    privileges::check_change,
    restore::restore,
    update,
    volumes::{self, mounts},
};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    guest::{
        Address, Guest, Kind,
        checks::{check_ssh_keys, new_vmid, refuse_if},
        config::{Changes, options_of},
        disks::storage_of,
        files::GuestFile,
        power::spawn_start,
        types::{family, matches},
    },
    property::Properties,
    router::Call,
    tasks::Task,
};
use serde_json::Value;

const NOT_OPTIONS: &[&str] = &[
    "bwlimit",
    "force",
    "ha-managed",
    "ignore-unpack-errors",
    "ostemplate",
    "password",
    "pool",
    "restore",
    "ssh-public-keys",
    "start",
    "storage",
    "unique",
    "unprivileged",
];

pub fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let at = Address {
        kind: Kind::Lxc,
        node: call.node().to_owned(),
        vmid: new_vmid(call, "vmid")?,
    };
    let vmid = at.vmid;
    let options = options_of(call, Kind::Lxc, NOT_OPTIONS)?;
    let mut draft = check_request(cluster, call, &at, &options)?;
    let (disks, set): (Properties, Properties) = options
        .into_iter()
        .filter(|(key, _)| family(key) != "unused")
        .partition(|(key, _)| is_mount(key));
    let disks = requested_disks(cluster, call, disks)?;
    update::apply(
        cluster,
        &mut draft,
        &Changes {
            set,
            delete: Vec::new(),
            revert: Vec::new(),
        },
    )?;
    cluster.claim(&at, "create")?;
    let caller = call.for_task();
    let verb = if call.flag("restore") {
        "restore"
    } else {
        "create"
    };
    Task::new(&at.node, &Kind::Lxc.task(verb), vmid)
        .locking(Kind::Lxc, vmid)
        .on_end(move |cluster, log| {
            let built = cluster.edit_atomically(&at, |cluster, guest| {
                guest.config = draft.config;
                match verb {
                    "restore" => restore(cluster, &caller, guest, &disks, log),
                    _ => unpack(cluster, &caller, guest, &disks),
                }
            });
            built.map_err(|error| Error::new(format!("unable to {verb} CT {vmid} - {error}")))?;
            cluster.join_pool(vmid, caller.get("pool"));
            if caller.flag("start") {
                spawn_start(cluster, &caller, at)?;
            }
            Ok(())
        })
        .on_failure(move |cluster| drop(cluster.guests.remove(&vmid)))
        .spawn(cluster, call)
}

/// Returns the container with no option but `unprivileged`.
fn check_request(
    cluster: &Cluster,
    call: &Call,
    at: &Address,
    options: &Properties,
) -> Result<Guest> {
    let restores = call.flag("restore");
    refuse_if(
        call.flag("ha-managed"),
        "the sandbox does not support 'ha-managed'",
    )?;
    refuse_if(
        restores && call.flag("force") && cluster.guest(at).is_ok(),
        "the sandbox does not restore over an existing guest",
    )?;
    let template = call.required("ostemplate")?;
    if call
        .get("password")
        .is_some_and(|password| password.chars().count() < 5)
    {
        return Err(Error::param(
            "password",
            "value must be at least 5 characters long",
        ));
    }
    let mut draft = Guest::claimed(Kind::Lxc, at.vmid, &at.node, "create");
    draft.config.clear();
    if call.flag_or("unprivileged", !cluster.is_pve8() && !restores) {
        draft.set("unprivileged", "1");
    } else if !cluster.is_pve8() && !restores {
        cluster.check(call, "/", &["Sys.Modify"])?;
    }
    cluster.check_vmid_unused(at.vmid)?;
    check_ssh_keys(call.get("ssh-public-keys").unwrap_or_default())?;
    cluster.check_may_create(call, at.vmid)?;
    options
        .iter()
        .try_for_each(|(key, value)| check_change(cluster, call, &draft, key, Some(value)))?;
    if restores {
        return cluster
            .check_archive_access(call, Some(at.vmid), template)
            .map(|()| draft);
    }
    let wrong_content = cluster.content_of(template)? != "vztmpl";
    refuse_if(
        wrong_content,
        format!("unable to use volume {template} - content type needs to be 'vztmpl'"),
    )?;
    cluster.check_volume_access(call, template).map(|()| draft)
}

fn requested_disks(cluster: &Cluster, call: &Call, mut disks: Properties) -> Result<Properties> {
    if disks.is_empty() {
        disks.insert("rootfs".to_owned(), "4".to_owned());
    }
    refuse_if(
        !disks.contains_key("rootfs"),
        "mount points configured, but 'rootfs' not set - aborting",
    )?;
    for size in disks
        .values_mut()
        .filter(|value| matches(r"\d+(\.\d+)?", value))
    {
        *size = format!("{}:{size}", call.get("storage").unwrap_or("local"));
    }
    for (_, mount) in mounts(&disks).iter().filter(|(_, mount)| mount.is_volume()) {
        let id = storage_of(mount.volume());
        if !cluster.storage_on(call.node(), id)?.holds("rootdir") {
            return Err(Error::param(
                "storage",
                format!("storage '{id}' does not support container directories"),
            ));
        }
        cluster.check_may_allocate(call, id)?;
    }
    Ok(disks)
}

/// The distribution is told from the archive's name, and is Debian if that names none.
fn unpack(cluster: &mut Cluster, call: &Call, guest: &mut Guest, disks: &Properties) -> Result<()> {
    for (key, mount) in mounts(disks) {
        let stored = volumes::realize(cluster, guest, mount)?;
        guest.set(&key, stored);
    }
    let template = cluster
        .volume(&guest.node, call.required("ostemplate")?)?
        .volid;
    let detected = OS_TYPES
        .split(' ')
        .find(|name| template.contains(name))
        .unwrap_or("debian");
    // What is detected replaces the `ostype` that was asked for.
    guest
        .config
        .retain(|key, value| key != "ostype" || value == "unmanaged");
    let hostname = format!("CT{}", guest.vmid);
    for (key, default) in [
        ("ostype", detected),
        ("arch", "amd64"),
        ("hostname", &hostname),
        ("memory", "512"),
        ("swap", "512"),
    ] {
        guest
            .config
            .entry(key.to_owned())
            .or_insert_with(|| default.to_owned());
    }
    for (parameter, path) in [
        ("password", "/etc/shadow"),
        ("ssh-public-keys", "/root/.ssh/authorized_keys"),
    ] {
        if let Some(secret) = call.get(parameter) {
            guest.system.put(
                path,
                GuestFile {
                    content: secret.into(),
                    ..GuestFile::new(0o600)
                },
            );
        }
    }
    Ok(())
}
