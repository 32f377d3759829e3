//! A storage as a node sees it: its status and its volumes.

use super::{CAPACITY, NewVolume, Storage, Volume, split_volid};
use crate::{
    backup::Archive,
    cluster::Cluster,
    error::{Error, Result, die},
    guest::Kind,
    property,
    router::{Call, Routes},
    tasks::Task,
};
use serde_json::{Value, json};
use std::time::Duration;

const PATH: &str = "/storage/{storage}";
pub(super) const READ: &[&str] = &["Datastore.Audit", "Datastore.AllocateSpace"];

pub fn routes(routes: &mut Routes) {
    const CONTENT: &str = "/nodes/{node}/storage/{storage}/content";
    const VOLUME: &str = "/nodes/{node}/storage/{storage}/content/{volume}";
    routes.get("/nodes/{node}/storage", list_storages);
    routes
        .get("/nodes/{node}/storage/{storage}/status", status)
        .needs_any(PATH, READ);
    routes.get(CONTENT, list).needs_any(PATH, READ);
    routes
        .post(CONTENT, allocate)
        .needs(PATH, &["Datastore.AllocateSpace"]);
    routes.get(VOLUME, read);
    routes.put(VOLUME, annotate).without_quorum();
    routes.delete(VOLUME, delete).without_quorum();
}

impl Storage {
    fn is_visible_to(&self, cluster: &Cluster, call: &Call) -> bool {
        cluster.may(call, &format!("/storage/{}", self.id), READ)
    }
}

impl Cluster {
    pub fn space_used(&self, node: &str, storage: &Storage) -> u64 {
        self.disks_on(node, &storage.id)
            .map(|volume| volume.size)
            .sum::<u64>()
            .min(CAPACITY)
    }
}

fn describe_storage(cluster: &Cluster, node: &str, storage: &Storage) -> Value {
    let enabled = cluster.storage_on(node, &storage.id).is_ok();
    let (total, used) = if enabled {
        (CAPACITY, cluster.space_used(node, storage))
    } else {
        (0, 0)
    };
    json!({
        "type": storage.kind(), "content": storage.setting("content"), "shared": u8::from(storage.is_shared()),
        "enabled": u8::from(enabled), "active": u8::from(enabled), "total": total, "used": used, "avail": total - used,
    })
}

fn list_storages(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    if call
        .get("storage")
        .is_some_and(|id| !cluster.storages.contains_key(id))
    {
        return Err(Error::param("storage", "No such storage."));
    }
    let content = call.list("content");
    let target = call.get("target").filter(|target| *target != call.node());
    let wanted = |storage: &&Storage| {
        storage.is_visible_to(cluster, call)
            && call.get("storage").is_none_or(|id| id == storage.id)
            && (content.is_empty() || content.iter().any(|kind| storage.holds(kind)))
            && !(call.flag("enabled") && storage.is_disabled())
            && target.is_none_or(|target| {
                storage.is_shared() && storage.is_on(target) && storage.is_on(call.node())
            })
    };
    let describe = |storage: &Storage| {
        let mut entry = describe_storage(cluster, call.node(), storage);
        entry["storage"] = json!(storage.id);
        if call.flag("format") {
            let (default, formats) = (storage.default_format(), storage.formats());
            let set: Value = formats.iter().map(|format| (*format, 1)).collect();
            entry["format"] = json!([set, default]);
            entry["formats"] = json!({"default": default, "supported": formats});
        }
        if entry["active"] == 1 {
            entry["used_fraction"] =
                json!(cluster.space_used(call.node(), storage) as f64 / CAPACITY as f64);
        }
        entry
    };
    Ok(cluster
        .storages
        .values()
        .filter(wanted)
        .map(describe)
        .collect())
}

fn status(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let storage = cluster
        .storages
        .get(call.required("storage")?)
        .ok_or_else(|| Error::param("storage", "No such storage."))?;
    Ok(describe_storage(cluster, call.node(), storage))
}

fn describe(storage: &Storage, volume: &Volume, archive: Option<&Archive>) -> Value {
    let mut entry = json!({"volid": volume.volid, "content": volume.content, "format": volume.format, "size": volume.size, "ctime": volume.created});
    if let Some(owner) = volume.owner {
        entry["vmid"] = owner.into();
    }
    if let Some(archive) = archive {
        entry["subtype"] = archive.kind.as_str().into();
        if let Some(line) = archive.notes.lines().next() {
            entry["notes"] = line.into();
        }
        if archive.protected {
            entry["protected"] = 1.into();
        }
    }
    let parent = volume
        .parent
        .as_ref()
        .and_then(|parent| Some(parent.split_once(':')?.1));
    if storage.is_file_based() && volume.path.is_none() {
        // These two come from `qemu-img`, which names a backing file by its relative path.
        entry["parent"] = parent.map(|parent| format!("../{parent}")).into();
        entry["used"] = 0.into();
    } else if let Some(parent) = parent {
        entry["parent"] = parent.into();
    }
    entry
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let storage = cluster.storage_on(call.node(), call.required("storage")?)?;
    let vmid = call.number("vmid")?;
    let mut volumes = storage.files(call.node());
    let archives = cluster.archives_on(call.node(), &storage.id);
    volumes.extend(archives.map(|it| it.volume.clone()));
    volumes.extend(cluster.disks_on(call.node(), &storage.id).map(|disk| {
        // A disk counts as a container's only while a container has its owner's id.
        let owner = disk.owner.and_then(|vmid| cluster.guests.get(&vmid));
        let content = if owner.is_some_and(|owner| owner.kind == Kind::Lxc) {
            "rootdir"
        } else {
            "images"
        };
        Volume {
            content,
            ..disk.clone()
        }
    }));
    volumes.retain(|volume| {
        storage.holds(volume.content)
            && call
                .get("content")
                .is_none_or(|content| content == volume.content)
            // `vmid` does not narrow these two.
            && (vmid.is_none() || volume.owner == vmid || matches!(volume.content, "snippets" | "import"))
            && cluster.check_volume_access(call, &volume.volid).is_ok()
    });
    volumes.sort_by(|a, b| a.volid.cmp(&b.volid));
    Ok(volumes
        .iter()
        .map(|volume| describe(storage, volume, cluster.archive(call.node(), &volume.volid)))
        .collect())
}

/// The path may hold a whole volume id, or only its name.
fn addressed(call: &Call) -> Result<String> {
    let (id, volume) = (call.required("storage")?, call.required("volume")?);
    match split_volid(volume) {
        Ok((other, _)) if other != id => Err(Error::param(
            "volume",
            format!("storage ID mismatch ({other} != {id})"),
        )),
        Ok(_) => Ok(volume.to_owned()),
        Err(_) => Ok(format!("{id}:{volume}")),
    }
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let volid = addressed(call)?;
    cluster.check_volume_access(call, &volid)?;
    let (id, name) = split_volid(&volid)?;
    let storage = cluster.storage_on(call.node(), id)?;
    let Ok(volume) = cluster.volume(call.node(), &volid) else {
        return die(format!("volume_size_info on '{volid}' failed - no format"));
    };
    if volume.size == 0 && volume.format != "subvol" {
        return die(format!("volume '{volid}' has size zero"));
    }
    let path = match &volume.path {
        Some(path) => path.display().to_string(),
        None if storage.is_file_based() => storage.disk_path(name),
        None if storage.kind() == "zfspool" => {
            format!("/dev/zvol/{}/{name}", storage.setting("pool"))
        }
        None => format!("/dev/{}/{name}", storage.setting("vgname")),
    };
    // This asks `qemu-img`, to which any file but a disk image is raw.
    let (format, size) = match volume.content {
        "images" | "rootdir" | "import" => (volume.format.as_str(), volume.virtual_size()),
        _ => ("raw", volume.size),
    };
    let mut reply = json!({"path": path, "format": format, "size": size, "used": volume.size});
    if let Some(archive) = cluster.archive(call.node(), &volid) {
        reply["notes"] = archive.notes.as_str().into();
        reply["protected"] = u8::from(archive.protected).into();
    }
    Ok(reply)
}

fn annotate(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let volid = addressed(call)?;
    cluster.check_volume_access(call, &volid)?;
    if cluster.content_of(&volid)? != "backup" {
        return die(match call.has("notes") {
            true => "only backups can have notes",
            false => "only backups support attribute 'protected'",
        });
    }
    cluster.open_archive(call.node(), &volid)?;
    let archives = cluster.backups.archives.iter_mut();
    for archive in archives.filter(|it| it.volume.is_at(call.node(), &volid)) {
        archive.notes = call.get("notes").unwrap_or(&archive.notes).to_owned();
        archive.protected = call.flag_or("protected", archive.protected);
    }
    Ok(Value::Null)
}

fn allocate(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (id, file, size, owner) = (
        call.required("storage")?,
        call.required("filename")?,
        call.required("size")?,
        call.vmid()?,
    );
    let in_kibibytes = size.ends_with(|c: char| c.is_ascii_digit());
    let bytes = property::parse_size(&format!("{size}{}", if in_kibibytes { "K" } else { "" }));
    let size =
        bytes.ok_or_else(|| Error::param("size", format!("unable to parse size '{size}'")))?;
    let ending = file.rsplit_once('.');
    let (name, format) = ending.map_or((file, call.get("format")), |(name, format)| {
        (name, Some(format))
    });
    if let Some((asked, named)) = call
        .get("format")
        .zip(format)
        .filter(|(asked, named)| asked != named)
    {
        return Err(Error::param(
            "format",
            format!("different storage formats ({asked} != {named})"),
        ));
    }
    match cluster.storage(id)?.is_file_based() {
        _ if file.is_empty() => {}
        true if ending.is_none() => {
            return die(format!("unable to parse volume filename '{file}'"));
        }
        false if !name.contains(&format!("-{owner}-")) => {
            return die(format!("illegal name '{name}' - should be 'vm-{owner}-*'"));
        }
        _ => {}
    }
    let new = NewVolume {
        owner,
        size,
        format,
        name: Some(name).filter(|_| !file.is_empty()),
        ..NewVolume::default()
    };
    Ok(cluster.allocate(call.node(), id, new)?.volid.into())
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let volid = addressed(call)?;
    let (id, name) = split_volid(&volid)?;
    let (content, owner) = cluster.storage(id)?.parse_name(name)?;
    match owner.filter(|_| content == "backup") {
        Some(_) => cluster.check_volume_access(call, &volid)?,
        None => cluster.check(call, &format!("/storage/{id}"), &["Datastore.Allocate"])?,
    }
    let node = call.node().to_owned();
    // With `delay`, a task that ends in time is waited for, and not named.
    let patience = Duration::from_secs(call.number("delay")?.unwrap_or(0));
    let duration = cluster.tasks.durations.get("imgdel");
    if *duration.unwrap_or(&cluster.options.task_duration) < patience && call.fault.is_none() {
        return cluster.free_volume(&node, &volid).map(|()| Value::Null);
    }
    let task = Task::new(
        &node,
        "imgdel",
        owner.map_or(id.to_owned(), |owner| format!("{owner}@{id}")),
    );
    task.on_end(move |cluster, log| {
        cluster.free_volume(&node, &volid)?;
        log.line(format!("Removed volume '{volid}'"));
        Ok(())
    })
    .spawn(cluster, call)
}
