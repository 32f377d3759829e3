//! Snapshots of a guest's options and contents. They pin its volumes and forbid a template.

use super::{
    Guest, Kind,
    checks::refuse_if,
    disks::{storage_of, volumes_in},
    features::is_disk,
    files::System,
    power::spawn_start,
    types::family,
};
use crate::{
    cluster::{Cluster, now},
    error::{Error, Result},
    property::{self, Properties, parse_size},
    router::Call,
    storage::NewVolume,
    tasks::{Log, Task},
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Contents {
    snapshot: String,
    /// By option, since a migration may rename the volumes.
    data: BTreeMap<String, u64>,
    system: System,
}

impl Guest {
    pub fn snapshot(&self, name: &str) -> Result<&Properties> {
        self.snapshots
            .get(name)
            .ok_or_else(|| Error::new(format!("snapshot '{name}' does not exist")))
    }

    /// Tells a VM that it has gone back in time, unless it has opted out.
    pub fn renew_generation(&mut self) {
        if self.get("vmgenid").is_some_and(|id| id != "0") {
            self.set("vmgenid", uuid::Uuid::new_v4().to_string());
        }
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
    disks.retain(|(key, _)| is_disk(key, &options[key]));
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
            let able = cluster.has_feature(guest.kind, &guest.config, "snapshot", false)?;
            refuse_if(!able, "snapshot feature is not available")?;
            let mut data = BTreeMap::new();
            for (key, volid) in disks(&guest.config) {
                data.insert(key, cluster.volume(&guest.node, &volid)?.data);
            }
            guest.contents.push(Contents {
                snapshot: name.to_owned(),
                data,
                system: guest.system.clone(),
            });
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
    // Proxmox makes no such check for a container.
    if call.flag("start") && kind == Kind::Qemu && !cluster.is_pve8() {
        cluster.check_guest(call, call.vmid()?, None, &["VM.PowerMgmt"])?;
    }
    change(
        cluster,
        call,
        kind,
        "rollback",
        |cluster, call, guest, name| {
            refuse_if(
                guest.is_on("template"),
                "you can't rollback if vm is a template",
            )?;
            let mut options = guest.snapshot(name)?.clone();
            let has_memory = options.remove("vmstate").is_some();
            options.retain(|key, _| !stays_with_guest(key) && key != "snaptime");
            cluster.halt(guest);
            revert_disks(cluster, guest, name, &options)?;
            let restored = volumes_in(&options);
            for (key, volid) in volumes_in(&guest.config) {
                let is_own = is_disk(&key, &guest.config[&key]) || volid.contains("-cloudinit");
                if is_own && restored.iter().all(|(_, kept)| *kept != volid) {
                    guest.keep_unused(&volid);
                }
            }
            guest.config.retain(|key, _| stays_with_guest(key));
            guest.config.extend(options);
            guest.set("parent", name);
            guest.renew_generation();
            if has_memory {
                cluster.boot(guest, &mut Log::default())?;
            } else if call.flag("start") {
                spawn_start(cluster, call, call.address(guest.kind)?)?;
            }
            Ok(())
        },
    )
}

fn revert_disks(
    cluster: &mut Cluster,
    guest: &mut Guest,
    name: &str,
    options: &Properties,
) -> Result<()> {
    let since = guest.contents.iter().skip_while(|it| it.snapshot != name);
    let [contents, later @ ..] = &since.collect::<Vec<_>>()[..] else {
        return Ok(());
    };
    for (key, volid) in disks(options) {
        let holds = |it: &&Contents| {
            disks(&guest.snapshots[&it.snapshot])
                .iter()
                .any(|(_, held)| *held == volid)
        };
        refuse_if(
            cluster.storage(storage_of(&volid))?.kind() == "zfspool" && later.iter().any(holds),
            format!("can't rollback, '{name}' is not most recent snapshot on '{volid}'"),
        )?;
        let size = property::parse(&options[&key], Some("volume"))?.remove("size");
        let volume = cluster.volume_mut(&guest.node, &volid)?;
        volume.size = size
            .and_then(|size| parse_size(&size))
            .unwrap_or(volume.size);
        volume.data = contents.data[&key];
    }
    guest.system = contents.system.clone();
    Ok(())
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
            guest.contents.retain(|it| it.snapshot != name);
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
