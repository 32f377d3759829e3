//! Snapshots of a guest's options. They pin its volumes and forbid a template, and hold no contents.

use super::{
    Guest, Kind,
    checks::refuse_if,
    disks::{storage_of, volume_in, volumes_in},
    types::family,
};
use crate::{
    cluster::{Cluster, now},
    error::{Error, Result},
    property::{self, Properties, parse_size},
    router::Call,
    storage::NewVolume,
    tasks::Task,
};
use serde_json::{Value, json};

impl Guest {
    pub fn snapshot(&self, name: &str) -> Result<&Properties> {
        self.snapshots
            .get(name)
            .ok_or_else(|| Error::new(format!("snapshot '{name}' does not exist")))
    }

    /// The options that a clone starts from.
    pub fn options_to_clone(&self, call: &Call) -> Result<Properties> {
        let mut options = call
            .get("snapname")
            .map_or(Ok(&self.config), |name| self.snapshot(name))?
            .clone();
        options.retain(|key, _| {
            !matches!(
                family(key),
                "unused" | "parent" | "snaptime" | "template" | "lock" | "vmstate"
            )
        });
        Ok(options)
    }
}

pub fn list(cluster: &Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let guest = cluster.guest(&call.address(kind)?)?;
    let with_parent = |mut entry: Value, options: &Properties| {
        if let Some(parent) = options.get("parent") {
            entry["parent"] = parent.as_str().into();
        }
        entry
    };
    let taken = guest.snapshots.iter().map(|(name, options)| {
        let text = |key| options.get(key).map_or("", String::as_str);
        let time = guest.typed("snaptime", text("snaptime"));
        let mut entry =
            json!({ "name": name, "description": text("description"), "snaptime": time });
        if kind == Kind::Qemu {
            entry["vmstate"] = u8::from(options.contains_key("vmstate")).into();
        }
        with_parent(entry, options)
    });
    let current = json!({ "name": "current", "description": "You are here!", "digest": guest.digest(), "running": u8::from(guest.running) });
    Ok(taken.chain([with_parent(current, &guest.config)]).collect())
}

pub fn read(cluster: &Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let guest = cluster.guest(&call.address(kind)?)?;
    let options = guest.snapshot(call.required("snapname")?)?.iter();
    Ok(options
        .map(|(key, value)| (key, guest.typed(key, value)))
        .collect())
}

pub fn describe(cluster: &mut Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let (at, name) = (call.address(kind)?, call.required("snapname")?);
    cluster.lock_guest(call, kind, at.vmid)?;
    cluster.edit(&at, |_, guest| {
        guest.check_unlocked()?;
        let mut options = guest.snapshot(name)?.clone();
        options.extend(
            call.text("description")
                .map(|text| ("description".to_owned(), text)),
        );
        guest.snapshots.insert(name.to_owned(), options);
        Ok(Value::Null)
    })
}

/// What a snapshot neither keeps nor restores.
fn stays_with_guest(key: &str) -> bool {
    matches!(family(key), "unused" | "description")
}

/// The options that refer to a disk, which a CD-ROM or the cloud-init drive is not, with that disk.
fn disks(options: &Properties) -> Vec<(String, String)> {
    let mut disks = volumes_in(options);
    disks.retain(|(key, _)| {
        !matches!(family(key), "unused" | "vmstate") && !options[key].contains("media=cdrom")
    });
    disks
}

pub fn take(cluster: &mut Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let name = call.required("snapname")?;
    refuse_if(
        ["current", kind.pick("pending", "vzdump")].contains(&name),
        format!("unable to use snapshot name '{name}' (reserved name)"),
    )?;
    change(
        cluster,
        call,
        kind,
        "snapshot",
        |cluster, call, guest, name| {
            refuse_if(
                guest.is_on("template"),
                "you can't take a snapshot if it's a template",
            )?;
            refuse_if(
                guest.snapshots.contains_key(name),
                format!("snapshot name '{name}' already used"),
            )?;
            check_able(cluster, guest)?;
            let mut options = guest.config.clone();
            options.retain(|key, _| !stays_with_guest(key));
            if call.flag("vmstate") && guest.running {
                options.insert("vmstate".to_owned(), save_memory(cluster, guest, name)?);
            }
            options.insert("snaptime".to_owned(), now().to_string());
            options.extend(
                call.text("description")
                    .map(|text| ("description".to_owned(), text)),
            );
            guest.snapshots.insert(name.to_owned(), options);
            guest.set("parent", name);
            Ok(())
        },
    )
}

/// One disk or mount point that cannot take part is enough. A borrowed one takes part like any other.
fn check_able(cluster: &Cluster, guest: &Guest) -> Result<()> {
    const UNABLE: &str = "snapshot feature is not available";
    let is_of_host =
        |(key, value): (&String, &String)| family(key) == "mp" && volume_in(key, value).is_none();
    refuse_if(guest.config.iter().any(is_of_host), UNABLE)?;
    for (_, volid) in disks(&guest.config) {
        let storage = cluster.storage(storage_of(&volid))?;
        let able = matches!(storage.kind(), "btrfs" | "lvmthin" | "rbd" | "zfspool")
            || volid.ends_with(".qcow2");
        refuse_if(!able || cluster.can_link(&volid), UNABLE)?;
        cluster.volume(&guest.node, &volid)?;
    }
    Ok(())
}

/// Allocates the volume for a VM's memory: on a shared storage that holds one of its disks, else on a local one.
fn save_memory(cluster: &mut Cluster, guest: &Guest, snapshot: &str) -> Result<String> {
    let disks = disks(&guest.config);
    let beside = disks.iter().max_by_key(|(_, it)| cluster.is_shared(it));
    let storage = guest
        .get("vmstatestorage")
        .or(beside.map(|(_, volid)| storage_of(volid)))
        .unwrap_or("local");
    let name = format!("vm-{}-state-{snapshot}", guest.vmid);
    let new = NewVolume {
        owner: guest.vmid,
        size: (guest.memory() * 2 + 500) << 20,
        format: Some("raw"),
        name: Some(&name),
        ..NewVolume::default()
    };
    Ok(cluster.allocate(&guest.node, storage, new)?.volid)
}

pub fn roll_back(cluster: &mut Cluster, call: &Call, kind: Kind) -> Result<Value> {
    change(
        cluster,
        call,
        kind,
        "rollback",
        |cluster, _, guest, name| {
            let mut options = guest.snapshot(name)?.clone();
            options
                .retain(|key, _| !stays_with_guest(key) && key != "snaptime" && key != "vmstate");
            cluster.halt(guest);
            let restored = disks(&options);
            for (key, volid) in &restored {
                let size = property::parse(&options[key], Some("volume"))?.remove("size");
                let volume = cluster.volume_mut(&guest.node, volid)?;
                volume.size = size
                    .and_then(|size| parse_size(&size))
                    .unwrap_or(volume.size);
            }
            for (_, volid) in disks(&guest.config) {
                if restored.iter().all(|(_, kept)| *kept != volid) {
                    guest.keep_unused(&volid);
                }
            }
            guest.config.retain(|key, _| stays_with_guest(key));
            guest.config.extend(options);
            guest.set("parent", name);
            if guest.get("vmgenid").is_some_and(|id| id != "0") {
                guest.set("vmgenid", uuid::Uuid::new_v4().to_string());
            }
            Ok(())
        },
    )
}

pub fn delete(cluster: &mut Cluster, call: &Call, kind: Kind) -> Result<Value> {
    change(
        cluster,
        call,
        kind,
        "delsnapshot",
        |cluster, _, guest, name| {
            let options = guest.snapshot(name)?.clone();
            let parent = options.get("parent").cloned();
            if let Some(memory) = options.get("vmstate") {
                cluster.free_volume(&guest.node, memory)?;
            }
            // A disk that is no longer attached is listed as unused, a borrowed one too.
            for (_, volid) in disks(&options) {
                guest.keep_unused(&volid);
            }
            guest.snapshots.remove(name);
            for options in guest.snapshots.values_mut().chain([&mut guest.config]) {
                if options.get("parent").is_some_and(|parent| parent == name) {
                    options.remove("parent");
                    options.extend(parent.clone().map(|parent| ("parent".to_owned(), parent)));
                }
            }
            Ok(())
        },
    )
}

type Work = fn(&mut Cluster, &Call, &mut Guest, &str) -> Result<()>;

fn change(cluster: &mut Cluster, call: &Call, kind: Kind, verb: &str, work: Work) -> Result<Value> {
    let (at, caller) = (call.address(kind)?, call.for_task());
    Task::new(&at.node, &kind.task(verb), at.vmid)
        .locking(kind, at.vmid)
        .on_end(move |cluster, _| {
            cluster.edit_atomically(&at, |cluster, guest| {
                guest.check_unlocked()?;
                work(cluster, &caller, guest, caller.required("snapname")?)
            })
        })
        .spawn(cluster, call)
}
