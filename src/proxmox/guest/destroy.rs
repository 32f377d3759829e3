//! Destroying a guest that has been found and recognised.

use std::time::Duration;

use anyhow::Result;
use pve::api::Request;
use pve::guest::{Found, Stop};

use crate::proxmox::Proxmox;

pub struct Teardown {
    pub stop: Stop,
    /// Also removes it from HA, replication and backup jobs.
    pub purge: bool,
    /// Also destroys volumes that carry its id but are not in its configuration.
    pub unreferenced_disks: bool,
    pub timeout: Duration,
}

impl Proxmox {
    pub async fn destroy_guest(&self, found: &Found, teardown: &Teardown) -> Result<()> {
        let guest = &found.guest;
        self.cluster.stop(guest, teardown.stop).await?;
        tracing::info!("destroying {guest}");
        let request = Request::delete(guest.path(&[]))
            .flag("purge", teardown.purge)
            .flag("destroy-unreferenced-disks", teardown.unreferenced_disks)
            .starts_task();
        let outcome = self.api.run(request, teardown.timeout).await;
        self.cluster.forget_guests();
        self.cluster.forget_pools();
        self.note_write_to(guest);
        Ok(outcome?)
    }
}
