//! `/access/groups`.

use super::Subject;
use crate::{
    cluster::Cluster,
    error::{Result, die},
    router::{Call, Routes},
};
use serde_json::{Value, json};

pub fn routes(routes: &mut Routes) {
    const ALL: &str = "/access/groups";
    const ONE: &str = "/access/groups/{groupid}";
    const ALLOCATE: &[&str] = &["Group.Allocate"];
    routes.get(ALL, list);
    routes
        .get(ONE, read)
        .needs_any(ALL, &["Sys.Audit", "Group.Allocate"]);
    routes
        .post(ALL, |cluster, call| {
            cluster.edit_users(call, "create group failed", create)
        })
        .needs(ALL, ALLOCATE);
    routes
        .put(ONE, |cluster, call| {
            cluster.edit_users(call, "update group failed", update)
        })
        .needs(ALL, ALLOCATE);
    routes
        .delete(ONE, |cluster, call| {
            cluster.edit_users(call, "delete group failed", delete)
        })
        .needs(ALL, ALLOCATE);
}

pub fn check_exists(cluster: &Cluster, id: &str) -> Result<()> {
    if cluster.access.groups.contains_key(id) {
        Ok(())
    } else {
        die(format!("group '{id}' does not exist"))
    }
}

fn members<'a>(cluster: &'a Cluster, id: &str) -> Vec<&'a str> {
    cluster
        .access
        .users
        .iter()
        .filter(|(_, user)| user.groups.contains(id))
        .map(|(name, _)| name.as_str())
        .collect()
}

fn with_comment(cluster: &Cluster, id: &str, mut reply: Value) -> Value {
    if let Some(Some(comment)) = cluster.access.groups.get(id) {
        reply["comment"] = json!(comment);
    }
    reply
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let visible = |id: &&String| {
        cluster.may(
            call,
            &format!("/access/groups/{id}"),
            &["User.Modify", "Sys.Audit", "Group.Allocate"],
        )
    };
    let entry = |id: &String| {
        with_comment(
            cluster,
            id,
            json!({"groupid": id, "users": members(cluster, id).join(",")}),
        )
    };
    Ok(cluster
        .access
        .groups
        .keys()
        .rev()
        .filter(visible)
        .map(entry)
        .collect())
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let id = call.required("groupid")?;
    check_exists(cluster, id)?;
    Ok(with_comment(
        cluster,
        id,
        json!({"members": members(cluster, id)}),
    ))
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let id = call.required("groupid")?;
    if cluster.access.groups.contains_key(id) {
        return die(format!("group '{id}' already exists"));
    }
    cluster
        .access
        .groups
        .insert(id.to_owned(), call.trimmed("comment"));
    Ok(())
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let id = call.required("groupid")?;
    check_exists(cluster, id)?;
    if call.has("comment") {
        cluster
            .access
            .groups
            .insert(id.to_owned(), call.trimmed("comment"));
    }
    Ok(())
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let id = call.required("groupid")?;
    check_exists(cluster, id)?;
    cluster.access.groups.remove(id);
    cluster
        .access
        .acl
        .retain(|grant, _| grant.kind != Subject::Group || grant.subject != id);
    for user in cluster.access.users.values_mut() {
        user.groups.remove(id);
    }
    Ok(())
}
