//! `/pools`, in the query form and in the older form with the id in the path.

use crate::{
    cluster::{Cluster, Pool},
    error::{Error, Result, die},
    router::{Call, Routes},
};
use serde_json::{Value, json};

const MAX_DEPTH: usize = 3;

pub fn routes(routes: &mut Routes) {
    const POOL: &str = "/pool/{poolid}";
    routes.get("/pools", list);
    routes
        .get("/pools/{poolid}", read)
        .needs(POOL, &["Pool.Audit"]);
    routes
        .post("/pools", |cluster, call| {
            cluster.edit_users(call, "create pool failed", create)
        })
        .needs(POOL, &["Pool.Allocate"]);
    for path in ["/pools", "/pools/{poolid}"] {
        routes
            .put(path, |cluster, call| {
                cluster.edit_users(call, "update pools failed", update)
            })
            .needs(POOL, &["Pool.Allocate"]);
        routes
            .delete(path, |cluster, call| {
                cluster.edit_users(call, "delete pool failed", delete)
            })
            .needs(POOL, &["Pool.Allocate"]);
    }
}

fn existing<'a>(cluster: &'a Cluster, id: &str) -> Result<&'a Pool> {
    cluster
        .pools
        .get(id)
        .ok_or_else(|| Error::new(format!("pool '{id}' does not exist")))
}

fn describe(id: &str, pool: &Pool) -> Value {
    match &pool.comment {
        Some(comment) => json!({"poolid": id, "comment": comment}),
        None => json!({"poolid": id}),
    }
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    if call.has("poolid") {
        // Proxmox makes a Pool.Audit check here too, and ignores its result.
        return Ok(json!([read(cluster, call)?]));
    }
    let visible = cluster
        .pools
        .iter()
        .filter(|(id, _)| cluster.may(call, &format!("/pool/{id}"), &["Pool.Audit"]));
    Ok(visible.map(|(id, pool)| describe(id, pool)).collect())
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let id = call.required("poolid")?;
    let pool = existing(cluster, id)?;
    let guests = pool
        .guests
        .iter()
        .filter_map(|vmid| cluster.guests.get(vmid))
        .map(|guest| cluster.guest_resource(guest));
    let storages = pool
        .storages
        .iter()
        .filter_map(|id| cluster.storages.get(id));
    let members =
        guests.chain(storages.map(|storage| cluster.storage_resource(storage, &call.received_by)));
    let mut reply = describe(id, pool);
    reply["members"] = members
        .filter(|member| call.get("type").is_none_or(|kind| member["type"] == kind))
        .collect();
    Ok(reply)
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let id = call.required("poolid")?;
    let (parent, leaf) = id.rsplit_once('/').unwrap_or(("", id));
    if id.split('/').count() > MAX_DEPTH {
        return die(format!(
            "pool name '{id}' nested too deeply (max levels = {MAX_DEPTH})"
        ));
    }
    if cluster.pools.contains_key(id) {
        return die(format!("pool '{id}' already exists"));
    }
    if !parent.is_empty() && !cluster.pools.contains_key(parent) {
        return die(format!("parent '{parent}' of pool '{id}' does not exist"));
    }
    if !cluster.is_pve8() && !leaf.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return die("pool name must start with a letter");
    }
    cluster.pools.insert(
        id.to_owned(),
        Pool {
            comment: call.trimmed("comment"),
            ..Pool::default()
        },
    );
    Ok(())
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let id = call.required("poolid")?;
    let mut pool = existing(cluster, id)?.clone();
    let removing = call.flag("delete");
    let complaint = if removing {
        "is not a pool member"
    } else {
        "is already a pool member"
    };
    if call.has("comment") {
        pool.comment = call.trimmed("comment");
    }
    for vmid in call.list("vms") {
        let vmid: u32 = vmid
            .parse()
            .map_err(|_| Error::param("vms", "value does not look like a valid VM ID"))?;
        cluster.check_may_grant(call, &format!("/vms/{vmid}"))?;
        if !(if removing {
            pool.guests.remove(&vmid)
        } else {
            pool.guests.insert(vmid)
        }) {
            return die(format!("VM {vmid} {complaint}"));
        }
        if let Some(other) = cluster.pool_of(vmid).filter(|_| !removing) {
            if !call.flag("allow-move") {
                return die(format!(
                    "VM {vmid} belongs already to pool '{other}' and 'allow-move' is not set"
                ));
            }
            cluster.check(call, &format!("/pool/{other}"), &["Pool.Allocate"])?;
        }
    }
    for storage in call.list("storage") {
        cluster.check_may_grant(call, &format!("/storage/{storage}"))?;
        if !(if removing {
            pool.storages.remove(storage)
        } else {
            pool.storages.insert(storage.to_owned())
        }) {
            return die(format!("Storage '{storage}' {complaint}"));
        }
    }
    for other in cluster.pools.values_mut() {
        other.guests.retain(|vmid| !pool.guests.contains(vmid));
    }
    cluster.pools.insert(id.to_owned(), pool);
    Ok(())
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let id = call.required("poolid")?;
    let pool = existing(cluster, id)?;
    let children = cluster
        .pools
        .keys()
        .filter(|other| other.starts_with(&format!("{id}/")))
        .map(|child| format!("pool '{child}'"));
    let guests = pool
        .guests
        .iter()
        .filter(|vmid| cluster.guests.contains_key(vmid))
        .map(|vmid| format!("VM {vmid}"));
    let storages = pool
        .storages
        .iter()
        .filter(|id| cluster.storages.contains_key(*id))
        .map(|id| format!("storage '{id}'"));
    if let Some(member) = children.chain(guests).chain(storages).next() {
        return die(format!("pool '{id}' is not empty (contains {member})"));
    }
    cluster.pools.remove(id);
    cluster.access.forget_path(&format!("/pool/{id}"));
    Ok(())
}
