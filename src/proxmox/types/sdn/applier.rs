//! `proxmox_sdn_applier`
//!
//! Proxmox applies all that is staged, in SDN and in each node's own network, whoever staged it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Request};
use pve::cluster::NodeStatus;
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Diagnostic, Plan, Refresh, Resource, Schema, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::Need;
use crate::proxmox::object::Staged;

const RELOAD_PATIENCE: Duration = Duration::from_secs(600);

const NODES: &str = "fabric nodes";

pub struct Applier;

/// The objects whose staged form differs from the running one, each with words for it.
async fn staged_objects(pve: &Proxmox) -> Result<Vec<(Staged, String)>> {
    let pending = async |path: &[&str]| {
        let request = Request::get([&["cluster", "sdn"], path].concat());
        pve.api.send(request.flag("pending", true)).await
    };
    let mut lists: Vec<(&str, &str, Json)> = Vec::new();
    for (kind, column) in [("zones", "zone"), ("controllers", "controller")] {
        lists.push((kind, column, pending(&[kind]).await?));
    }
    let vnets = pending(&["vnets"]).await?;
    for vnet in vnets
        .rows()
        .iter()
        .filter(|it| it.text("state") != "deleted")
    {
        let subnets = pending(&["vnets", &vnet.text("vnet"), "subnets"]).await?;
        lists.push(("subnets", "subnet", subnets));
    }
    lists.push(("vnets", "vnet", vnets));
    if pve.cluster.release().await?.0 >= 9 {
        let fabrics = pending(&["fabrics", "all"]).await?;
        lists.push(("fabric", "id", fabrics["fabrics"].clone()));
        lists.push((NODES, "node_id", fabrics["nodes"].clone()));
    }
    let mut staged = Vec::new();
    for (kind, column, list) in lists {
        for row in list.rows().iter().filter(|it| !it.text("state").is_empty()) {
            // A new fabric has even its name among what is pending.
            let field = |key| row.get(key).map_or(&row["pending"], |_| row).text(key);
            let name = field(column);
            let words = format!(
                "{} {name}: {}",
                kind.trim_end_matches('s'),
                row.text("state")
            );
            let folder = if kind == NODES {
                &field("fabric_id")
            } else {
                kind
            };
            staged.push((Staged::new(pve, folder, &name), words));
        }
    }
    Ok(staged)
}

/// Words for what applying would carry out, and this configuration has not staged.
async fn foreign_changes(pve: &Proxmox, staged: &[(Staged, String)]) -> Result<Vec<String>> {
    let foreign = staged.iter().filter(|(it, _)| !it.is_ours());
    let mut foreign = Vec::from_iter(foreign.map(|(_, words)| words.clone()));
    let nodes = pve.cluster.nodes().await?;
    for node in nodes.iter().filter(|it| it.status != NodeStatus::Offline) {
        let request = Request::get(["nodes", &node.name, "network"]);
        if !pve
            .api
            .send_for_body(request)
            .await?
            .text("changes")
            .is_empty()
        {
            foreign.push(format!("the network of node {}", node.name));
        }
    }
    Ok(foreign)
}

fn refusal(foreign: &[String], outcome: &str) -> Diagnostic {
    let detail = format!(
        "Applying SDN would also carry out these, which no resource of this run has been seen to manage:\n\n  {}\n\n{outcome} \
         Review them under Datacenter > SDN. Then, as root on a node, apply all that is staged, or on Proxmox VE 9 discard SDN's part:\n\n  \
         pvesh set /cluster/sdn\n  pvesh create /cluster/sdn/rollback",
        foreign.join("\n  ")
    );
    Diagnostic::error("Somebody else has staged network changes", detail)
}

async fn apply_sdn(pve: &Proxmox) -> Result<()> {
    // A node's own interfaces that this run is editing are staged only for a moment.
    let look = |_| async {
        let staged = staged_objects(pve).await?;
        anyhow::Ok((foreign_changes(pve, &staged).await?, staged))
    };
    let is_clear = |seen: &Result<(Vec<String>, _)>| seen.as_ref().is_ok_and(|it| it.0.is_empty());
    let waited = pve
        .api
        .wait_until(Duration::from_secs(3), look, is_clear)
        .await;
    let (foreign, staged) = waited.unless_interrupted()??;
    if !foreign.is_empty() {
        return Err(refusal(&foreign, "SDN was not applied.").into());
    }
    let request = Request::put(["cluster", "sdn"]).repeatable().starts_task();
    let outcome = pve.api.run(request, RELOAD_PATIENCE).await;
    pve.cluster.forget_lists();
    outcome?;
    staged.iter().for_each(|(it, _)| it.note_applied());
    Ok(())
}

#[async_trait]
impl Resource<Proxmox> for Applier {
    fn schema(&self) -> Schema {
        let when = |name, doc| Attr::bool(name, doc).computed().default(true).replaces();
        let attributes = vec![
            Attr::string("id", "When it was made, in milliseconds since 1970.").read_only(),
            when("on_create", "Whether making it applies SDN."),
            when("on_destroy", "Whether destroying it applies SDN."),
        ];
        let doc = "Applies the SDN changes that this configuration has staged, and reloads the network of every node. Give it `replace_triggered_by` for the SDN resources.";
        Schema::new(doc, attributes).needs("`SDN.Allocate` on `/sdn`")
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let applies = match plan.destroys() {
            true => plan.prior["on_destroy"].is_true(),
            false => plan.creates() && !plan.planned["on_create"].is_empty(),
        };
        let Some(pve) = pve.filter(|pve| applies && pve.checks_enabled()) else {
            return Ok(());
        };
        let need = Need::privilege("/sdn", "SDN.Allocate");
        pve.check(need.into(), &mut plan.diagnostics).await;
        // Only a doubt, since a resource that has not been read yet may manage them.
        if let Ok(staged) = staged_objects(pve).await
            && let Ok(foreign) = foreign_changes(pve, &staged).await
            && !foreign.is_empty()
        {
            let outcome = "Unless a resource of this run does, the apply stops here.";
            plan.diagnostics.push(refusal(&foreign, outcome).softened());
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        if apply.planned["on_create"].is_true() {
            apply_sdn(pve).await?;
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
        apply.state = apply
            .planned
            .clone()
            .with("id", now.as_millis().to_string());
        Ok(())
    }

    async fn read(&self, _: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        Ok(Some(refresh.prior.clone()))
    }

    /// Any edit replaces it.
    async fn update(&self, _: &Proxmox, _: &mut Apply) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        match apply.prior["on_destroy"].as_bool() {
            Some(false) => Ok(()),
            _ => apply_sdn(pve).await,
        }
    }
}
