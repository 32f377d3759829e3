//! What a plan says of a change, given the guest's relations.

use anyhow::Result;
use pve::guest::{Guest, Reference};
use tfplugin::{Diagnostic, Plan};

use super::obstacles::refuse_borrowing_template;
use super::sharing::warn_of_second_writer;
use super::{Undertaking, growth};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::announce::noun;
use crate::proxmox::guest::vmid::fixed_id;
use crate::proxmox::guest::work::Work;
use crate::proxmox::guest::{Driver, is_started};

/// `change` is `None` for a new guest, and `pve` if the checks are off.
pub async fn judge<D: Driver>(
    pve: Option<&Proxmox>,
    plan: &Plan,
    work: &Work,
    change: Option<&Undertaking<'_>>,
) -> Vec<Diagnostic> {
    let (planned, mut findings) = (&plan.planned, Vec::new());
    let added = Reference::all_in(&work.written());
    if change.is_none() && planned["template"].is_true() {
        findings.extend(refuse_borrowing_template(&added, fixed_id(planned)));
    }
    let Some(pve) = pve else {
        return findings;
    };
    if let Some(change) = change {
        findings.extend(or_doubt(change.check_at_plan(pve).await));
        findings.extend(or_doubt(growth::check(pve, change).await));
    }
    if let Some(node) = planned["node_name"].filled() {
        let guest = Guest {
            kind: D::KIND,
            vmid: change.map_or(fixed_id(planned).unwrap_or(0), |it| it.guest.vmid),
            node: node.to_owned(),
        };
        if !is_started(planned) {
            if planned
                .get("on_boot")
                .or(planned.get("start_on_boot"))
                .is_true()
            {
                findings.extend(or_doubt(pve.warn_of_rival_at_boot(&guest, &added).await));
            }
            return findings;
        }
        let name = change.map_or(format!("the new {}", noun(D::KIND)), |_| guest.to_string());
        let references = change.map_or(added.clone(), |it| {
            newly_running(it, added, plan.prior["started"].is_true())
        });
        findings.extend(or_doubt(
            warn_of_second_writer(pve, &guest, &name, &references).await,
        ));
    }
    findings
}

fn newly_running(
    change: &Undertaking,
    mut added: Vec<Reference>,
    was_running: bool,
) -> Vec<Reference> {
    let present = Reference::all_in(change.options);
    match was_running {
        true => added.retain(|it| !present.iter().any(|held| held.volume == it.volume)),
        false => added.extend(present.into_iter().filter(|it| change.keeps(it))),
    }
    added
}

fn or_doubt(findings: Result<Vec<Diagnostic>>) -> Vec<Diagnostic> {
    findings.unwrap_or_else(|error| {
        let summary = "The guest's volumes could not be checked";
        vec![Diagnostic::warning(summary, format!("{error:#}"))]
    })
}
