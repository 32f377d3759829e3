//! Warns before a second guest is made for one resource.
//!
//! An apply that is killed stores nothing. Without a `vm_id`, the next one would take another id.
//! The first guest is known by the trace that its create left in Terraform's data folder, or, where
//! that folder is not kept, by its name.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use pve::cluster::{GuestRow, Memo};
use pve::guest::Guest;
use serde::{Deserialize, Serialize};
use tfplugin::{Plan, Value};

use super::announce::noun;
use super::cloning::source_id;
use super::roll::roll;
use super::{Driver, Marker};
use crate::proxmox::Proxmox;
use crate::run::notes;
use crate::run::traces::{self, Trace};

/// What tells the guest of one resource from those of others, without an id.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Likeness {
    endpoint: String,
    kind: String,
    node: String,
    /// Empty for a guest without one.
    name: String,
}

#[derive(Serialize, Deserialize)]
struct Attempt {
    likeness: Likeness,
    vmid: u32,
}

/// The note that a run has looked for such twins.
#[derive(Serialize)]
struct Searched<'a> {
    twins_of: &'a Likeness,
}

static ABANDONED: LazyLock<Vec<(Trace, Attempt)>> = LazyLock::new(traces::abandoned);

#[derive(Default)]
struct Census {
    /// The ids that this process has found in the state.
    managed: Mutex<HashSet<u32>>,
    /// Each node's guests before this process made any.
    lists: Memo<Arc<BTreeMap<u32, GuestRow>>>,
}

impl Census {
    fn managed(&self) -> MutexGuard<'_, HashSet<u32>> {
        self.managed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Likeness {
    pub fn of<D: Driver>(pve: &Proxmox, planned: &Value) -> Self {
        Self {
            endpoint: pve.endpoint(),
            kind: D::KIND.segment().into(),
            node: planned["node_name"].text().into(),
            name: planned.at(D::NAME.1).text().into(),
        }
    }

    /// Call before each request that may make the guest under an id that was chosen for it.
    pub(super) fn note_attempt(&self, marker: &Marker, vmid: u32) {
        let likeness = self.clone();
        Trace::of(&marker.0).leave(&Attempt { likeness, vmid });
    }
}

/// Call when a create has ended. One that was told to stop may have no Terraform left to report to.
pub(super) fn note_end(pve: &Proxmox, marker: &Marker) {
    if pve.api.ensure_running().is_ok() {
        Trace::of(&marker.0).remove();
    }
}

/// Call for a guest that is in the state, and so is nobody's twin.
pub(super) fn note_managed(pve: &Proxmox, vmid: u32) {
    pve.shared::<Census>().managed().insert(vmid);
    let traces = ABANDONED.iter().filter(|(_, it)| it.vmid == vmid);
    for (trace, _) in traces.filter(|(_, it)| it.likeness.endpoint == pve.endpoint()) {
        trace.remove();
    }
}

/// For the plan of a create. What cannot be read gives no warning.
pub(super) async fn warn<D: Driver>(pve: &Proxmox, plan: &mut Plan) {
    if !plan.config["vm_id"].is_null() || plan.planned["node_name"].filled().is_none() {
        return;
    }
    let likeness = Likeness::of::<D>(pve, &plan.planned);
    let census = pve.shared::<Census>();
    let mut suspects = BTreeMap::new();
    for (trace, Attempt { vmid, .. }) in ABANDONED.iter().filter(|(_, it)| it.likeness == likeness)
    {
        match pve.cluster.is_vmid_free(*vmid).await {
            Ok(true) => trace.remove(),
            Ok(false) => {
                let evidence = format!(
                    "An apply ended while it was making this {} under id {vmid}, which is in use.",
                    noun(D::KIND)
                );
                suspects.insert(*vmid, evidence);
            }
            Err(_) => {}
        }
    }
    // The apply plans again in a process that has not seen the state, and would suspect its guests.
    let searched = Searched {
        twins_of: &likeness,
    };
    if !likeness.name.is_empty() && !notes::has(&searched) {
        notes::leave(&searched);
        let Likeness {
            node, kind, name, ..
        } = &likeness;
        let fetch = pve.cluster.live_guests(node, kind);
        let list = census.lists.get(&format!("{node} {kind}"), fetch).await;
        let source = source_id(&plan.planned);
        for row in list.iter().flat_map(|list| list.values()) {
            if row.name.eq_ignore_ascii_case(name)
                && row.is_template == plan.planned["template"].is_true()
                && Some(row.vmid) != source
            {
                let evidence = format!("It is on {node}, and is named {name:?} too.");
                suspects.entry(row.vmid).or_insert(evidence);
            }
        }
    }
    suspects.retain(|vmid, _| !census.managed().contains(vmid) && !roll().stored.contains(vmid));
    for (vmid, evidence) in suspects {
        let guest = Guest {
            kind: D::KIND,
            vmid,
            node: likeness.node.clone(),
        };
        let detail = format!(
            "{evidence} If no other resource manages it, it may be left from an apply that was killed, and this plan makes a twin of it. \
             Remove it, or import it instead:\n\n  terraform import <address> {vmid}"
        );
        let summary = format!("{} may get a twin", guest.title());
        plan.diagnostics.warn("", summary, detail);
    }
}
