//! `proxmox_virtual_environment_vm`
//!
//! `blocks` declares the attributes, `steps` decides what a change takes, `plan` says so, and
//! `create`, `update` and `destroy` do it.

mod addresses;
mod blocks;
mod clone;
mod create;
mod destroy;
mod drift;
mod drive;
mod job;
mod migration;
mod needs;
mod outdated;
mod password;
mod plan;
mod read;
mod steps;
mod update;
mod validate;
mod volumes;
mod warnings;
mod work;

use anyhow::Result;
use async_trait::async_trait;
use pve::guest::{Guest, Kind};
use tfplugin::{Apply, Diagnostics, Plan, Provider, Refresh, Resource, Schema, Value};

use crate::proxmox::Proxmox;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider.resource(&["proxmox_virtual_environment_vm"], Vm)
}

struct Vm;

#[async_trait]
impl Resource<Proxmox> for Vm {
    fn schema(&self) -> Schema {
        let doc = "A virtual machine or template. What the configuration has never set keeps the value that the VM has.";
        Schema::new(doc, blocks::ATTRIBUTES.clone())
            .legacy()
            .import_id("`<node>/<vm_id>` or `<vm_id>`")
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        validate::validate(config, diagnostics);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        plan::plan(pve, plan).await
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        create::create(pve, apply).await
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        read::refresh(pve, refresh).await
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        update::update(pve, apply).await
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        destroy::destroy(pve, apply).await
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let guest = Guest::parse(Kind::Qemu, id)?;
        Ok(Value::object([
            ("id", guest.vmid.to_string().into()),
            ("node_name", guest.node.into()),
        ]))
    }
}
