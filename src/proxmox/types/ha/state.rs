//! An HA entry's `state`, which its guest's `started` switches too.

use anyhow::Result;
use async_trait::async_trait;
use tfplugin::Plan;

use crate::proxmox::Proxmox;
use crate::proxmox::guest::plan_entry_state;
use crate::proxmox::object::Hooks;

pub struct Entry;

#[async_trait]
impl Hooks for Entry {
    async fn plan(&self, pve: &Proxmox, plan: &mut Plan) -> Result<()> {
        plan_entry_state(pve, plan);
        Ok(())
    }
}
