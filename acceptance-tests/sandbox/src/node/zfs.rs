//! ZFS pools on a node's spare disks, `/dev/sdb` to `/dev/sdk`.

use super::addressed;
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    guest::checks::refuse_if,
    router::{Call, Routes},
    storage::CAPACITY,
    tasks::Task,
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Default)]
pub struct Disks {
    pools: BTreeMap<String, Vec<String>>,
    /// A disk keeps its label after its pool has gone, until it is wiped.
    labelled: BTreeSet<String>,
}

pub fn routes(routes: &mut Routes) {
    let (all, one) = ("/nodes/{node}/disks/zfs", "/nodes/{node}/disks/zfs/{name}");
    routes.get(all, list).needs("/", &["Sys.Audit"]);
    routes.get(one, show).needs("/", &["Sys.Audit"]);
    routes.post(all, create).needs("/", &["Sys.Modify"]);
    routes.delete(one, destroy).needs("/", &["Sys.Modify"]);
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let names = Vec::from_iter(addressed(cluster, call)?.zfs.pools.keys().cloned());
    let rows = names.iter().map(|name| {
        let used = cluster.bytes_on(&cluster.storages_over("zfspool", name));
        json!({"name": name, "health": "ONLINE", "size": CAPACITY, "alloc": used, "free": CAPACITY - used, "frag": 0, "dedup": 1})
    });
    Ok(rows.collect())
}

fn show(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let name = call.required("name")?;
    let failure = format!("command '/sbin/zpool status -P {name}' failed: exit code 1");
    let pools = &addressed(cluster, call)?.zfs.pools;
    let devices = pools.get(name).ok_or_else(|| Error::new(failure))?.iter();
    let leaves = devices.map(|it| json!({"name": format!("{it}1"), "state": "ONLINE", "leaf": 1}));
    let root =
        json!({"name": name, "state": "ONLINE", "leaf": 0, "children": Vec::from_iter(leaves)});
    Ok(
        json!({"name": name, "state": "ONLINE", "errors": "No known data errors", "leaf": 0, "children": [root]}),
    )
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (name, level) = (
        call.required("name")?.to_owned(),
        call.required("raidlevel")?,
    );
    let devices = Vec::from_iter(call.list("devices").into_iter().map(str::to_owned));
    let (node, adds_storage) = (call.node().to_owned(), call.flag("add_storage"));
    refuse_if(
        call.has("draid-config") && !level.starts_with("draid"),
        "draid-config set without using dRAID level",
    )?;
    let disks = &addressed(cluster, call)?.zfs;
    for device in &devices {
        let is_there = ('b'..='k').any(|letter| *device == format!("/dev/sd{letter}"));
        refuse_if(
            !is_there,
            format!("failed to get absolute path to {device}"),
        )?;
        let is_used = disks.labelled.contains(device);
        refuse_if(is_used, format!("device '{device}' is already in use"))?;
    }
    refuse_if(
        disks.pools.contains_key(&name),
        format!("pool '{name}' already exists on node '{node}'"),
    )?;
    if adds_storage {
        cluster.check(call, "/storage", &["Datastore.Allocate"])?;
    }
    let least = match level {
        "single" => 1,
        "mirror" => 2,
        "raidz" | "draid" => 3,
        "raid10" | "raidz2" | "draid2" => 4,
        _ => 5,
    };
    let count = devices.len();
    let is_odd = level == "raid10" && count % 2 == 1;
    refuse_if(is_odd, "raid10 needs an even number of disks")?;
    let is_crowded = level == "single" && count > 1;
    refuse_if(is_crowded, "please give only one disk for single disk mode")?;
    refuse_if(
        count < least,
        format!("{level} needs at least {least} disks"),
    )?;
    let task = Task::new(&node, "zfscreate", &name).on_end(move |cluster, _| {
        if let Some(disks) = cluster.nodes.get_mut(&node).map(|it| &mut it.zfs) {
            disks.labelled.extend(devices.clone());
            disks.pools.insert(name.clone(), devices);
        }
        if adds_storage {
            cluster.offer_pool("zfspool", &name, Some(&node));
        }
        Ok(())
    });
    task.spawn(cluster, call)
}

/// `zpool destroy` asks nobody what the pool holds.
fn destroy(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (name, node) = (call.required("name")?.to_owned(), call.node().to_owned());
    let (wipes, tidies) = (call.flag("cleanup-disks"), call.flag("cleanup-config"));
    if tidies {
        cluster.check(call, "/storage", &["Datastore.Allocate"])?;
    }
    let task = Task::new(&node, "zfsremove", &name).on_end(move |cluster, _| {
        let failure = || {
            Error::new(format!(
                "command 'zpool destroy {name}' failed: exit code 1"
            ))
        };
        let disks = &mut cluster.nodes.get_mut(&node).ok_or_else(failure)?.zfs;
        let devices = disks.pools.remove(&name).ok_or_else(failure)?;
        disks.labelled.retain(|it| !wipes || !devices.contains(it));
        for storage in cluster.storages_over("zfspool", &name) {
            (cluster.volumes)
                .retain(|it| it.storage() != storage || it.node.as_ref() != Some(&node));
            if tidies {
                cluster.withdraw_storage(&storage, &node);
            }
        }
        Ok(())
    });
    task.spawn(cluster, call)
}
