//! The guests that use a storage or a bridge.

use anyhow::Result;
use pve::guest::Holdings;

use crate::proxmox::Proxmox;
use crate::proxmox::guest::roll::{Fate, Turn};
use crate::proxmox::object::Tenant;

impl Proxmox {
    /// With a `node`, only the guests there.
    pub async fn guests_on_storage(
        &self,
        storage: &str,
        node: Option<&str>,
    ) -> Result<Vec<Tenant>> {
        self.tenants(node, |holdings| {
            let mut references = holdings.references.iter();
            let used = references.find(|it| it.id().storage == Some(storage))?;
            Some(used.volume.clone())
        })
        .await
    }

    pub async fn guests_on_bridge(&self, bridge: &str) -> Result<Vec<Tenant>> {
        self.tenants(None, |holdings| {
            let (slot, _) = holdings.bridges.iter().find(|(_, it)| it == bridge)?;
            Some(slot.clone())
        })
        .await
    }

    /// `use_in` names what makes a guest one. Each is read again by the next call.
    async fn tenants(
        &self,
        node: Option<&str>,
        use_in: impl Fn(&Holdings) -> Option<String> + Sync,
    ) -> Result<Vec<Tenant>> {
        let found = self.survey_all(use_in).await?.into_iter();
        let found = found.filter(|(guest, _)| node.is_none_or(|node| node == guest.node));
        let tenants = found.map(|(guest, what)| {
            let vmid = guest.vmid;
            self.survey_anew(vmid, Some(&guest));
            Tenant {
                name: format!("{guest} ({what})"),
                may_leave: Fate::Goes(vmid).is_noted() || Fate::Changes(vmid).is_noted(),
                is_busy: Turn::is_under_way(vmid),
            }
        });
        Ok(tenants.collect())
    }
}
