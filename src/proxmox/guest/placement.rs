//! Which node and which pool a guest is in.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use pve::api::Request;
use pve::cluster::Membership;
use pve::guest::{Guest, Lookup};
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
                "{guest} was found on {}. With `migrate` set, it will be moved to {wanted}.",
                guest.node
            );
            let summary = format!("{} will be moved from {}", guest.title(), guest.node);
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
        "Changing `node_name` replaces {guest}. Set `migrate = true` to move it with its disks instead."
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
    /// Sends a migration and waits until the guest is on `target`, which under HA is long after the task.
    pub async fn migrate(
        &self,
        guest: &Guest,
        target: &str,
        options: &[(&str, String)],
        timeout: Duration,
    ) -> Result<Guest> {
        tracing::info!("migrating {guest} from {} to {target}", guest.node);
        let started = Instant::now();
        let request = Request::post(guest.path(&["migrate"]))
            .param("target", target)
            .params(options.iter().cloned())
            .starts_task();
        let outcome = self.api.run(request, timeout).await;
        self.cluster.forget_guests();
        self.cluster.forget_pools();
        self.forget_template(guest);
        outcome?;
        let moved = Guest {
            node: target.to_owned(),
            ..guest.clone()
        };
        let is_on_its_way = |seen: &Lookup| matches!(seen, Lookup::Here(found) if found.guest != moved || found.lock.is_some());
        let waited = self.api.wait_until(
            timeout.saturating_sub(started.elapsed()),
            |_| self.cluster.find_guest(&moved),
            |seen| !seen.as_ref().is_ok_and(is_on_its_way),
        );
        match waited.await.unless_interrupted()?? {
            seen @ Lookup::Here(_) if !is_on_its_way(&seen) => Ok(moved),
            _ => bail!(
                "{guest} has not arrived on {target}; see `ha-manager status` and the cluster's task log"
            ),
        }
    }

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
