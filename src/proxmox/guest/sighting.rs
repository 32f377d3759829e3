//! What a refresh learns of any guest beyond its options: its power, its pool, its addresses.

use anyhow::Result;
use pve::guest::{Found, Kind};
use tfplugin::{Refresh, Value};

use super::ha::Switching;
use super::settings::Record;
use super::{twins, unrestarted};
use crate::proxmox::Proxmox;

/// Decides whether to ask for a guest's addresses, and whether to wait for them.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Stopped,
    Running,
    JustStarted,
}

impl Proxmox {
    /// Awaits `finding`, and meanwhile fetches the shared lists that a sighting will need.
    pub async fn with_lists_ahead<T>(
        &self,
        kind: Kind,
        stored: &Value,
        finding: impl Future<Output = T>,
    ) -> T {
        let live = async {
            if let Some(node) = stored["node_name"].filled() {
                // A failure shows when the list is used.
                let _ = self.cluster.live_guests(node, kind.segment()).await;
            }
        };
        tokio::join!(finding, live, self.cluster.pools()).0
    }

    /// Sets `started` and `pool_id` in `state`, and stores `record` as of now.
    pub async fn note_sighting(
        &self,
        found: &Found,
        state: &mut Value,
        mut record: Record,
        refresh: &mut Refresh,
    ) -> Result<Moment> {
        let is_template = found.is_template();
        let running = !is_template && self.cluster.is_running(&found.guest).await?;
        if !is_template || refresh.imported {
            state.set("started", running);
        }
        let pool = self.read_pool_id(
            &found.guest,
            &refresh.prior["pool_id"],
            &mut refresh.diagnostics,
        );
        let pool = pool.await?;
        // bpg never reads a container's pool, and would replace one for a value that it did not store.
        if found.guest.kind == Kind::Qemu || refresh.imported || !refresh.prior["pool_id"].is_null()
        {
            state.set("pool_id", pool);
        }

        let started_at = match running {
            true => self.cluster.started_at(&found.guest).await?,
            false => None,
        };
        let options = (&record.options, &found.options);
        unrestarted::note_sighting(refresh, state, options, started_at);
        Switching::note_sighting(&mut refresh.private, running);
        twins::note_managed(self, found.guest.vmid);
        record.nodes.insert(found.guest.node.clone());
        record.restart_owed &= running;
        (record.options, record.running) = (found.options.clone(), running);
        record.store(&mut refresh.private);
        Ok(if running {
            Moment::Running
        } else {
            Moment::Stopped
        })
    }
}
