//! A replacement destroys the old guest first, so it never starts unless it can finish.

use std::collections::BTreeSet;

use anyhow::Result;
use pve::api::{Fields, Request};
use pve::cluster::lists_storage;
use pve::guest::{Found, Guest, Kind, Reference};
use pve::ids::VolumeId;
use tfplugin::{Diagnostic, Plan, Value};

use super::announce::noun;
use super::cloning::{Source, source_id};
use super::doom::{Doom, Prerequisite};
use super::recorded::find;
use super::relations::{Purpose, User, doubt_about_source, obstacles_to_clone};
use super::roll::{Answer, Fate, roll};
use super::vmid::{fixed_id, id_taken};
use super::{Driver, forecast, loss, prospects, vacancy};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Needs, SWITCH, Supply, is_supplied};
use crate::run;

/// The guest in whose place the plan makes one.
pub(super) async fn predecessor<D: Driver>(pve: Option<&Proxmox>, plan: &mut Plan) -> Option<Doom> {
    let doom = match Doom::load(&plan.private) {
        Some(doom) => doom,
        None => tainted::<D>(pve.filter(|_| !run::is_destroy())?, plan).await?,
    };
    Fate::Goes(doom.vmid).note();
    Some(doom)
}

/// A tainted guest's resource is planned as if it were new, after Terraform has shown its state.
async fn tainted<D: Driver>(pve: &Proxmox, plan: &mut Plan) -> Option<Doom> {
    let by_id = fixed_id(&plan.planned).and_then(|vmid| {
        let entry = roll().unplanned.remove(&vmid);
        entry.filter(|(guest, _)| guest.kind == D::KIND)
    });
    let ((guest, state), fate) = match by_id {
        Some(entry) => (entry, "is replaced"),
        None => (namesake::<D>(pve, &plan.config).await?, "may be replaced"),
    };
    let found = find::<D>(pve, &state, None).await;
    let mut doom = match found {
        Ok(None) => return None,
        Ok(Some(found)) => Doom::of::<D>(&found.guest, &D::describe(&found, &state)),
        Err(_) => Doom::of::<D>(&guest, &state),
    };
    let warnings = loss::announce::<D>(Some(pve), &state, &mut doom, fate).await;
    plan.diagnostics.extend(warnings);
    Some(doom)
}

/// A guest of the state with this name, on this node, that no other resource turns out to plan.
async fn namesake<D: Driver>(pve: &Proxmox, config: &Value) -> Option<(Guest, Value)> {
    let name = Some(config.at(D::NAME.1)).filter(|name| name.is_known())?;
    // What Proxmox calls a container that was given no name.
    let unnamed = |guest: &Guest| format!("CT{}", guest.vmid);
    let could_be = |(guest, state): &&(Guest, Value)| {
        guest.kind == D::KIND
            && guest.node == config["node_name"].text()
            && name.filled().unwrap_or(&unnamed(guest))
                == state.at(D::NAME.1).filled().unwrap_or(&unnamed(guest))
    };
    let candidates = Vec::from_iter(
        (roll().unplanned.values())
            .filter(could_be)
            .map(|it| it.0.vmid),
    );
    let left = || {
        let roll = roll();
        (candidates.iter().copied()).find(|it| roll.unplanned.contains_key(it))
    };
    // It is a guess, so it goes with the checks.
    if !pve.checks_enabled() || pve.will_happen(|| left().is_none()).await != Answer::No {
        return None;
    }
    let vmid = left()?;
    roll().unplanned.remove(&vmid)
}

pub(super) fn refuse_doomed_volumes<D: Driver>(plan: &Plan, old: &Doom) -> Vec<Diagnostic> {
    let noun = noun(D::KIND);
    let advice = match D::KIND {
        Kind::Qemu => "Remove `path_in_datastore` to get a new, empty disk.",
        Kind::Lxc => "Set `volume` to a storage to get a new, empty one.",
    };
    let named = D::named_volumes(&plan.planned).into_iter();
    named
        .filter(|(_, volume)| old.volumes.contains(volume))
        .map(|(at, volume)| {
            let detail = format!(
                "Replacing the {noun} destroys {volume}, so the new one cannot attach it. {advice}"
            );
            Diagnostic::error(format!("The volume goes with the old {noun}"), detail).at(at)
        })
        .collect()
}

/// Refuses a volume that the new guest is to attach, and that will not be there.
pub(super) async fn refuse_missing_volumes<D: Driver>(
    pve: &Proxmox,
    plan: &Plan,
    old: &Doom,
) -> Vec<Diagnostic> {
    let (node, mut refusals) = (plan.planned["node_name"].text(), Vec::new());
    for (at, volume) in D::named_volumes(&plan.planned) {
        let id = VolumeId::parse(&volume);
        let (Some(storage), Some(owner)) = (id.storage, id.owner()) else {
            continue;
        };
        if node.is_empty() || old.volumes.contains(&volume) {
            continue;
        }
        let request = Request::get(["nodes", node, "storage", storage, "content"]);
        let is_missing = match pve.api.send(request.param("vmid", owner)).await {
            Ok(list) => !list.rows().iter().any(|row| row.text("volid") == volume),
            Err(_) => {
                (pve.cluster.storages(node).await).is_ok_and(|it| !lists_storage(&it, storage))
            }
        };
        let is_provided = || is_supplied(Supply::Guest(owner)) || Fate::Changes(owner).is_noted();
        let detail = match is_missing {
            true => format!("Node {node} does not list {volume}, or this login may not use it."),
            false if Fate::Goes(owner).is_noted() => {
                format!("This run destroys guest {owner}, and {volume} with it.")
            }
            false => continue,
        };
        if pve.will_happen(is_provided).await != Answer::Yes {
            let doubt = Diagnostic::warning(format!("No such volume: {volume}"), detail).at(at);
            refusals.push(refusal(doubt, &old.guest(D::KIND)));
        }
    }
    refusals
}

/// What would be a doubt for a new guest is a refusal here.
pub(super) fn refusal(mut doubt: Diagnostic, old: &Guest) -> Diagnostic {
    doubt.detail += &format!(
        "\n\nThis replaces {old}, which would be destroyed with no {} to take its place.\n\n{SWITCH}",
        noun(old.kind)
    );
    Diagnostic::error(doubt.summary, doubt.detail).at(doubt.path)
}

/// The source that the new guest is copied from, and what stands in the way of that.
pub(super) async fn check_source(
    pve: &Proxmox,
    kind: Kind,
    Plan {
        config, planned, ..
    }: &Plan,
    mut predecessor: Option<&mut Doom>,
) -> (Option<Source>, Vec<Diagnostic>) {
    let (Some(vmid), true) = (source_id(config), config["node_name"].is_known()) else {
        return (None, Vec::new());
    };
    let is_made = || is_supplied(Supply::Guest(vmid));
    let old = predecessor.as_ref().map(|doom| doom.guest(kind));
    let mut findings = Vec::new();
    let (source, doubt) = match pve.clone_source(kind, config).await {
        Ok(source) if Fate::Goes(vmid).is_noted() => {
            let detail = format!(
                "This run destroys {} {vmid}, and has not been seen to make it anew.",
                noun(kind)
            );
            let doubt = Diagnostic::warning(format!("Template {vmid} goes in this run"), detail);
            (source, Some(doubt.at("clone.0.vm_id")))
        }
        Ok(source) => (source, None),
        Err(error) => (
            None,
            Some(match error.downcast::<Diagnostic>() {
                // Terraform would blame the provider for each value that the plan had from it.
                Ok(missing) if run::applies_saved_plan() => missing,
                Err(error) if run::applies_saved_plan() => Diagnostic::error(
                    format!("Template {vmid} cannot be read"),
                    format!("{error:#}"),
                ),
                Ok(mut missing) => {
                    missing.detail +=
                        " If this run makes it, take `clone.vm_id` from its resource.";
                    missing.softened()
                }
                Err(error) => Diagnostic::warning(
                    format!("Template {vmid} cannot be read"),
                    format!("{error:#}"),
                )
                .at("clone.0.vm_id"),
            }),
        ),
    };
    match (doubt, &old) {
        _ if is_made() => {}
        (Some(doubt), None) => findings.push(doubt),
        (Some(doubt), Some(old)) => {
            if pve.will_happen(is_made).await != Answer::Yes {
                findings.push(refusal(doubt, old));
            }
        }
        (None, _) => {
            if let Some(doom) = &mut predecessor {
                doom.prerequisites.push(Prerequisite::Template(vmid));
            }
            if let Some(source) = &source {
                let obstacles = obstacles_to_clone(pve, source, planned).await;
                findings.extend(obstacles.unwrap_or_default());
                let doubt = doubt_about_source(pve, source, &planned["clone"][0]).await;
                let doubt = doubt
                    .ok()
                    .flatten()
                    .filter(|_| !Fate::Changes(vmid).is_noted());
                findings.extend(doubt.map(|doubt| match &old {
                    Some(old) => refusal(doubt, old),
                    None => doubt,
                }));
            }
        }
    }
    (source, findings)
}

/// At apply: Terraform destroys a guest before its template and its lenders, and makes it anew only if they go too.
pub(super) async fn check_suppliers(pve: &Proxmox, old: &Found, state: &Value) -> Result<()> {
    let references = Reference::all_in(&old.options);
    let lenders = references.iter().filter_map(|it| it.lender(old.guest.vmid));
    for vmid in BTreeSet::from_iter(lenders.chain(source_id(state))) {
        // Only the plan can have noted this so early, and then it has noted all the guests that go.
        if !Fate::Goes(vmid).is_noted() || Fate::Begun(vmid).is_noted() {
            continue;
        }
        let Some(supplier) = pve.cluster.listed_guest(vmid).await? else {
            continue;
        };
        let held = Reference::all_in(&pve.cluster.read_guest(&supplier).await?.options);
        let own = held.into_iter().filter(|it| it.id().owner() == Some(vmid));
        let volumes = Vec::from_iter(own.map(|it| it.volume));
        let users = pve.users_of(&supplier, &volumes).await?.known;
        let stays = |user: &&User| !user.lets_go() && !Fate::Changes(user.guest.vmid).is_noted();
        if let Some(user) = users.iter().find(stays) {
            let (old, mut objection) = (&old.guest, user.objection(&supplier, Purpose::Destroy));
            objection.detail += &format!(
                "\n\nThis run destroys {supplier} before it makes {old} anew, so {old} was not destroyed."
            );
            return Err(objection.into());
        }
    }
    Ok(())
}

/// At apply, before the old guest is touched: a saved plan may have outlived what it found.
pub(super) async fn check_prerequisites<D: Driver>(
    pve: &Proxmox,
    old: &Guest,
    doom: &Doom,
) -> Result<()> {
    for prerequisite in &doom.prerequisites {
        let lack = match prerequisite {
            Prerequisite::Template(vmid) => (pve.cluster.is_vmid_free(*vmid).await?).then(|| {
                let detail = format!("There is no guest {vmid} to clone any more.");
                Diagnostic::error("No such template", detail)
            }),
            Prerequisite::Inheritance {
                vmid,
                node,
                digest,
                clone,
            } => {
                prospects::note_shown_as_it_was(*vmid, clone.as_deref());
                let (kind, vmid, node) = (D::KIND, *vmid, node.clone());
                let source = pve.present_source(Guest { kind, vmid, node }).await?;
                let now = source.options.as_ref().map(forecast::digest::<D>);
                // The plan has warned of an edit by this run.
                (now.as_ref() != Some(digest) && !Fate::Changes(vmid).is_noted()).then(|| match now {
                    Some(_) => Diagnostic::error(
                        format!("Template {vmid} has changed since the plan"),
                        "The plan showed the settings that it had then.",
                    ),
                    None => Diagnostic::error(
                        format!("Template {vmid} may not be read"),
                        format!("The plan showed its settings, and this login lacks `VM.Audit` on /vms/{vmid}."),
                    ),
                })
            }
            // Under `create_before_destroy` the new guest has it by now.
            Prerequisite::FreeId(vmid) | Prerequisite::FreedId { vmid, .. }
                if roll().made.contains(vmid) =>
            {
                None
            }
            Prerequisite::FreedId { vmid, is_planned } => {
                let will_be_free = vacancy::will_be_free(pve, old.vmid, *vmid, *is_planned);
                (!will_be_free.await?).then(|| id_taken(*vmid))
            }
            Prerequisite::FreeId(vmid) => {
                (!pve.cluster.is_vmid_free(*vmid).await?).then(|| id_taken(*vmid))
            }
            Prerequisite::File { node, id } => {
                let mut needs = Needs::default();
                needs.file("", node, id);
                pve.absences(&needs).await.pop()
            }
        };
        if let Some(Diagnostic {
            summary, detail, ..
        }) = lack
        {
            let detail = format!(
                "{detail}\n\nThe guest that replaces {old} could not be made, so {old} was not destroyed. Plan again."
            );
            return Err(Diagnostic::error(summary, detail).into());
        }
    }
    Ok(())
}
