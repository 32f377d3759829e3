//! Destroying a VM, and only the one that the state means.

use anyhow::Result;

use super::addresses::has_agent;
use super::read;
use crate::framework::Apply;
use crate::proxmox::Proxmox;
use crate::proxmox::api;
use crate::proxmox::guest::settings::Record;
use crate::proxmox::guest::{Stop, Teardown, timeout};

const MOST_TRIES: u32 = 3;

pub async fn destroy(pve: &Proxmox, apply: &Apply) -> Result<()> {
    let (state, record) = (&apply.prior, Record::load(&apply.private));
    let (shutdown, stop) = (
        timeout(state, "timeout_shutdown_vm", 1800),
        timeout(state, "timeout_stop_vm", 300),
    );
    let mut tries = 0;
    // After a lost reply the id may have changed hands, so each try recognises the VM anew.
    while let Some(found) = read::find(pve, state, record.as_ref()).await? {
        let teardown = Teardown {
            stop: if has_agent(&found) && !state["stop_on_destroy"].is_true() {
                Stop::Graceful(shutdown)
            } else {
                Stop::Hard(stop)
            },
            purge: state["purge_on_destroy"].as_bool().unwrap_or(true),
            unreferenced_disks: state["delete_unreferenced_disks_on_destroy"]
                .as_bool()
                .unwrap_or(true),
            timeout: shutdown.max(stop),
        };
        tries += 1;
        match pve.destroy_guest(&found, &teardown).await {
            Err(error)
                if tries < MOST_TRIES
                    && error.downcast_ref().is_some_and(|e: &api::Error| {
                        e.is_uncertain() || e.says("does not exist")
                    }) => {}
            outcome => return outcome,
        }
    }
    Ok(())
}
