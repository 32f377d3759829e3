//! An action as a resource, for OpenTofu and for Terraform before 1.14.

use anyhow::Result;
use async_trait::async_trait;
use tfplugin::{Apply, Attr, Plan, Refresh, Resource, Schema, Value};

use super::actions::Deed;
use crate::proxmox::Proxmox;

pub struct Once(pub Deed);

impl Once {
    fn result(&self) -> Option<Attr> {
        match self.0 {
            Deed::Backup => Some(Attr::string(
                "file_id",
                "The backup's volume id. Destroying this leaves the backup.",
            )),
            Deed::Exec => Some(Attr::string("stdout", "What the program printed.")),
            _ => None,
        }
    }
}

#[async_trait]
impl Resource<Proxmox> for Once {
    fn schema(&self) -> Schema {
        let triggers = Attr::string_map(
            "triggers",
            "Any values. It is done when the resource is made, and again when one of these changes.",
        );
        let arguments = self
            .0
            .attributes()
            .into_iter()
            .chain([triggers])
            .map(|mut it| {
                (it.computed, it.replaces) = (!it.default.is_null(), it.name != "timeout");
                it
            });
        Schema::new(
            self.0.doc(),
            arguments
                .chain(self.result().map(Attr::read_only))
                .collect(),
        )
        .needs(self.0.needs())
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        // Terraform drops the warnings of a replacement's create.
        let is_due = plan.writes()
            && (plan.creates()
                || !self
                    .schema()
                    .replacements(&plan.planned, &plan.prior)
                    .is_empty());
        if let Some(pve) = pve.filter(|_| is_due) {
            self.0
                .check(pve, &plan.planned, &mut plan.diagnostics)
                .await;
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let result = self
            .0
            .perform(pve, &apply.planned, &|line| tracing::info!("{line}"))
            .await?;
        apply.state = apply.planned.clone();
        if let Some(attribute) = self.result() {
            apply.state.set(attribute.name, result);
        }
        Ok(())
    }

    async fn read(&self, _: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        Ok(Some(refresh.prior.clone()))
    }

    async fn update(&self, _: &Proxmox, _: &mut Apply) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, _: &Proxmox, _: &mut Apply) -> Result<()> {
        Ok(())
    }
}
