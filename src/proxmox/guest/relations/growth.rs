//! A borrowed volume grows only through its owner. The borrower's `size` merely notes that.

use anyhow::Result;
use pve::api::{Fields, Request};
use pve::guest::Reference;
use pve::ids::Size;
use tfplugin::Diagnostic;

use super::Undertaking;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::SWITCH;
use crate::proxmox::guest::roll::{Answer, Fate};
use crate::proxmox::guest::work::Step;

/// Notes what `change` grows, and refuses a larger `size` for a loan that nothing grows.
pub(super) async fn check(pve: &Proxmox, change: &Undertaking<'_>) -> Result<Vec<Diagnostic>> {
    let (guest, written) = (change.guest, change.work.written());
    let mut refusals = Vec::new();
    for held in Reference::all_in(change.options) {
        let Reference { slot, volume, .. } = &held;
        let grows = |step: &Step| matches!(step, Step::Grow { slot: it, .. } if it == slot);
        if change.work.steps.iter().any(grows) {
            Fate::Grows(volume).note();
        }
        let sizes =
            [change.options, &written].map(|it| Size::parse(it.properties(slot).get("size")?));
        let (Some(owner), Some(storage), [Some(noted), Some(wanted)]) =
            (held.lender(guest.vmid), held.id().storage, sizes)
        else {
            continue;
        };
        let is_grown = || Fate::Grows(volume).is_noted();
        if wanted.mebibytes() <= noted.mebibytes() || !change.keeps(&held) || is_grown() {
            continue;
        }
        let request = Request::get(["nodes", &guest.node, "storage", storage, "content", volume]);
        let mebibytes = pve.api.send(request).await?.int("size").unwrap_or(i64::MAX) >> 20;
        if mebibytes < wanted.mebibytes() && pve.will_happen(is_grown).await == Answer::No {
            let detail = format!(
                "{volume} has {mebibytes} MiB, and belongs to guest {owner}. Grow it through that guest.\n\n{SWITCH}"
            );
            let summary = format!("{} cannot grow a volume of guest {owner}", guest.title());
            refusals.push(Diagnostic::error(summary, detail));
        }
    }
    Ok(refusals)
}
