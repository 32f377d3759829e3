//! `proxmox_virtual_environment_container`
//!
//! `blocks` declares the attributes over the options as `layout` presents them, `intent` says what
//! the container is to be, `steps` what that takes, `plan` tells the user, and `job` does it.

mod addresses;
mod blocks;
mod create;
mod identity;
mod idmap;
mod intent;
mod job;
mod layout;
mod mounts;
mod needs;
mod plan;
mod read;
mod steps;
mod update;
mod volume;
mod warnings;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use pve::guest::{Guest, Kind, Stop};
use tfplugin::{Apply, Diagnostics, Plan, Provider, Refresh, Resource, Schema, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::guest::{Teardown, timeout};

/// The part of `timeout_delete` that bpg keeps for the hard stop.
const HARD_STOP_SHARE: Duration = Duration::from_secs(5);

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider.resource(&["proxmox_virtual_environment_container"], Container)
}

struct Container;

#[async_trait]
impl Resource<Proxmox> for Container {
    fn schema(&self) -> Schema {
        let doc = "An LXC container or template. What the configuration has never set keeps the value that the container has.";
        Schema::new(doc, blocks::ATTRIBUTES.clone())
            .legacy()
            .import_id("`<node>/<vm_id>` or `<vm_id>`")
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        mounts::validate(&intent::usual(config), diagnostics);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        plan::plan(pve, plan).await
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        apply.config = intent::usual(&apply.config);
        create::create(pve, apply).await
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        read::refresh(pve, refresh).await
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        apply.config = intent::usual(&apply.config);
        update::update(pve, apply).await
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let state = &apply.prior;
        let limit = timeout(state, "timeout_delete", 60);
        let teardown = |_: &_| Teardown {
            stop: Stop::Graceful(
                limit
                    .saturating_sub(HARD_STOP_SHARE)
                    .max(Duration::from_secs(1)),
            ),
            purge: true,
            unreferenced_disks: false,
            timeout: limit.max(timeout(state, "timeout_update", 1800)),
        };
        pve.remove_guest(
            state,
            volume::owned,
            || identity::find(pve, state),
            teardown,
        )
        .await
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let guest = Guest::parse(Kind::Lxc, id)?;
        Ok(Value::object([
            ("id", guest.vmid.to_string().into()),
            ("node_name", guest.node.into()),
        ]))
    }
}
