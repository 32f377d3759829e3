//! High availability: resources, the groups of Proxmox 8, and the rules that replace them in 9.

mod groups;
mod resources;
mod rules;

use crate::{
    cluster::Cluster,
    error::Result,
    params::split_list,
    property::Properties,
    router::{Call, Handler, Routes},
    section::Sections,
};
use serde_json::Value;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Ha {
    resources: Sections,
    groups: Sections,
    rules: Sections,
}

pub fn routes(routes: &mut Routes) {
    routes
        .post(
            "/cluster/ha/resources/{sid}/migrate",
            crate::guest::migrate::migrate_resource,
        )
        .needs("/", &["Sys.Console"]);
    let tables = [
        ("resources", "sid", resources::HANDLERS),
        ("groups", "group", groups::HANDLERS),
        ("rules", "rule", rules::HANDLERS),
    ];
    for (
        name,
        key,
        Handlers {
            list,
            read,
            create,
            update,
            delete,
        },
    ) in tables
    {
        let (all, one) = (
            format!("/cluster/ha/{name}"),
            format!("/cluster/ha/{name}/{{{key}}}"),
        );
        routes.get(&all, list).needs("/", &["Sys.Audit"]);
        routes.get(&one, read).needs("/", &["Sys.Audit"]);
        routes.post(&all, create).needs("/", &["Sys.Console"]);
        routes.put(&one, update).needs("/", &["Sys.Console"]);
        routes.delete(&one, delete).needs("/", &["Sys.Console"]);
    }
}

struct Handlers {
    list: Handler,
    read: Handler,
    create: Handler,
    update: Handler,
    delete: Handler,
}

/// Runs under the HA lock. Any error gets `failure` in front.
fn edit(
    cluster: &mut Cluster,
    call: &Call,
    failure: &str,
    change: impl FnOnce(&mut Cluster) -> Result<()>,
) -> Result<Value> {
    let outcome = cluster
        .lock_shared(call, "domain-ha")
        .and_then(|()| change(cluster));
    outcome
        .map(|()| Value::Null)
        .map_err(|error| error.context(failure))
}

fn items<'a>(section: &'a Properties, key: &str) -> BTreeSet<&'a str> {
    section
        .get(key)
        .into_iter()
        .flat_map(|list| split_list(list))
        .collect()
}

/// Proxmox holds these lists as hashes, so their order is lost.
fn sort_list(section: &mut Properties, key: &str) {
    let sorted = items(section, key)
        .into_iter()
        .collect::<Vec<_>>()
        .join(",");
    section
        .entry(key.to_owned())
        .and_modify(|list| *list = sorted);
}
