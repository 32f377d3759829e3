//! `/cluster/ha/groups`, which Proxmox 9 refuses.

use super::{Handlers, edit, sort_list};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    property::{self, Properties},
    router::Call,
    section,
};
use serde_json::Value;

pub const HANDLERS: Handlers = Handlers {
    list,
    read,
    create,
    update,
    delete,
};

fn check_release(cluster: &Cluster, action: &str) -> Result<()> {
    if cluster.is_pve8() {
        Ok(())
    } else {
        die(format!(
            "cannot {action}: ha groups have been migrated to rules"
        ))
    }
}

fn describe(cluster: &Cluster, id: &str) -> Option<Value> {
    section::describe(
        &cluster.ha.groups,
        "group",
        id,
        &["nofailback", "restricted"],
    )
}

fn missing(id: &str) -> Error {
    Error::new(format!("no such ha group '{id}'"))
}

fn list(cluster: &mut Cluster, _: &Call) -> Result<Value> {
    check_release(cluster, "index groups")?;
    Ok(cluster
        .ha
        .groups
        .keys()
        .rev()
        .filter_map(|id| describe(cluster, id))
        .collect())
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_release(cluster, "read group")?;
    let id = call.required("group")?;
    describe(cluster, id).ok_or_else(|| missing(id))
}

fn store(cluster: &mut Cluster, call: &Call, present: Properties) -> Result<()> {
    let mut group = section::edited(
        present,
        call,
        "group",
        &["comment", "nofailback", "restricted"],
        &["nodes"],
    )?;
    sort_list(&mut group, "nodes");
    section::save(&mut cluster.ha.groups, call.required("group")?, group)
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_release(cluster, "create group")?;
    edit(
        cluster,
        call,
        "create ha group failed",
        |cluster| match call.required("group")? {
            id if cluster.ha.groups.contains_key(id) => {
                die(format!("ha group ID '{id}' already defined"))
            }
            _ => store(cluster, call, property::from_pairs(&[("type", "group")])),
        },
    )
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_release(cluster, "update group")?;
    let id = call.required("group")?;
    edit(cluster, call, "update ha group failed", |cluster| {
        section::check_digest(&cluster.ha.groups, call)?;
        let present = cluster
            .ha
            .groups
            .get(id)
            .cloned()
            .ok_or_else(|| missing(id))?;
        store(cluster, call, present)
    })
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_release(cluster, "delete group")?;
    let id = call.required("group")?;
    edit(cluster, call, "delete ha group failed", |cluster| {
        if let Some((sid, _)) = cluster
            .ha
            .resources
            .iter()
            .find(|(_, resource)| resource.get("group").is_some_and(|group| group == id))
        {
            return die(format!("ha group is used by service '{sid}'"));
        }
        cluster.ha.groups.remove(id);
        Ok(())
    })
}
