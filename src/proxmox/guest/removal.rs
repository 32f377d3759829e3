//! Destroying the guest that a state means, and no other.

use anyhow::Result;
use pve::api::{self, Phrase};
use tfplugin::Apply;

use super::Driver;
use super::recorded::find;
use super::settings::Record;
use crate::proxmox::Proxmox;

const MOST_TRIES: u32 = 3;

/// After a lost reply the id may have changed hands, so each try begins by recognising the guest.
pub(super) async fn remove<D: Driver>(pve: &Proxmox, apply: &Apply) -> Result<()> {
    let (state, record) = (&apply.prior, Record::load(&apply.private));
    let is_doubtful = |error: &api::Error| {
        error.is_uncertain() || error.is(Phrase::NoSuchGuest) || error.is(Phrase::GuestLeftNode)
    };
    let mut tries = 0;
    while let Some(found) = find::<D>(pve, state, record.as_ref()).await? {
        tries += 1;
        let announced = |volume: &String| {
            state["volumes"].is_null() || state["volumes"].strings().any(|listed| listed == volume)
        };
        if let Some(volume) = D::owned_volumes(&found.options, found.guest.vmid)
            .into_iter()
            .find(|volume| !announced(volume))
        {
            anyhow::bail!(
                "{} has gained {volume} since it was last read, so it was not destroyed; plan again, with a refresh",
                found.guest
            );
        }
        match pve
            .destroy_guest(&found, &D::teardown(state, &found.options))
            .await
        {
            Err(error) if tries < MOST_TRIES && error.downcast_ref().is_some_and(is_doubtful) => {}
            outcome => return outcome,
        }
    }
    Ok(())
}
