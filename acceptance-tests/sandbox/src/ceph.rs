//! The cluster's own Ceph, which is always healthy, and its replicated pools.

use crate::{
    cluster::Cluster,
    error::{Error, Result},
    guest::checks::refuse_if,
    property::{self, Properties},
    router::{Call, Routes},
    tasks::Task,
};
use serde_json::{Value, json};

const SEE: &[&str] = &["Sys.Audit", "Datastore.Audit"];
const NUMBERS: [&str; 5] = ["size", "min_size", "pg_num", "pg_num_min", "target_size"];

pub fn routes(routes: &mut Routes) {
    let (all, one) = ("/nodes/{node}/ceph/pool", "/nodes/{node}/ceph/pool/{name}");
    routes
        .get("/cluster/ceph/status", status)
        .needs_any("/", SEE);
    routes
        .get("/nodes/{node}/ceph/status", status)
        .needs_any("/", SEE);
    routes.get(all, list).needs_any("/", SEE);
    routes
        .get(&format!("{one}/status"), show)
        .needs_any("/", SEE);
    routes.post(all, create).needs("/", &["Sys.Modify"]);
    routes.put(one, change).needs("/", &["Sys.Modify"]);
    routes.delete(one, destroy).needs("/", &["Sys.Modify"]);
}

fn status(cluster: &mut Cluster, _: &Call) -> Result<Value> {
    let monitors = Vec::from_iter(cluster.nodes.keys());
    let fsid = "00000000-0000-4000-8000-00000000ceb0";
    Ok(json!({"fsid": fsid, "health": {"status": "HEALTH_OK"}, "quorum_names": monitors}))
}

fn unrecognized(name: &str) -> Error {
    Error::new(format!(
        "error with 'osd pool get': mon_cmd failed - unrecognized pool '{name}'"
    ))
}

fn used(cluster: &Cluster, name: &str) -> u64 {
    cluster.bytes_on(&cluster.storages_over("rbd", name))
}

fn list(cluster: &mut Cluster, _: &Call) -> Result<Value> {
    let names = cluster.ceph_pools.keys();
    let row =
        |name| json!({"pool_name": name, "type": "replicated", "bytes_used": used(cluster, name)});
    Ok(names.map(|name| row(name.as_str())).collect())
}

fn show(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let name = call.required("name")?;
    let pool = cluster.ceph_pools.get(name);
    let mut pool = pool.ok_or_else(|| unrecognized(name))?.clone();
    let application = pool.remove("application");
    let mut reply = property::to_json(&pool, &NUMBERS);
    reply["name"] = name.into();
    if call.flag("verbose") {
        reply["application_list"] = json!([application]);
        reply["statistics"] = json!({"bytes_used": used(cluster, name)});
    }
    Ok(reply)
}

/// To Ceph, a target or a minimum of 0 is none.
fn set(pool: &mut Properties, settings: Properties) {
    for (key, mut value) in settings {
        if key == "target_size" {
            value = property::parse_size(&value).unwrap_or(0).to_string();
        }
        match value.as_str() {
            "0" => pool.remove(&key),
            _ => pool.insert(key, value),
        };
    }
}

/// Ceph does not refuse a name that it has: that pool gets the new settings.
fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (name, adds_storage) = (call.required("name")?.to_owned(), call.flag("add_storages"));
    if adds_storage {
        cluster.check(call, "/storage", &["Datastore.Allocate"])?;
    }
    let mut settings = property::from_pairs(&[
        ("pg_num", "128"),
        ("size", "3"),
        ("min_size", "2"),
        ("application", "rbd"),
        ("pg_autoscale_mode", "warn"),
        ("crush_rule", "replicated_rule"),
    ]);
    settings.extend(call.except(&["node", "name", "add_storages"]));
    let task = Task::new(call.node(), "cephcreatepool", &name).on_end(move |cluster, _| {
        set(cluster.ceph_pools.entry(name.clone()).or_default(), settings);
        if adds_storage {
            refuse_if(
                cluster.storages.contains_key(&name),
                format!("adding PVE storage for ceph pool '{name}' failed: create storage failed: storage ID '{name}' already defined"),
            )?;
            cluster.offer_pool("rbd", &name, None);
        }
        Ok(())
    });
    task.spawn(cluster, call)
}

fn change(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (name, settings) = (
        call.required("name")?.to_owned(),
        call.except(&["node", "name"]),
    );
    let task = Task::new(call.node(), "cephsetpool", &name).on_end(move |cluster, _| {
        let pool = cluster.ceph_pools.get_mut(&name);
        set(pool.ok_or_else(|| unrecognized(&name))?, settings);
        Ok(())
    });
    task.spawn(cluster, call)
}

fn destroy(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let name = call.required("name")?.to_owned();
    let (is_forced, tidies) = (call.flag("force"), call.flag("remove_storages"));
    if tidies {
        cluster.check(call, "/storage", &["Datastore.Allocate"])?;
    }
    let task = Task::new(call.node(), "cephdestroypool", &name).on_end(move |cluster, _| {
        let storages = cluster.storages_over("rbd", &name);
        for storage in storages.iter().filter(|_| !is_forced) {
            refuse_if(
                cluster.volumes.iter().any(|it| it.storage() == storage),
                format!("ceph pool '{name}' still in use by storage '{storage}'"),
            )?;
        }
        let pool = cluster.ceph_pools.remove(&name);
        pool.ok_or_else(|| unrecognized(&name))?;
        for storage in &storages {
            cluster.volumes.retain(|it| it.storage() != storage);
            if tidies {
                cluster.storages.remove(storage);
            }
        }
        Ok(())
    });
    task.spawn(cluster, call)
}
