//! Destroying a VM, and only the one that the state means.

use anyhow::Result;
use pve::guest::{Found, Stop};
use tfplugin::Apply;

use super::addresses::has_agent;
use super::read;
use crate::proxmox::Proxmox;
use crate::proxmox::guest::settings::Record;
use crate::proxmox::guest::{Teardown, timeout};

pub async fn destroy(pve: &Proxmox, apply: &Apply) -> Result<()> {
    let (state, record) = (&apply.prior, Record::load(&apply.private));
    let (shutdown, stop) = (
        timeout(state, "timeout_shutdown_vm", 1800),
        timeout(state, "timeout_stop_vm", 300),
    );
    let teardown = |found: &Found| Teardown {
        stop: if has_agent(found) && !state["stop_on_destroy"].is_true() {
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
    pve.remove_guest(
        state,
        super::drive::owned_volumes,
        || read::find(pve, state, record.as_ref()),
        teardown,
    )
    .await
}
