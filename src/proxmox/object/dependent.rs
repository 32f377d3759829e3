//! Keeps an object through the replacement of a parent that takes it along.
//!
//! Where the new parent has the same name, nothing in the object's configuration changes, so
//! Terraform would leave it missing until the next apply.

use anyhow::Result;
use async_trait::async_trait;
use tfplugin::{Apply, Diagnostics, Moved, Plan, Refresh, Resource, Schema, Value};

use crate::proxmox::Proxmox;

/// Whether this run makes the parent of an object.
pub type IsMadeAnew = fn(&Proxmox, &Value) -> bool;

pub struct Dependent<R>(pub R, pub IsMadeAnew);

#[async_trait]
impl<R: Resource<Proxmox>> Resource<Proxmox> for Dependent<R> {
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
        if may_stay && pve.is_some_and(|pve| (self.1)(pve, &plan.planned)) {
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
        if !(self.1)(pve, &apply.planned) {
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

    async fn import_by_identity(&self, pve: &Proxmox, identity: &Value) -> Result<Value> {
        self.0.import_by_identity(pve, identity).await
    }

    fn upgrade(&self, version: i64, state: Value) -> Result<Value> {
        self.0.upgrade(version, state)
    }

    fn take_over(&self, source: &mut Moved) -> Result<Option<Value>> {
        self.0.take_over(source)
    }
}
