//! Keeps a resource through the replacement of a parent that takes it along.
//!
//! Where the new parent has the same name, nothing in the resource's configuration changes, so
//! Terraform would leave it missing until the next apply.

use anyhow::Result;
use async_trait::async_trait;
use tfplugin::{Apply, Diagnostics, Moved, Plan, Refresh, Resource, Schema, Value};

use super::Link;
use crate::proxmox::Proxmox;

pub struct Dependent<R> {
    pub resource: R,
    /// What a state or a plan stands for.
    pub links: fn(&Value) -> Vec<Link>,
    /// The attributes that become unknown, so that Terraform writes it again. None for a type whose
    /// id others are replaced by; its parents put its links back.
    pub renewed: &'static [&'static str],
}

impl<R> Dependent<R> {
    pub fn new(resource: R, links: fn(&Value) -> Vec<Link>) -> Self {
        Self {
            resource,
            links,
            renewed: &["id"],
        }
    }

    fn is_orphaned(&self, object: &Value) -> bool {
        !self.renewed.is_empty() && (self.links)(object).iter().any(Link::is_orphaned)
    }
}

#[async_trait]
impl<R: Resource<Proxmox>> Resource<Proxmox> for Dependent<R> {
    fn schema(&self) -> Schema {
        self.resource.schema()
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        self.resource.validate(config, diagnostics);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        self.resource.plan(pve, plan).await?;
        if !plan.creates() {
            (self.links)(&plan.prior)
                .iter()
                .for_each(Link::note_managed);
        }
        if plan.destroys() {
            (self.links)(&plan.prior)
                .iter()
                .for_each(Link::note_leaving);
        }
        if plan.creates() || plan.destroys() {
            return Ok(());
        }
        // The second plan of an apply must not make unknown what the first one knew.
        let may_stay = plan.planned == plan.prior || !plan.config.is_known();
        if self.is_orphaned(&plan.planned) {
            for name in self.renewed.iter().filter(|it| may_stay || **it != "id") {
                plan.planned.set(name, Value::Unknown);
            }
        }
        if plan.writes() {
            (self.links)(&plan.prior).iter().for_each(Link::tend);
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.resource.create(pve, apply).await
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        self.resource.read(pve, refresh).await
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (held, kept) = ((self.links)(&apply.prior), (self.links)(&apply.planned));
        let dropped = Vec::from_iter(held.into_iter().filter(|link| !kept.contains(link)));
        dropped.iter().for_each(Link::disown);
        pve.revoke_followers(&dropped, &kept).await?;
        // An HA rule or a backup job also goes with the last of its guests.
        let is_orphaned = self.is_orphaned(&apply.planned);
        if !is_orphaned && dropped.is_empty() {
            return self.resource.update(pve, apply).await;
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
        match self.resource.read(pve, &mut refresh).await? {
            Some(present) => {
                if is_orphaned {
                    apply.prior = present;
                }
                self.resource.update(pve, apply).await
            }
            None => self.resource.create(pve, apply).await,
        }
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let dropped = (self.links)(&apply.prior);
        dropped.iter().for_each(Link::disown);
        pve.revoke_followers(&dropped, &[]).await?;
        self.resource.delete(pve, apply).await
    }

    async fn import(&self, pve: &Proxmox, id: &str) -> Result<Value> {
        self.resource.import(pve, id).await
    }

    async fn import_by_identity(&self, pve: &Proxmox, identity: &Value) -> Result<Value> {
        self.resource.import_by_identity(pve, identity).await
    }

    fn generate(&self, state: &Value, config: &mut Value) {
        self.resource.generate(state, config);
    }

    fn upgrade(&self, version: i64, state: Value) -> Result<Value> {
        self.resource.upgrade(version, state)
    }

    fn take_over(&self, source: &mut Moved) -> Result<Option<Value>> {
        self.resource.take_over(source)
    }
}
