//! Which node and which pool a guest is in.

use anyhow::Result;
use pve::cluster::Membership;
use pve::guest::Guest;
use tfplugin::{Diagnostics, Plan, Value};

use super::settings::Record;
use crate::proxmox::Proxmox;

#[derive(Debug, PartialEq)]
pub enum Placement {
    Stays,
    Migrates,
    Replaced,
}

/// Settles `node_name` in the plan. Only an edit of the configuration replaces a guest: one that
/// HA or an operator moved stays where it is, unless migration was asked for.
pub async fn plan_node(
    pve: Option<&Proxmox>,
    plan: &mut Plan,
    record: &Record,
    guest: &Guest,
) -> Result<Placement> {
    let wanted = plan.config["node_name"].clone();
    if wanted.text() == guest.node {
        return Ok(Placement::Stays);
    }
    let moved =
        record.baseline("node_name").text() != guest.node || record.nodes.contains(wanted.text());
    if plan.planned["migrate"].is_true() {
        if moved {
            let detail = format!(
                "{guest} was found on {}. Since `migrate` is set, it goes to {wanted}.",
                guest.node
            );
            let summary = format!(
                "{} is moved from {} by this change",
                guest.title(),
                guest.node
            );
            plan.diagnostics.warn("node_name", summary, detail);
        }
        return Ok(Placement::Migrates);
    }
    let ha_managed = match pve {
        Some(pve) => pve
            .cluster
            .guests()
            .await?
            .get(&guest.vmid)
            .is_some_and(|row| row.is_under_ha),
        None => false,
    };
    if moved || ha_managed || record.is_untried() {
        let detail = format!(
            "{guest} is on {node}, while the configuration says {wanted}. It stays there, and is managed there. \
             Set `node_name = \"{node}\"` to accept that, or `migrate = true` to move it.",
            node = guest.node
        );
        let summary = format!("{} stays on {}", guest.title(), guest.node);
        plan.diagnostics.warn("node_name", summary, detail);
        plan.planned.set("node_name", &guest.node);
        return Ok(Placement::Stays);
    }
    let detail = format!(
        "Changing `node_name` replaces {guest}. With `migrate = true`, a guest is moved with its disks instead."
    );
    let summary = format!("A new node replaces {guest}");
    plan.diagnostics.warn("node_name", summary, detail);
    plan.replace.push("node_name".into());
    Ok(Placement::Replaced)
}

/// `pool_id = ""` takes a guest out only of a pool that the configuration had put it in. Modules
/// pass it for "not managed here", beside a pool membership resource.
pub fn plan_pool(plan: &mut Plan, record: &Record) {
    if plan.config["pool_id"].as_str() == Some("") && !record.declared.contains("pool_id") {
        plan.planned.set("pool_id", &plan.prior["pool_id"]);
    }
}

impl Proxmox {
    /// The guest's `pool_id`. A pool that cannot be read is never taken for no pool.
    pub async fn read_pool_id(
        &self,
        guest: &Guest,
        stored: &Value,
        diagnostics: &mut Diagnostics,
    ) -> Result<Value> {
        Ok(
            match self.cluster.pool_of(guest.vmid, stored.filled()).await? {
                Membership::In(pool) => pool.into(),
                Membership::Outside => "".into(),
                Membership::Hidden => {
                    let detail = format!(
                        "`pool_id` keeps its stored value. {}",
                        self.cluster.explain_hidden_pool(stored.text()).await
                    );
                    let summary = format!("The pool of {guest} is hidden without Pool.Audit");
                    diagnostics.warn("pool_id", summary, detail);
                    stored.clone()
                }
            },
        )
    }
}
