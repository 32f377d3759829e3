//! `/access/roles`.

use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    router::{Call, Routes},
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub fn routes(routes: &mut Routes) {
    const ONE: &str = "/access/roles/{roleid}";
    routes.get("/access/roles", list);
    routes.get(ONE, read);
    routes
        .post("/access/roles", create)
        .needs("/access", &["Sys.Modify"]);
    routes.put(ONE, update).needs("/access", &["Sys.Modify"]);
    routes.delete(ONE, delete).needs("/access", &["Sys.Modify"]);
}

fn is_built_in(id: &str) -> bool {
    id.starts_with("PVE") || matches!(id, "Administrator" | "NoAccess")
}

pub fn existing<'a>(cluster: &'a Cluster, id: &str) -> Result<&'a BTreeSet<String>> {
    cluster
        .access
        .roles
        .get(id)
        .ok_or_else(|| Error::new(format!("role '{id}' does not exist")))
}

fn list(cluster: &mut Cluster, _: &Call) -> Result<Value> {
    let entry = |(id, privileges): (&String, &BTreeSet<String>)| json!({"roleid": id, "privs": privileges.iter().cloned().collect::<Vec<_>>().join(","), "special": u8::from(is_built_in(id))});
    Ok(cluster.access.roles.iter().rev().map(entry).collect())
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    Ok(existing(cluster, call.required("roleid")?)?
        .iter()
        .map(|privilege| (privilege, 1))
        .collect())
}

fn check_privileges(cluster: &Cluster, call: &Call) -> Result<()> {
    let known = cluster.access.all_privileges();
    match call
        .list("privs")
        .into_iter()
        .find(|privilege| !known.contains(*privilege))
    {
        Some(unknown) => Err(Error::param(
            "privs",
            format!("invalid format - invalid privilege '{unknown}'"),
        )),
        None => Ok(()),
    }
}

fn store(cluster: &mut Cluster, call: &Call, mut privileges: BTreeSet<String>) -> Result<()> {
    privileges.extend(call.list("privs").into_iter().map(str::to_owned));
    cluster
        .access
        .roles
        .insert(call.required("roleid")?.to_owned(), privileges);
    Ok(())
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_privileges(cluster, call)?;
    if call
        .required("roleid")?
        .to_ascii_uppercase()
        .starts_with("PVE")
    {
        return Err(Error::param(
            "roleid",
            "cannot use role ID starting with the (case-insensitive) 'PVE' namespace",
        ));
    }
    cluster.edit_users(call, "create role failed", |cluster, call| {
        match call.required("roleid")? {
            id if cluster.access.roles.contains_key(id) => {
                die(format!("role '{id}' already exists"))
            }
            _ => store(cluster, call, BTreeSet::new()),
        }
    })
}

fn refuse_built_in(call: &Call, verb: &str) -> Result<()> {
    let id = call.required("roleid")?;
    if is_built_in(id) {
        die(format!("auto-generated role '{id}' cannot be {verb}"))
    } else {
        Ok(())
    }
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_privileges(cluster, call)?;
    refuse_built_in(call, "modified")?;
    cluster.edit_users(call, "update role failed", |cluster, call| {
        let present = existing(cluster, call.required("roleid")?)?.clone();
        store(
            cluster,
            call,
            if call.flag("append") {
                present
            } else {
                BTreeSet::new()
            },
        )
    })
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    refuse_built_in(call, "deleted")?;
    cluster.edit_users(call, "delete role failed", |cluster, call| {
        let id = call.required("roleid")?;
        existing(cluster, id)?;
        cluster.access.roles.remove(id);
        cluster.access.acl.retain(|grant, _| grant.role != id);
        Ok(())
    })
}
