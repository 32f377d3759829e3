//! Whether a new guest can have the `vm_id` that it asks for.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::join;
use pve::cluster::Memo;
use pve::guest::{Guest, Kind};
use serde::{Deserialize, Serialize};
use tfplugin::{Diagnostic, Plan, Value};

use super::doom::{Doom, Prerequisite};
use super::roll::{Answer, Fate, roll};
use super::vmid::fixed_id;
use super::{Driver, replacement};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::SWITCH;
use crate::run::notes;

/// Tells other aliases which guest asks for an id. The apply plans the same guest again.
#[derive(Serialize, Deserialize)]
struct Bid {
    asks_for: u32,
    guest: [String; 3],
}

fn is_asked_for_by_another<D: Driver>(planned: &Value, vmid: u32) -> bool {
    let (node, name) = (&planned["node_name"], planned.at(D::NAME.1));
    if !node.is_known() || !name.is_known() {
        return false;
    }
    let guest = [D::KIND.segment(), node.text(), name.text()].map(str::to_owned);
    notes::leave(&Bid {
        asks_for: vmid,
        guest: guest.clone(),
    });
    (notes::about::<Bid>("asks_for", vmid).iter()).any(|it| it.guest != guest)
}

fn doubled(vmid: u32) -> Diagnostic {
    let detail = format!(
        "Two resources have `vm_id = {vmid}`. VMs and containers share one range of ids. Give one of them another, or none.\n\n{SWITCH}"
    );
    Diagnostic::error(format!("Id {vmid} is used twice"), detail).at("vm_id")
}

/// For a guest that keeps its id, which a resource that was planned before it has asked for.
pub(super) fn of_kept(config: &Value, vmid: u32) -> Option<Diagnostic> {
    (fixed_id(config) == Some(vmid) && roll().made.contains(&vmid)).then(|| doubled(vmid))
}

pub(super) async fn of_new<D: Driver>(
    pve: &Proxmox,
    plan: &Plan,
    predecessor: Option<&mut Doom>,
) -> Option<Diagnostic> {
    let vmid = fixed_id(&plan.planned)?;
    if !roll().made.insert(vmid) || is_asked_for_by_another::<D>(&plan.planned, vmid) {
        return Some(doubled(vmid));
    }
    if predecessor.as_ref().is_some_and(|old| old.vmid == vmid) {
        return None;
    }
    let await_it = |old: &mut Doom, is_planned| {
        (old.prerequisites).push(Prerequisite::FreedId { vmid, is_planned });
    };
    if Fate::Goes(vmid).is_noted() {
        await_it(predecessor?, true);
        return None;
    }
    let (is_taken, strays) = join(is_taken(pve, vmid), warn_of_strays::<D>(pve, plan, vmid)).await;
    let is_taken = match is_taken {
        Ok(is_taken) => is_taken,
        Err(error) => {
            let summary = format!("Whether id {vmid} is free could not be checked");
            let doubt = Diagnostic::warning(summary, format!("{error:#}")).at("vm_id");
            return Some(match predecessor {
                Some(old) => replacement::refusal(doubt, &old.guest(D::KIND)),
                None => doubt,
            });
        }
    };
    if !is_taken {
        if let Some(old) = predecessor {
            old.prerequisites.push(Prerequisite::FreeId(vmid));
        }
        return strays;
    }
    let answer = pve.will_happen(|| Fate::Goes(vmid).is_noted()).await;
    let predecessor = match predecessor {
        Some(old) if answer != Answer::No => {
            await_it(old, answer == Answer::Yes);
            return None;
        }
        None if answer == Answer::Yes => return None,
        other => other,
    };
    let wanted = Guest {
        kind: D::KIND,
        vmid,
        node: plan.planned["node_name"].text().to_owned(),
    };
    let mut finding = pve.id_in_use(&wanted).await;
    // One that no plan has named may be tainted.
    let is_sure = answer == Answer::No && !roll().unplanned.contains_key(&vmid);
    match predecessor {
        Some(old) => Some(replacement::refusal(finding, &old.guest(D::KIND))),
        None if is_sure => {
            finding.detail += &format!("\n\n{SWITCH}");
            Some(finding)
        }
        None => {
            finding.detail +=
                "\n\nUnless this run destroys that guest first, the apply stops here.";
            Some(finding.softened())
        }
    }
}

/// The ids that were in use at the first look.
#[derive(Default)]
struct Occupied(Memo<BTreeSet<u32>>);

/// One list serves all the guests of a plan, if it leaves none out. It serves their second plan,
/// at apply, too: each create then finds out for itself.
async fn is_taken(pve: &Proxmox, vmid: u32) -> Result<bool> {
    let ids = async { Ok(pve.cluster.guests().await?.keys().copied().collect()) };
    let memo = pve.shared::<Occupied>();
    let (occupied, sees_all) = join(memo.0.get("", ids), pve.cluster.may("/vms", "VM.Audit")).await;
    if !occupied?.contains(&vmid) && sees_all? {
        return Ok(false);
    }
    Ok(!pve.cluster.is_vmid_free(vmid).await?)
}

async fn warn_of_strays<D: Driver>(pve: &Proxmox, plan: &Plan, vmid: u32) -> Option<Diagnostic> {
    let node = plan.planned["node_name"]
        .filled()
        .filter(|_| D::KIND == Kind::Qemu)?;
    let mut strays = pve.images(node, Kind::Qemu).await.ok()?.get(&vmid)?.clone();
    let attached = D::named_volumes(&plan.planned);
    strays.retain(|stray| !attached.iter().any(|(_, volume)| volume == stray));
    let detail = format!(
        "Proxmox counts these as the new VM's, though it does not attach them:\n\n  {}\n\n\
         A destroy of the VM names them and deletes them, unless another guest uses one. \
         Choose another `vm_id`, or set `delete_unreferenced_disks_on_destroy = false`.",
        strays.join("\n  ")
    );
    let summary = format!("Id {vmid} has volumes already");
    (!strays.is_empty()).then(|| Diagnostic::warning(summary, detail).at("vm_id"))
}
