//! What a pool of ZFS and a pool of Ceph share: storages lie over them, and their data goes with them.

use anyhow::Result;
use pve::api::{Fields, Request};
use serde_json::Value as Json;
use tfplugin::{Attr, Plan, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::PlannedStorage;
use crate::proxmox::object::Tenant;

/// Whether a storage's definition lies over the pool of this name.
pub type IsOver = fn(&Json, &str) -> bool;

async fn storages_over(pve: &Proxmox, pool: &Value, is_over: IsOver) -> Result<Vec<String>> {
    let all = pve.api.send(Request::get(["storage"])).await?;
    let over = (all.rows().iter()).filter(|it| is_over(it, pool["name"].text()));
    Ok(over.map(|it| it.text("storage")).collect())
}

/// `node` is given for a pool that only one node has.
pub async fn guests(
    pve: &Proxmox,
    pool: &Value,
    is_over: IsOver,
    node: Option<&str>,
) -> Result<Vec<Tenant>> {
    let mut guests = Vec::new();
    for storage in storages_over(pve, pool, is_over).await? {
        guests.extend(pve.guests_on_storage(&storage, node).await?);
    }
    Ok(guests)
}

/// `used` is in bytes, if Proxmox tells.
pub async fn warn_of_loss(
    pve: &Proxmox,
    plan: &mut Plan,
    title: &str,
    is_over: IsOver,
    used: Option<i64>,
) {
    let amount = used.map(|bytes| format!(", which is {} MiB now", bytes >> 20));
    let mut detail = format!("All that it holds is lost{}.", amount.unwrap_or_default());
    let storages = storages_over(pve, &plan.prior, is_over).await;
    if let Some(storages) = storages.ok().filter(|it| !it.is_empty()) {
        detail += &format!(
            " That includes every volume and file of these storages: {}.",
            storages.join(", ")
        );
    }
    if !plan.destroys() {
        detail += " The pool that replaces it is empty.";
    }
    let summary = format!("{title} is destroyed by this change, with its data");
    plan.diagnostics.warn("", summary, detail);
}

/// For a create that also makes a storage of the pool's name.
pub fn announce_storage(pool: &Value) {
    PlannedStorage::announce(&Value::object([
        ("id", pool["name"].clone()),
        (
            "content",
            Value::list(super::definition::DISKS.iter().copied()),
        ),
        ("nodes", Value::Null),
        ("disable", false.into()),
    ]));
}

/// It is only read by the destroy.
pub fn destroy_flag(name: &'static str, default: bool, doc: &'static str) -> Attr {
    Attr::bool(name, doc).computed().default(default)
}

pub fn identity(name: Attr, node_doc: &'static str) -> Vec<Attr> {
    vec![
        Attr::string("id", "`<node_name>/<name>`.").read_only(),
        Attr::string("node_name", node_doc).required().replaces(),
        name.required().replaces(),
    ]
}

/// Says which of the attributes that only a create sends are given a first value by an update.
pub fn warn_of_late_settings(plan: &mut Plan, names: &[&str]) {
    let is_late = |name: &&&str| plan.prior[**name].is_empty() && !plan.planned[**name].is_empty();
    let late = Vec::from_iter(names.iter().filter(is_late).map(|name| format!("`{name}`")));
    if !plan.creates() && !late.is_empty() {
        let detail = format!(
            "Proxmox takes {} only for a new pool, and does not report them. They are stored, as after an import, and not checked.",
            late.join(", ")
        );
        let summary = format!(
            "Pool {} keeps the settings that it was made with",
            plan.prior["name"]
        );
        plan.diagnostics.warn("", summary, detail);
    }
}
