//! Names what a replacement lost when its apply ended between the destroy and the create.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use tfplugin::{Plan, Value};

use super::Driver;
use super::succession::Heir;
use crate::proxmox::Proxmox;
use crate::run::traces::{self, Trace};

#[derive(Serialize, Deserialize)]
struct Unclaimed {
    endpoint: String,
    old: u32,
    heir: Heir,
    heirlooms: Vec<String>,
}

static ABANDONED: LazyLock<Vec<(Trace, Unclaimed)>> = LazyLock::new(traces::abandoned);

fn trace(pve: &Proxmox, old: u32) -> Trace {
    Trace::of(&format!("heirlooms of {old} at {}", pve.endpoint()))
}

/// Call before the destroy.
pub(super) fn note(pve: &Proxmox, old: u32, heir: &Heir, heirlooms: Vec<String>) {
    if !heirlooms.is_empty() {
        trace(pve, old).leave(&Unclaimed {
            endpoint: pve.endpoint(),
            old,
            heir: heir.clone(),
            heirlooms,
        });
    }
}

/// Call when they have been put back, or named.
pub(super) fn forget(pve: &Proxmox, old: u32) {
    trace(pve, old).remove();
}

fn left_to<D: Driver>(pve: &Proxmox, planned: &Value) -> Vec<&'static Unclaimed> {
    let heirs = [Heir::of::<D>(planned), Heir::by_name::<D>(planned)];
    let all = ABANDONED.iter().map(|(_, it)| it);
    Vec::from_iter(all.filter(|it| it.endpoint == pve.endpoint() && heirs.contains(&it.heir)))
}

/// For the plan of a create that replaces no guest.
pub(super) fn warn<D: Driver>(pve: &Proxmox, plan: &mut Plan) {
    for Unclaimed { old, heirlooms, .. } in left_to::<D>(pve, &plan.planned) {
        let detail = format!(
            "An apply destroyed it, and ended before it made the new one. Unless a resource makes them, set these up again:\n\n  {}",
            heirlooms.join("\n  ")
        );
        let summary = format!("What went with guest {old} does not come back");
        plan.diagnostics.warn("", summary, detail);
    }
}

/// Call when the guest has been made.
pub(super) fn note_made<D: Driver>(pve: &Proxmox, planned: &Value) {
    for unclaimed in left_to::<D>(pve, planned) {
        forget(pve, unclaimed.old);
    }
}
