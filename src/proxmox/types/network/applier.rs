//! `proxmox_network_applier`

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use async_trait::async_trait;
use tfplugin::{Apply, Attr, Plan, Refresh, Resource, Schema, Value};

use super::{check_node, desk, kinds, reload_timeout};
use crate::proxmox::Proxmox;

pub struct Applier;

async fn reload_if(pve: &Proxmox, applier: &Value, switch: &str) -> Result<()> {
    if applier[switch].is_true() {
        let node = applier["node_name"].text();
        let outcome = desk::apply_deferred(&pve.api, node, reload_timeout(applier)).await;
        pve.cluster.forget_lists();
        outcome?;
    }
    Ok(())
}

#[async_trait]
impl Resource<Proxmox> for Applier {
    fn schema(&self) -> Schema {
        let when = |name, doc| Attr::bool(name, doc).computed().default(true);
        let attributes = vec![
            Attr::string("id", "When it was made, in milliseconds since 1970.").read_only(),
            Attr::string("node_name", "The node.").required().replaces(),
            Attr::string_map("triggers", "Any values; a change to one applies again.").replaces(),
            when("on_create", "Whether making it applies the changes."),
            when("on_destroy", "Whether destroying it applies the changes."),
            kinds::reload_timeout(),
        ];
        let doc = "Reloads a node's network, if this configuration has staged changes there with `reload = false`. Give it `replace_triggered_by` for those interfaces.";
        Schema::new(doc, attributes).needs("`Sys.Modify` on `/nodes/<node_name>`")
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let reloads = match plan.destroys() {
            true => plan.prior["on_destroy"].is_true(),
            false => plan.creates() && !plan.planned["on_create"].is_empty(),
        };
        let node = plan.planned.or(&plan.prior)["node_name"].clone();
        if let (Some(pve), Some(node)) =
            (pve.filter(|pve| reloads && pve.plan_checks), node.filled())
        {
            check_node(pve, node, plan.writes(), plan).await;
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        reload_if(pve, &apply.planned, "on_create").await?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
        apply.state = (apply.planned.clone()).with("id", now.as_millis().to_string());
        Ok(())
    }

    async fn read(&self, _: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        Ok(Some(refresh.prior.clone()))
    }

    async fn update(&self, _: &Proxmox, _: &mut Apply) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        reload_if(pve, &apply.prior, "on_destroy").await
    }
}
