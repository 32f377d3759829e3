//! `proxmox_cloned_vm` and `proxmox_vm`, which is also `proxmox_virtual_environment_vm2`.
//!
//! Each is only another face of `proxmox_virtual_environment_vm`. Its configuration is translated
//! into one of that type, whose plan and state are kept in the private state. What the user sees
//! is read from the VM's options.

mod inner;
mod lookup;
mod project;
mod schema;
mod translate;

use anyhow::{Context, Result};
use async_trait::async_trait;
use pve::guest::{Guest, Kind};
use tfplugin::{Apply, Diagnostics, Plan, Provider, Refresh, Resource, Schema, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::guest::listing::Guests;
use crate::proxmox::guest::settings::Record;
use crate::proxmox::object::Names;
use inner::VM;
use translate::Surroundings;

const NEEDS: &str = "the privileges that `proxmox_virtual_environment_vm` needs for the same settings. Its page also says which of them take a restart";

#[derive(Clone, Copy, PartialEq)]
enum Face {
    /// Made from nothing, and never switched on or off. What it stops setting is reset.
    Plain,
    /// What it stops setting stays as it is.
    Cloned,
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let plain = ["proxmox_vm", "proxmox_virtual_environment_vm2"];
    provider
        .resource(&plain, Face::Plain)
        .list(&plain, Guests::Of(Kind::Qemu))
        .data_source(&plain, lookup::Lookup)
        .resource(&Names::Both("cloned_vm").all(), Face::Cloned)
}

impl Face {
    async fn change(self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let mut outcome = inner::apply(self, pve, apply).await;
        if outcome.is_ok() && apply.prior.is_null() && translate::detaches(&apply.planned) {
            outcome = self.detach_inherited(pve, apply).await;
        }
        let made = inner::stored(&apply.private).filter(|_| !apply.planned.is_null());
        if let (Some(vm), Some(record)) = (made, Record::load(&apply.private)) {
            let mut meant = apply.planned.without_unknowns();
            if outcome.is_err() && !apply.prior.is_null() {
                meant.set("node_name", &apply.prior["node_name"]);
            }
            apply.state = self.project(&meant, &vm, &record.options, false);
        }
        outcome
    }

    /// A VM takes out only drives that it has, so a new clone is changed once more, before its start.
    async fn detach_inherited(self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let planned = apply.planned.without_unknowns();
        let mut plan = Plan {
            config: apply.config.clone().with("id", Value::Null),
            prior: planned.clone(),
            planned,
            replace: Vec::new(),
            private: apply.private.clone(),
            diagnostics: Diagnostics::default(),
        };
        inner::plan(self, Some(pve), &mut plan).await?;
        if let Some(problem) = plan
            .diagnostics
            .iter()
            .find(|it| it.severity == tfplugin::Severity::Error)
        {
            return Err(problem.clone().into());
        }
        let mut second = Apply {
            config: plan.config,
            state: plan.prior.clone(),
            prior: plan.prior,
            planned: plan.planned,
            private: plan.private,
            diagnostics: Diagnostics::default(),
        };
        let outcome = inner::apply(self, pve, &mut second).await;
        apply.private = second.private;
        apply.diagnostics.extend(second.diagnostics);
        outcome
    }
}

#[async_trait]
impl Resource<Proxmox> for Face {
    fn schema(&self) -> Schema {
        Schema::new(self.doc(), self.attributes().to_vec())
            .import_id("`<node>/<id>` or `<id>`")
            .with_identity(crate::proxmox::guest::identity())
            .needs(NEEDS)
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        schema::validate(config, diagnostics);
        if !diagnostics.has_errors() {
            let mut findings = Diagnostics::default();
            VM.validate(
                &self.translate(config, &Surroundings::default()),
                &mut findings,
            );
            diagnostics.extend(self.reworded(findings));
        }
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        inner::plan(*self, pve, plan).await
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.change(pve, apply).await
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let limit = translate::timeout(&refresh.prior, "read");
        let Some(vm) = lookup::within(limit, inner::read(*self, pve, refresh)).await? else {
            return Ok(None);
        };
        let record = Record::load(&refresh.private).context("the VM left no record")?;
        let mut stored = refresh.prior.clone();
        if refresh.imported {
            stored.set("node_name", &vm["node_name"]);
        }
        let shows_all = refresh.imported && *self == Self::Plain;
        Ok(Some(self.project(&stored, &vm, &record.options, shows_all)))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.change(pve, apply).await
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.change(pve, apply).await
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let Guest { vmid, node, .. } = Guest::parse(Kind::Qemu, id)?;
        Ok(Value::object([
            ("id", vmid.into()),
            ("node_name", node.into()),
        ]))
    }

    fn upgrade(&self, version: i64, state: Value) -> Result<Value> {
        VM.upgrade(
            version,
            inner::outline(*self, &self.schema().conform(&state)),
        )?;
        Ok(state)
    }
}
