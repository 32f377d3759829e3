//! A container's root file system and mount points.

use super::options::{MOUNT_POINT, is_mount};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    guest::{
        Guest, Kind,
        checks::refuse_if,
        disks::{new_volume, requested_size, storage_of, volume_in, volumes_in},
    },
    property::{self, Properties},
    router::Call,
    storage::NewVolume,
    tasks::Task,
};
use serde_json::Value;

pub struct Mount(pub Properties);

impl Mount {
    pub fn read(value: &str) -> Self {
        Self(MOUNT_POINT.read(value))
    }

    pub fn volume(&self) -> &str {
        self.0.get("volume").map_or("", String::as_str)
    }

    pub fn kind(&self) -> &'static str {
        match self.volume() {
            path if path.starts_with("/dev/") => "device",
            path if path.starts_with('/') => "bind",
            _ => "volume",
        }
    }

    pub fn is_volume(&self) -> bool {
        self.kind() == "volume"
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| value == "1")
    }
}

/// The mount points of a section, `rootfs` first and then by number, which is the order that volumes are numbered in.
pub fn mounts(section: &Properties) -> Vec<(String, Mount)> {
    let mut found: Vec<_> = section
        .iter()
        .filter(|(key, _)| is_mount(key))
        .map(|(key, value)| (key.clone(), Mount::read(value)))
        .collect();
    found.sort_by_key(|(key, _)| (key != "rootfs", key.len()));
    found
}

/// Turns a requested mount point into the value that is stored.
pub fn realize(cluster: &mut Cluster, guest: &Guest, mut mount: Mount) -> Result<String> {
    let (volid, size) = match new_volume(mount.volume()) {
        Some((storage, size)) => {
            // Without a size, a directory storage makes a plain directory.
            let format =
                (size == 0 && cluster.storage(storage)?.is_file_based()).then_some("subvol");
            let size = size >> 20 << 20;
            let new = NewVolume {
                owner: guest.vmid,
                size,
                format,
                for_container: true,
                ..NewVolume::default()
            };
            (cluster.allocate(&guest.node, storage, new)?.volid, size)
        }
        None if mount.is_volume() => (
            mount.volume().to_owned(),
            cluster.volume(&guest.node, mount.volume())?.size,
        ),
        None => return Ok(MOUNT_POINT.print(&mount.0)),
    };
    mount.0.extend([
        ("volume".to_owned(), volid),
        ("size".to_owned(), size.to_string()),
    ]);
    Ok(MOUNT_POINT.print(&mount.0))
}

fn named_volume<'a>(call: &'a Call, guest: &Guest, parameter: &str) -> Result<(&'a str, String)> {
    let key = call.required(parameter)?;
    let value = guest.get(key).ok_or_else(|| {
        Error::new("format error\nvolume: property is missing and it is not optional")
    })?;
    let volid = volume_in(key, value).ok_or_else(|| {
        Error::new(format!(
            "unable to parse volume ID '{}'",
            Mount::read(value).volume()
        ))
    })?;
    Ok((key, volid))
}

/// Unlike a VM's, this refuses before it starts a task, and refuses the present size.
pub fn resize(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (at, caller) = (call.address(Kind::Lxc)?, call.for_task());
    check_resize(cluster, call, cluster.guest(&at)?)?;
    Task::new(&at.node, "resize", at.vmid)
        .locking(Kind::Lxc, at.vmid)
        .on_end(move |cluster, _| {
            cluster.edit(&at, |cluster, guest| {
                let (key, volid, size) = check_resize(cluster, &caller, guest)?;
                cluster.grow_volume(guest, key, &volid, size)
            })
        })
        .spawn(cluster, call)
}

fn check_resize<'a>(
    cluster: &Cluster,
    call: &'a Call,
    guest: &Guest,
) -> Result<(&'a str, String, u64)> {
    guest.check_unlocked()?;
    // Proxmox checks the parameter `disk` as if it were an option being set.
    cluster.check_guest(call, guest.vmid, None, &["VM.Config.Options"])?;
    property::check_digest(call.get("digest"), &guest.digest())?;
    let (key, volid) = named_volume(call, guest, "disk")?;
    let volume = cluster.volume(&guest.node, &volid)?;
    let owner = volume.owner.unwrap_or_default();
    refuse_if(
        owner != guest.vmid,
        format!("can't resize mount point owned by another container ({owner})"),
    )?;
    cluster.check_may_allocate(call, storage_of(&volid))?;
    let size = requested_size(call, volume.size)?;
    refuse_if(size < volume.size, "unable to shrink disk size")?;
    refuse_if(size == volume.size, "disk is already at specified size")?;
    Ok((key, volid, size))
}

pub fn move_volume(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (at, caller) = (call.address(Kind::Lxc)?, call.for_task());
    refuse_if(
        call.has("target-vmid"),
        "the sandbox does not support 'target-vmid'",
    )?;
    let missing = || {
        Error::param(
            "storage",
            "both 'storage' and 'target-vmid' missing, either needs to be set",
        )
    };
    let storage = call.get("storage").ok_or_else(missing)?.to_owned();
    cluster.check_may_allocate(call, &storage)?;
    cluster.lock_guest(call, Kind::Lxc, at.vmid)?;
    let (key, volid) = cluster.edit(&at, |_, guest| {
        guest.check_unlocked()?;
        refuse_if(guest.running, "cannot move volumes of a running container")?;
        let (key, volid) = named_volume(call, guest, "volume")?;
        refuse_if(!is_mount(key), format!("cannot move volume '{key}', only configured volumes can be moved to another storage"))?;
        refuse_if(call.flag("delete") && guest.is_in_snapshot(&volid), "you can't move a volume with snapshots and delete the source")?;
        property::check_digest(call.get("digest"), &guest.digest())?;
        guest.set("lock", "disk");
        Ok((key.to_owned(), volid))
    })?;
    let vmid = at.vmid;
    Task::new(&at.node, "move_volume", vmid)
        .on_end(move |cluster, _| {
            cluster.clear_lock(vmid);
            check_holds_containers(cluster, &storage)?;
            cluster.edit_atomically(&at, |cluster, guest| {
                cluster.move_volume(guest, &key, &volid, &caller)
            })
        })
        .on_failure(move |cluster| cluster.clear_lock(vmid))
        .spawn(cluster, call)
        .inspect_err(|_| cluster.clear_lock(vmid))
}

pub fn check_holds_containers(cluster: &Cluster, storage: &str) -> Result<()> {
    let holds = cluster.storage(storage)?.holds("rootdir");
    refuse_if(
        !holds,
        format!("storage '{storage}' does not allow content type 'rootdir' (Container)"),
    )
}

/// Starts a task and does not say which: the reply is null.
pub fn make_template(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let at = call.address(Kind::Lxc)?;
    cluster.lock_guest(call, Kind::Lxc, at.vmid)?;
    let guest = cluster.guest(&at)?;
    guest.check_can_become_template()?;
    refuse_if(
        guest.is_on("template"),
        "you can't convert a template to a template",
    )?;
    let task = Task::new(&at.node, "vztemplate", at.vmid).locking(Kind::Lxc, at.vmid);
    task.on_end(move |cluster, _| cluster.edit_atomically(&at, convert))
        .spawn(cluster, call)
        .map(|_| Value::Null)
}

pub fn convert(cluster: &mut Cluster, guest: &mut Guest) -> Result<()> {
    for (_, mount) in mounts(&guest.config) {
        let volid = mount.volume();
        let possible = mount.is_volume()
            && !cluster.can_link(volid)
            && cluster.storage(storage_of(volid))?.supports_linked_clones();
        refuse_if(
            !possible,
            format!("Template feature is not available for '{volid}'"),
        )?;
    }
    for (key, volid) in volumes_in(&guest.config)
        .into_iter()
        .filter(|(key, _)| is_mount(key))
    {
        let base = cluster.make_base(&guest.node, &volid)?;
        guest.repoint(&key, &base, None);
    }
    guest.set("template", "1");
    Ok(())
}
