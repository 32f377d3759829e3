//! Keeps what belongs to a guest through its replacement.
//!
//! Proxmox removes a guest's firewall, its place in a pool and its HA entry along with it. Where the
//! new guest has the same id, nothing in their configuration changes, so Terraform would leave them
//! missing until the next apply.

use anyhow::Result;
use async_trait::async_trait;
use tfplugin::{Apply, Diagnostics, Plan, Refresh, Resource, Schema, Value};

use super::Reservations;
use crate::proxmox::Proxmox;

pub struct OfGuest<R>(pub R);

fn is_guest_made_anew(pve: &Proxmox, object: &Value) -> bool {
    // Each resource has just one or two of these attributes.
    let field = |name: &str| Some(object.entries().find(|(key, _)| *key == name)?.1);
    let named = ["vm_id", "container_id"].into_iter().find_map(|name| {
        u32::try_from(field(name)?.as_int()?)
            .ok()
            .filter(|id| *id > 0)
    });
    let under_ha = || {
        field("resource_id")?
            .text()
            .rsplit(':')
            .next()?
            .parse()
            .ok()
    };
    named
        .or_else(under_ha)
        .is_some_and(|vmid| pve.shared::<Reservations>().is_announced(vmid))
}

#[async_trait]
impl<R: Resource<Proxmox>> Resource<Proxmox> for OfGuest<R> {
    fn schema(&self) -> Schema {
        self.0.schema()
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        self.0.validate(config, diagnostics);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        self.0.plan(pve, plan).await?;
        // The second plan of an apply must not make unknown what the first one knew.
        let may_stay = !plan.creates() && (plan.planned == plan.prior || !plan.config.is_known());
        if may_stay && pve.is_some_and(|pve| is_guest_made_anew(pve, &plan.planned)) {
            plan.planned.set("id", Value::Unknown);
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.0.create(pve, apply).await
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        self.0.read(pve, refresh).await
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        if !is_guest_made_anew(pve, &apply.planned) {
            return self.0.update(pve, apply).await;
        }
        if apply.planned["id"].is_unknown() {
            apply.planned.set("id", &apply.prior["id"]);
        }
        let mut refresh = Refresh {
            prior: apply.prior.clone(),
            imported: false,
            private: apply.private.clone(),
            diagnostics: Diagnostics::default(),
        };
        match self.0.read(pve, &mut refresh).await? {
            Some(_) => self.0.update(pve, apply).await,
            None => self.0.create(pve, apply).await,
        }
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.0.delete(pve, apply).await
    }

    async fn import(&self, pve: &Proxmox, id: &str) -> Result<Value> {
        self.0.import(pve, id).await
    }
}
