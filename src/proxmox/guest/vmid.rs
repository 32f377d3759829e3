//! Choosing an id. Proxmox suggests one but reserves nothing.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};
use pve::api::Request;
use pve::guest::{Guest, Kind};
use tfplugin::{Diagnostic, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::Supply;

const MOST_CANDIDATES: usize = 2000;

#[derive(Default)]
pub struct Reservations {
    /// The ids that this process has handed out, found taken, or seen in a plan.
    taken: Mutex<HashSet<u32>>,
    /// The containers that a clone of ours left locked, so that no other clone waits for them.
    stranded: Mutex<HashMap<u32, Diagnostic>>,
}

impl Reservations {
    /// Whether the id was still to be had.
    pub fn take(&self, vmid: u32) -> bool {
        self.taken
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(vmid)
    }

    pub(super) fn note_stranding(&self, source: &Guest, report: Diagnostic) {
        let mut stranded = self.stranded.lock().unwrap_or_else(PoisonError::into_inner);
        stranded.insert(source.vmid, report);
    }

    pub(super) fn stranding_of(&self, source: &Guest) -> Option<Diagnostic> {
        let stranded = self.stranded.lock().unwrap_or_else(PoisonError::into_inner);
        stranded.get(&source.vmid).cloned()
    }
}

pub(super) fn fixed_id(object: &Value) -> Option<u32> {
    object["vm_id"].as_int()?.try_into().ok()
}

pub(super) fn id_taken(vmid: u32) -> Diagnostic {
    let detail = format!(
        "A guest with id {vmid} already exists, and was not touched. Choose another `vm_id`, or import that guest:\n\n  terraform import <address> {vmid}\n\n\
         Under `create_before_destroy` the old guest still has its id when the new one is made: remove that setting, or `vm_id`."
    );
    Diagnostic::error(format!("Id {vmid} is taken"), detail).at("vm_id")
}

/// Notes that the plan makes a guest with its `vm_id`, be it in place of another.
pub fn announce_id(pve: Option<&Proxmox>, planned: &Value) {
    if let (Some(pve), Some(vmid)) = (pve, fixed_id(planned)) {
        pve.shared::<Reservations>().take(vmid);
        pve.supplies(Supply::Guest(vmid));
    }
}

impl Proxmox {
    /// An id that was free just now, and that no other resource in this process will get.
    /// It owns no volume on `node`: a guest with that id would take those along when it goes.
    pub(super) async fn reserve_vmid(&self, node: &str) -> Result<u32> {
        // A storage that cannot be listed costs no volume, since a destroy takes only those it names.
        let images = self.images(node, Kind::Qemu).await.unwrap_or_default();
        let take = |vmid| !images.contains_key(&vmid) && self.shared::<Reservations>().take(vmid);
        if let Some(range) = &self.random_vm_ids {
            for _ in 0..MOST_CANDIDATES {
                let vmid = rand::random_range(range.clone());
                if take(vmid) && self.cluster.is_vmid_free(vmid).await? {
                    return Ok(vmid);
                }
            }
            bail!(
                "found no free id between {} and {}",
                range.start(),
                range.end()
            );
        }
        let reply = self.api.send(Request::get(["cluster", "nextid"])).await?;
        let Ok(first) = Value::from(reply).to_string().parse::<u32>() else {
            bail!("Proxmox suggested no id");
        };
        for vmid in (first..=u32::MAX).take(MOST_CANDIDATES) {
            if !take(vmid) {
                continue;
            }
            if vmid == first
                || (!self.cluster.guests().await?.contains_key(&vmid)
                    && self.cluster.is_vmid_free(vmid).await?)
            {
                return Ok(vmid);
            }
        }
        bail!("found no free id from {first} on")
    }
}
