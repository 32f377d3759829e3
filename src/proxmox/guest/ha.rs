//! A guest's `started` and the `state` of its HA entry are one switch in Proxmox.
//!
//! Where the two disagree, each would undo the other at every apply. So the one that was applied
//! last stands, and the other's plan warns.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tfplugin::{Plan, Private};

use super::roll::Answer;
use super::{Driver, Stored};
use crate::proxmox::Proxmox;
use crate::proxmox::object::succession::{Link, vmid_in};

const KEY: &str = "power";

/// What the last applies did to a guest's power, in its private state.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Switching {
    /// An edit of `started` switched the guest to this under HA, and it has stayed so.
    pub by_edit: Option<bool>,
    /// A restart shut the guest down, and did not get it started.
    pub start_owed: bool,
}

impl Switching {
    pub fn load(private: &Private) -> Self {
        private.get(KEY).unwrap_or_default()
    }

    pub fn store(self, private: &mut Private) {
        match self == Self::default() {
            true => drop(private.remove(KEY)),
            false => private.set(KEY, self),
        }
    }

    /// Forgets what the guest's present power has overtaken.
    pub fn note_sighting(private: &mut Private, running: bool) {
        let stored = Self::load(private);
        let current = Self {
            by_edit: stored.by_edit.filter(|started| *started == running),
            start_owed: stored.start_owed && !running,
        };
        current.store(private);
    }
}

/// By id, the guests planned so far whose `started` stands against an HA entry.
#[derive(Default)]
struct Standing(Mutex<HashMap<u32, bool>>);

impl Standing {
    fn guests(&self) -> MutexGuard<'_, HashMap<u32, bool>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Settles `started` in the plan. Under HA, only an edit of it switches the guest.
pub(super) async fn plan_power<D: Driver>(
    pve: Option<&Proxmox>,
    plan: &mut Plan,
    Stored { guest, record }: &Stored,
) -> Result<()> {
    let (Some(pve), Some(wanted), Some(runs)) = (
        pve,
        plan.planned["started"].as_bool(),
        plan.prior["started"].as_bool(),
    ) else {
        return Ok(());
    };
    let switching = Switching::load(&plan.private);
    if wanted == runs {
        if switching.by_edit == Some(runs) && !plan.config["started"].is_null() {
            pve.shared::<Standing>().guests().insert(guest.vmid, runs);
        }
        return Ok(());
    }
    if plan.planned["template"].is_true()
        || (switching.start_owed && wanted)
        || record.is_edited(D::attributes(), "started", &plan.config)
    {
        return Ok(());
    }
    let rows = pve.cluster.guests().await?;
    if !rows.get(&guest.vmid).is_some_and(|row| row.is_ha_managed) {
        return Ok(());
    }
    // Once its entry has gone, nothing but `started` decides.
    let entry = Link::HaEntry(guest.vmid);
    if pve.will_happen(|| entry.is_leaving()).await == Answer::Yes {
        return Ok(());
    }
    let (present, state) = match runs {
        true => ("running", "stopped"),
        false => ("stopped", "started"),
    };
    let detail = format!(
        "`started` is {wanted}, but HA decides whether {guest} runs, and it is left so. Set `started = {runs}` to accept that. \
         Or set `state = \"{state}\"` on its `proxmox_haresource`; if it has none, run as root on a node:\n\n  \
         ha-manager set {} --state {state}",
        guest.ha_id()
    );
    let summary = format!("{} stays {present} under HA", guest.title());
    plan.diagnostics.warn("started", summary, detail);
    plan.planned.set("started", runs);
    Ok(())
}

/// Keeps the plan of an HA entry from undoing what an edit of its guest's `started` did.
pub fn plan_entry_state(pve: &Proxmox, plan: &mut Plan) {
    let id = plan.planned["resource_id"].text().to_owned();
    let vmid = vmid_in(&id);
    let standing = vmid.and_then(|vmid| pve.shared::<Standing>().guests().get(&vmid).copied());
    let runs = |state: &str| match state {
        "started" | "enabled" => Some(true),
        "stopped" | "disabled" => Some(false),
        _ => None,
    };
    let Some(started) = standing.filter(|_| !plan.creates()) else {
        return;
    };
    let held = plan.planned.clone().with("state", &plan.prior["state"]);
    // An entry that is written is planned again at apply, where its guest may not be.
    if runs(plan.prior["state"].text()) != Some(started)
        || runs(plan.planned["state"].text()) != Some(!started)
        || held != plan.prior
        || vmid.is_some_and(|vmid| Link::HaEntry(vmid).is_orphaned())
    {
        return;
    }
    let state = plan.prior["state"].text();
    let detail = format!(
        "`state` is \"{}\", but the guest's `started = {started}` was applied since, and it is left so. \
         Set `state = \"{state}\"` to accept that, or `started = {}` on the guest.",
        plan.planned["state"], !started
    );
    let summary = format!("The HA entry of {id} stays {state}");
    plan.diagnostics.warn("state", summary, detail);
    plan.planned = held;
}
