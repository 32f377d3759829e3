//! At apply, waits for an id that this run frees. Terraform does not know that one guest is in
//! another's way.

use std::collections::BTreeMap;
use std::iter::successors;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::roll::{Fate, Turn};
use super::succession;
use crate::proxmox::Proxmox;
use crate::run::{self, notes};

/// For Terraform to begin on a destroy that nothing else holds up.
const GRACE: Duration = Duration::from_secs(3);
/// For what depends on the holder to be destroyed first.
const TURN_PATIENCE: Duration = Duration::from_secs(120);
/// For a holder that has to shut down.
const PATIENCE: Duration = Duration::from_secs(600);

static WAITING: AtomicUsize = AtomicUsize::new(0);

struct Wait {
    holder: u32,
    started: Instant,
}

impl Wait {
    fn begin(holder: u32) -> Self {
        WAITING.fetch_add(1, Ordering::SeqCst);
        let started = Instant::now();
        Self { holder, started }
    }

    /// Whether the holder's destroy has begun, or can begin while this waits.
    fn has_hope(&self) -> bool {
        let leaves_room = WAITING.load(Ordering::SeqCst) < run::parallelism();
        let is_due = Fate::Goes(self.holder).is_noted() && self.started.elapsed() < TURN_PATIENCE;
        leaves_room && is_due || Turn::is_under_way(self.holder)
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        WAITING.fetch_sub(1, Ordering::SeqCst);
    }
}

/// For a create.
pub(super) async fn wait_for_release(pve: &Proxmox, vmid: u32, patience: Duration) -> Result<()> {
    let is_going = || Fate::Goes(vmid).is_noted() && !Fate::Ended(vmid).is_noted();
    if !is_going() {
        return Ok(());
    }
    // Under `create_before_destroy` the holder waits for this create.
    let may_await_this = succession::keeps_its_id(vmid);
    let (wait, mut last_hope) = (Wait::begin(vmid), Instant::now());
    while is_going() && last_hope.elapsed() < GRACE && wait.started.elapsed() < patience {
        if Turn::is_under_way(vmid) || (!may_await_this && wait.has_hope()) {
            last_hope = Instant::now();
        }
        pve.api.pause_since(wait.started).await?;
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct Renumbering {
    from_id: u32,
    to_id: u32,
}

/// Guests that swap their ids would each wait for the next.
fn is_in_a_ring(old: u32) -> bool {
    let waits = notes::all::<Renumbering>().into_iter();
    let next = BTreeMap::from_iter(waits.map(|it| (it.from_id, it.to_id)));
    let chain = successors(next.get(&old), |vmid| next.get(vmid));
    chain.take(next.len()).any(|vmid| *vmid == old)
}

/// For the destroy of `old`, whose heir asks for `vmid`: whether that is free, or is still to be freed.
pub(super) async fn will_be_free(
    pve: &Proxmox,
    old: u32,
    vmid: u32,
    is_planned: bool,
) -> Result<bool> {
    if is_planned {
        Fate::Goes(vmid).note();
    }
    if pve.cluster.is_vmid_free(vmid).await? {
        return Ok(true);
    }
    notes::leave(&Renumbering {
        from_id: old,
        to_id: vmid,
    });
    let wait = Wait::begin(vmid);
    while !Fate::Ended(vmid).is_noted() {
        let goes = Fate::Goes(vmid).is_noted();
        let is_early = !goes && wait.started.elapsed() < GRACE;
        if !is_early && (!wait.has_hope() || is_in_a_ring(old) || wait.started.elapsed() > PATIENCE)
        {
            return Ok(goes);
        }
        pve.api.pause_since(wait.started).await?;
    }
    Ok(pve.cluster.is_vmid_free(vmid).await?)
}
