//! Destroying the guest that a state means and no other, with no more than the plan has named.

use anyhow::{Result, bail};
use pve::api::{self, Phrase};
use pve::guest::{Found, Kind};
use tfplugin::{Apply, Diagnostic, Value, notify};

use super::destroy::Farewell;
use super::doom::{Belongings, Doom};
use super::recorded::{find, guest_in};
use super::relations::Purpose;
use super::roll::{Fate, Turn, roll};
use super::settings::Record;
use super::succession::Bequest;
use super::{Driver, backup, loss, replacement};
use crate::proxmox::Proxmox;

const MOST_TRIES: u32 = 3;

/// After a lost reply the id may have changed hands, so each try begins by recognising the guest.
pub(super) async fn remove<D: Driver>(pve: &Proxmox, apply: &Apply) -> Result<()> {
    let (state, record) = (&apply.prior, Record::load(&apply.private));
    let doom = Doom::load(&apply.private).unwrap_or_default();
    let vmid = guest_in(D::KIND, state)?.vmid;
    roll().unplanned.remove(&vmid);
    Fate::Goes(vmid).note();
    let _turn = Turn::begin(vmid);
    let is_doubtful = |error: &api::Error| {
        error.is_uncertain() || error.is(Phrase::NoSuchGuest) || error.is(Phrase::GuestLeftNode)
    };
    let mut bequest = Bequest::of::<D>(pve, vmid, state, &apply.private);
    let trying = async {
        let mut tries = 0;
        while let Some(found) = find::<D>(pve, state, record.as_ref()).await? {
            tries += 1;
            match destroy::<D>(pve, &found, state, &doom, bequest.as_mut()).await {
                Err(it) if tries < MOST_TRIES && it.downcast_ref().is_some_and(is_doubtful) => {}
                outcome => return outcome,
            }
        }
        Ok(())
    };
    let outcome = trying.await;
    match bequest {
        Some(bequest) if outcome.is_ok() => bequest.conclude(pve).await,
        Some(bequest) => {
            let survivor = find::<D>(pve, state, record.as_ref()).await.ok().flatten();
            let survivor = survivor.map(|found| found.guest);
            bequest.revoke(pve, survivor.as_ref()).await;
        }
        None => {}
    }
    outcome?;
    pve.survey_anew(vmid, None);
    Ok(())
}

async fn destroy<D: Driver>(
    pve: &Proxmox,
    found: &Found,
    state: &Value,
    doom: &Doom,
    bequest: Option<&mut Bequest>,
) -> Result<()> {
    let guest = &found.guest;
    // Proxmox would refuse too, but only after the guest had been stopped.
    if found.options.get("protection") == Some("1") {
        return Err(untouched(loss::protected(guest), found));
    }
    let volumes = D::owned_volumes(&found.options, guest.vmid);
    let is_announced = |volume: &&String| {
        state["volumes"].is_null() || state["volumes"].strings().any(|listed| listed == *volume)
    };
    if let Some(volume) = volumes.iter().find(|volume| !is_announced(volume)) {
        bail!(
            "{guest} has gained {volume} since it was last read, so it was not destroyed; plan again, with a refresh"
        );
    }
    let snapshots = pve.cluster.snapshots(guest).await?;
    if let Some(named) = &doom.named
        && let Some(name) = snapshots.iter().find(|it| !named.snapshots.contains(it))
    {
        bail!(
            "{guest} has gained the snapshot {name} since the plan, so it was not destroyed; plan again"
        );
    }
    if let Some(user) = pve.lasting_users(found, &volumes).await?.first() {
        return Err(untouched(user.objection(guest, Purpose::Destroy), found));
    }
    if bequest.as_ref().is_some_and(|it| it.awaits_heir()) {
        replacement::check_suppliers(pve, found, state).await?;
    }
    replacement::check_prerequisites::<D>(pve, guest, doom).await?;

    let mut teardown = D::teardown(state, &found.options);
    let named = doom.named.as_ref();
    let may_have_strays =
        teardown.unreferenced_disks && named.is_none_or(|it| !it.strays.is_empty());
    teardown.unreferenced_disks &= may_take_strays(pve, found, &volumes, named).await?;
    let planned = Value::from(&doom.backup);
    let farewell = Farewell {
        backup: planned.or(&state[backup::BLOCK][0]),
        snapshots: &snapshots,
    };
    teardown.carry_out(pve, guest, farewell, bequest).await?;

    if named.is_none() && !snapshots.is_empty() {
        notify(Diagnostic::warning(
            format!("The snapshots of {guest} went with it"),
            format!("They were: {}.", snapshots.join(", ")),
        ));
    }
    if may_have_strays
        && !teardown.unreferenced_disks
        && let Ok(strays) = pve.images_of(&guest.node, Kind::Qemu, guest.vmid).await
        && !strays.is_empty()
    {
        let reason = "They are deleted only if a plan has named each, and no other guest uses any.";
        notify(loss::kept(guest, &strays, reason));
    }
    Ok(())
}

fn untouched(mut refusal: Diagnostic, found: &Found) -> anyhow::Error {
    refusal.detail += &format!("\n\n{} was not destroyed.", found.guest.title());
    refusal.into()
}

/// Proxmox deletes all the volumes that carry the id, or none but those in the options.
async fn may_take_strays(
    pve: &Proxmox,
    Found { guest, .. }: &Found,
    volumes: &[String],
    named: Option<&Belongings>,
) -> Result<bool> {
    let Some(named) = named.map(|it| &it.strays).filter(|it| !it.is_empty()) else {
        return Ok(false);
    };
    let strays = loss::strays_among(
        pve.images_of(&guest.node, guest.kind, guest.vmid).await?,
        volumes,
    );
    let users = pve.users_of(guest, &strays).await?;
    Ok(strays.iter().all(|it| named.contains(it))
        && users.known.is_empty()
        && users.doubt.is_none())
}
