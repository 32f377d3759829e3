//! `take_from`: hands a VM's disk to a holder, which renames it and copies nothing.
//!
//! Terraform would taint a resource whose create fails, and then destroy it. So once the holder
//! has the data, nothing here is an error.

use anyhow::{Context, Result, bail, ensure};
use pve::api::Request;
use pve::guest::{Found, Kind, Stop};
use tfplugin::{Apply, Diagnostic, Plan, Value, notify};

use super::super::drive::{self, Drive, Use};
use super::holder::{Holder, SLOT, limit};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::Needs;
use crate::proxmox::guest::announce::lost_before_hand_over;
use crate::proxmox::guest::roll::Fate;
use crate::proxmox::guest::{AGENT_PATIENCE, AGENTLESS_GRACE, has_agent};

/// The VM that owns the disk, if Proxmox would let it go.
async fn examine(pve: &Proxmox, wanted: &Value) -> Result<Found> {
    let (source, slot) = (
        &wanted["take_from"][0],
        wanted.at("take_from.0.interface").text(),
    );
    let found = pve
        .guest_with_id(&source["vm_id"])
        .await?
        .filter(|it| it.guest.kind == Kind::Qemu);
    let found = found.with_context(|| format!("there is no VM {}", source["vm_id"]))?;
    let Found { guest, options, .. } = &found;
    let drive = Drive::at(options, slot)
        .filter(|it| drive::use_of(options, slot) == Some(Use::Disk) && it.belongs_to(guest.vmid));
    let drive = drive.with_context(|| {
        format!("{guest} has no disk of its own at {slot}. For an empty disk, remove `take_from`")
    })?;
    let volume = drive.volume().to_owned();
    ensure!(
        !drive.path().split('/').any(|it| it.starts_with("base-")),
        "{volume} is a template's disk or rests on one, which Proxmox cannot hand on. Move it to a storage first"
    );
    for (name, actual) in [
        ("node_name", guest.node.as_str()),
        ("datastore_id", drive.storage()),
        ("file_format", drive.format()),
    ] {
        let is_met = wanted[name].filled().is_none_or(|it| it == actual);
        ensure!(
            is_met,
            "nothing is copied, so set `{name} = \"{actual}\"`, as {volume} has it"
        );
    }
    let size = drive.whole_gibibytes().unwrap_or(0);
    ensure!(
        wanted["size"].as_int().is_none_or(|it| it >= size),
        "{volume} has {size} GiB; set `size` to that or more"
    );
    for name in pve.cluster.snapshots(guest).await? {
        let held = pve.cluster.references_in_snapshot(guest, &name).await?;
        ensure!(
            !held.iter().any(|it| it.volume == volume),
            "the snapshot {name} holds {volume}. If it is no longer needed, run as root on {}:\n\n  qm delsnapshot {} {name}",
            guest.node,
            guest.vmid
        );
    }
    if let Some(user) = pve.users_of(guest, &[volume]).await?.known.first() {
        bail!(
            "{} uses {} too, and it would be renamed. Detach it there first",
            user.guest,
            user.volume
        );
    }
    Ok(found)
}

/// `pve` is `None` if the checks are off.
pub async fn plan(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    let source = plan.planned["take_from"][0].clone();
    if source.is_null() {
        return Ok(());
    }
    let detail = "The volume is renamed, and attached again in its slot. If the VM runs, it is shut down for that, and started again. \
                  Give its `disk` block this resource's `path_in_datastore`.";
    let summary = format!(
        "VM {} hands over its disk at {}",
        source["vm_id"], source["interface"]
    );
    plan.diagnostics.warn("take_from", summary, detail);
    let vmid = source["vm_id"].as_int().and_then(|it| it.try_into().ok());
    // A destroy plans this create too, and never applies it.
    if let Some(vmid) = vmid.filter(|_| !crate::run::is_destroy()) {
        Fate::HandsOver(vmid).note();
        if Fate::Goes(vmid).is_noted() || Fate::Erases(vmid).is_noted() {
            plan.diagnostics
                .push(lost_before_hand_over(vmid).at("take_from"));
        }
    }
    let Some(pve) = pve.filter(|_| source.is_known()) else {
        return Ok(());
    };
    let mut needs = Needs::default();
    for privilege in ["VM.Config.Disk", "VM.PowerMgmt"] {
        needs.privilege("take_from", format!("/vms/{}", source["vm_id"]), privilege);
    }
    pve.check(needs, &mut plan.diagnostics).await;
    if let Err(error) = examine(pve, &plan.planned).await {
        plan.diagnostics.error(
            "take_from",
            "The disk cannot be taken over",
            format!("{error:#}"),
        );
    }
    Ok(())
}

pub async fn take_over<'p>(pve: &'p Proxmox, apply: &mut Apply) -> Result<Holder<'p>> {
    let (source, wanted) = (examine(pve, &apply.planned).await?, apply.planned.clone());
    let mut holder = Holder::make(pve, apply).await?;
    let guest = &source.guest;
    let outcome = match pve.cluster.power(guest).await?.running {
        false => hand_over(&mut holder, &source, &wanted).await,
        true => {
            let restart = async {
                let grace = if has_agent(&source.options) {
                    limit(&wanted)
                } else {
                    AGENTLESS_GRACE
                };
                pve.cluster.stop(guest, Stop::Graceful(grace)).await?;
                let outcome = hand_over(&mut holder, &source, &wanted).await;
                let slot = wanted.at("take_from.0.interface").text();
                if outcome.is_err()
                    && pve
                        .cluster
                        .read_guest(guest)
                        .await?
                        .options
                        .get(slot)
                        .is_none()
                {
                    return outcome
                        .context(format!("{guest} was left off, since its {slot} is empty"));
                }
                outcome.and(pve.cluster.start(guest, limit(&wanted)).await.map(drop))?;
                pve.await_recovery(&source, AGENT_PATIENCE).await
            };
            pve.in_turn(&guest.title(), restart).await
        }
    };
    let Err(error) = outcome else {
        return Ok(holder);
    };
    let empty_holder = std::mem::take(&mut apply.state);
    let own = holder.found.guest.clone();
    if holder.disk().is_none() && holder.fence(&wanted).await.is_err() {
        return Err(error.context(format!(
            "{own} may hold the disk now. If it does, import it; if not, remove it"
        )));
    }
    if holder.disk().is_none() {
        if holder.destroy(&wanted).await.is_err() {
            apply.state = empty_holder;
        }
        return Err(error);
    }
    let detail = format!(
        "{own} holds the disk, but a later step failed: {error:#}\n\nThe next plan shows what is left to do."
    );
    notify(Diagnostic::warning(
        format!("The disk of {guest} was taken over"),
        detail,
    ));
    Ok(holder)
}

async fn hand_over(holder: &mut Holder<'_>, source: &Found, wanted: &Value) -> Result<()> {
    let (pve, slot) = (holder.pve, wanted.at("take_from.0.interface").text());
    let (guest, limit) = (&source.guest, limit(wanted));
    // The shutdown has applied what was pending.
    let before = pve.cluster.read_guest(guest).await?;
    let mut drive = before.options.properties(slot);
    ensure!(
        drive.head("file") == source.options.properties(slot).head("file"),
        "{slot} of {guest} has changed; plan again"
    );
    let request = Request::post(guest.path(&["move_disk"]))
        .param("disk", slot)
        .param("target-vmid", holder.found.guest.vmid)
        .param("target-disk", SLOT)
        .maybe("target-digest", holder.found.digest.as_ref())
        .maybe("digest", before.digest);
    let moved = pve.api.run(request.starts_task(), limit).await;
    pve.note_write_to(guest);
    match moved {
        Ok(()) => holder.reload().await?,
        Err(_) => holder.fence(wanted).await?,
    }
    let Some(disk) = holder.disk() else {
        moved?;
        bail!("Proxmox did not hand {slot} of {guest} over");
    };
    drive.set_head("file", Some(&disk.volume))?;
    let attach = Request::put(guest.path(&["config"]))
        .param(slot, &drive)
        .maybe("boot", before.options.get("boot"));
    holder.insist(attach, wanted).await?;
    pve.note_write_to(guest);
    // The VM's backups have it.
    let own = Request::put(holder.found.guest.path(&["config"]))
        .param(SLOT, format!("{},backup=0", disk.volume));
    pve.api.run(own.repeatable(), limit).await?;
    match wanted["size"].as_int() > Drive::parse(&drive.to_string()).whole_gibibytes() {
        true => holder.grow(wanted).await,
        false => Ok(()),
    }
}
