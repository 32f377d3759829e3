//! What an object does beyond its declaration.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Error, Options};
use serde_json::Value as Json;
use tfplugin::{Apply, Plan, Refresh, Value};

use super::Managed;
use crate::proxmox::Proxmox;

#[async_trait]
pub trait Hooks: Send + Sync {
    /// After the declared checks of a create or an update.
    async fn plan(&self, _pve: &Proxmox, _plan: &mut Plan) -> Result<()> {
        Ok(())
    }

    /// For the plan of a destroy, or of a replacement.
    async fn plan_removal(&self, _pve: &Proxmox, _plan: &mut Plan) {}

    /// The name that Proxmox will give a new object, for [`Create::Derived`](super::Create::Derived).
    async fn derive_name(&self, _pve: &Proxmox, _planned: &Value) -> Result<Option<String>> {
        Ok(None)
    }

    /// Further parameters of a create, which are never read back.
    fn secrets(&self, _config: &Value) -> Options {
        Options::default()
    }

    /// `apply.state` holds the new object.
    async fn created(&self, _pve: &Proxmox, _apply: &mut Apply, _reply: &Json) -> Result<()> {
        Ok(())
    }

    async fn updated(&self, _pve: &Proxmox, _apply: &mut Apply) -> Result<()> {
        Ok(())
    }

    async fn read(
        &self,
        object: &Managed,
        pve: &Proxmox,
        refresh: &mut Refresh,
    ) -> Result<Option<Value>> {
        object.read(pve, &refresh.prior, refresh.imported).await
    }

    /// Whether further requests show that an error other than the declared one means "gone".
    async fn proves_absence(&self, _pve: &Proxmox, _object: &Value, _error: &Error) -> bool {
        false
    }
}

impl Hooks for () {}
