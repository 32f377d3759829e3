//! Destroying a lasting disk.
//!
//! Terraform destroys it before it updates the VM that lets go of it. So the destroy itself takes
//! it out of each guest whose plan has announced that, and stops for any other.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use pve::api::Request;
use pve::guest::{Guest, Reference};
use pve::ids::PropertyString;
use tfplugin::{Apply, Diagnostic, Plan, Value, notify};

use super::super::drive;
use super::super::volumes::volume_of;
use super::holder::{Holder, limit};
use super::plan::holder_in;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::Needs;
use crate::proxmox::guest::relations::User;
use crate::proxmox::guest::roll::Fate;

/// From the plan to its apply, which may be a later run: the guests that detach the disk.
const RELEASED_BY: &str = "released_by";

/// Each guest that a destroy has taken a disk from, with the drive and its slot.
type Vacated = tokio::sync::Mutex<Vec<(Guest, PropertyString, String)>>;

pub fn protected(state: &Value) -> Option<Diagnostic> {
    let detail = "It cannot be destroyed or replaced. Apply `protection = false` first, by itself. If it is tainted, `terraform untaint <address>` keeps it.";
    (state["protection"].is_true()).then(|| {
        Diagnostic::error(
            format!("The disk {} is protected", volume_of(state)),
            detail,
        )
    })
}

pub fn loss(state: &Value) -> Diagnostic {
    let volume = volume_of(state);
    let detail = format!(
        "The data on this volume of {} GiB is lost:\n\n  {volume}",
        state["size"]
    );
    Diagnostic::warning(
        format!("The disk {volume} is destroyed by this change"),
        detail,
    )
}

fn releases(user: &User) -> bool {
    Fate::Releases(user.guest.vmid, &user.volume).is_noted()
}

fn objection(user: &User) -> Diagnostic {
    let User {
        guest,
        reference,
        volume,
    } = user;
    let detail = match &reference.snapshot {
        Some(name) => format!("Its snapshot {name} needs {volume}. Delete that snapshot first."),
        None => format!(
            "{volume} is its {}. Remove it there and apply, before the disk goes.",
            reference.slot
        ),
    };
    Diagnostic::error(
        format!("{} uses the disk that is to be destroyed", guest.title()),
        detail,
    )
}

pub async fn plan(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    let (holder, volume) = (holder_in(&plan.prior)?, volume_of(&plan.prior));
    plan.diagnostics.extend(protected(&plan.prior));
    Fate::Discarded(&volume).note();
    plan.diagnostics.push(loss(&plan.prior));
    let Some(pve) = pve else { return Ok(()) };
    let mut needs = Needs::default();
    for privilege in ["VM.Allocate", "VM.Config.Options"] {
        needs.privilege("", format!("/vms/{}", holder.vmid), privilege);
    }
    pve.check(needs, &mut plan.diagnostics).await;
    // The apply looks again, and stops if it cannot.
    let users = pve
        .users_of(&holder, &[volume])
        .await
        .unwrap_or_default()
        .known;
    if !crate::run::is_destroy() {
        pve.will_happen(|| users.iter().all(User::lets_go)).await;
    }
    for user in users.iter().filter(|it| !it.lets_go()) {
        let mut doubt = objection(user).softened();
        doubt.detail += " Unless this run does that, the apply stops here.";
        plan.diagnostics.push(doubt);
    }
    let leaving = users
        .iter()
        .filter(|it| releases(it))
        .map(|it| it.guest.vmid);
    plan.private.set(RELEASED_BY, BTreeSet::from_iter(leaving));
    Ok(())
}

async fn detach(pve: &Proxmox, guest: &Guest, volume: &str, state: &Value) -> Result<()> {
    let found = pve.cluster.read_guest(guest).await?;
    let held = Reference::all_in(&found.options)
        .into_iter()
        .filter(|it| it.volume == volume);
    let slots = Vec::from_iter(held.map(|it| it.slot));
    if !slots.is_empty() {
        let request = Request::put(guest.path(&["config"]))
            .deleting(&slots)
            .maybe("digest", found.digest.as_ref());
        let outcome = pve.api.run(request, limit(state)).await;
        pve.note_write_to(guest);
        outcome?;
        let drives = slots
            .into_iter()
            .map(|slot| (guest.clone(), found.options.properties(&slot), slot));
        pve.shared::<Vacated>().lock().await.extend(drives);
    }
    Ok(())
}

/// A disk that replaces another under its name leaves Terraform nothing to change in their VM.
pub async fn refill(pve: &Proxmox, state: &Value) {
    let (vacated, volume) = (pve.shared::<Vacated>(), volume_of(state));
    let mut vacated = vacated.lock().await;
    let own = Vec::from_iter(vacated.extract_if(.., |it| it.1.head("file") == Some(&volume)));
    for (guest, drive, slot) in own {
        let request = Request::put(guest.path(&["config"])).param(&slot, drive);
        if let Err(error) = pve.api.run(request.repeatable(), limit(state)).await {
            let detail = format!("{error}\n\nThe next apply attaches it.");
            notify(Diagnostic::warning(
                format!("The new disk is not yet {slot} of {guest}"),
                detail,
            ));
        }
        pve.note_write_to(&guest);
    }
}

pub async fn remove(pve: &Proxmox, apply: &Apply) -> Result<()> {
    let state = &apply.prior;
    if let Some(refusal) = protected(state) {
        return Err(refusal.into());
    }
    let Some(holder) = Holder::find(pve, state).await? else {
        return Ok(());
    };
    let volumes = drive::owned_volumes(&holder.found.options, holder.found.guest.vmid);
    // A create that failed may have made a volume, and not have learnt its name.
    let is_named = |it: &&String| {
        **it == volume_of(state)
            || (state["path_in_datastore"].is_null() && state["take_from"].is_empty())
    };
    if let Some(other) = volumes.iter().find(|it| !is_named(it)) {
        bail!(
            "{} holds {other}, which the plan did not name, so nothing was destroyed",
            holder.found.guest
        );
    }
    ensure!(
        !pve.cluster.power(&holder.found.guest).await?.running,
        "{} runs; stop it first",
        holder.found.guest
    );
    let planned: BTreeSet<u32> = apply.private.get(RELEASED_BY).unwrap_or_default();
    let lets_go = |it: &User| {
        it.reference.snapshot.is_none() && (planned.contains(&it.guest.vmid) || releases(it))
    };
    let users = holder.users().await?;
    if users.iter().all(lets_go) {
        for user in &users {
            detach(pve, &user.guest, &user.volume, state).await?;
        }
    }
    if let Some(user) = pve.lasting_users(&holder.found, &volumes).await?.first() {
        let mut refusal = objection(user);
        refusal.detail += "\n\nThe disk was not destroyed.";
        return Err(refusal.into());
    }
    holder.destroy(state).await
}

impl Holder<'_> {
    /// With the volumes in its options, and no other.
    pub async fn destroy(&self, state: &Value) -> Result<()> {
        let (pve, guest) = (self.pve, &self.found.guest);
        let unprotect = Request::put(guest.path(&["config"])).param("delete", "protection");
        pve.api.run(unprotect.repeatable(), limit(state)).await?;
        let request = Request::delete(guest.path(&[]))
            .flag("purge", true)
            .flag("destroy-unreferenced-disks", false);
        let outcome = pve.api.run(request.starts_task(), limit(state)).await;
        pve.cluster.forget_guests();
        pve.cluster.forget_pools();
        if outcome.is_ok() || pve.cluster.is_vmid_free(guest.vmid).await? {
            pve.survey_anew(guest.vmid, None);
            return Ok(());
        }
        Ok(outcome?)
    }
}
