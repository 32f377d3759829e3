//! Destroying the guest that a state means, and no other.

use anyhow::Result;
use pve::api::{self, Options, Phrase};
use pve::guest::Found;
use tfplugin::Value;

use super::Teardown;
use crate::proxmox::Proxmox;

const MOST_TRIES: u32 = 3;

impl Proxmox {
    /// After a lost reply the id may have changed hands, so each try begins with `recognise`.
    pub async fn remove_guest<F: Future<Output = Result<Option<Found>>>>(
        &self,
        state: &Value,
        owned: fn(&Options, u32) -> Vec<String>,
        recognise: impl Fn() -> F,
        teardown: impl Fn(&Found) -> Teardown,
    ) -> Result<()> {
        let is_doubtful = |error: &api::Error| {
            error.is_uncertain() || error.is(Phrase::NoSuchGuest) || error.is(Phrase::GuestLeftNode)
        };
        let mut tries = 0;
        while let Some(found) = recognise().await? {
            tries += 1;
            let announced = |volume: &String| {
                state["volumes"].is_null()
                    || state["volumes"].strings().any(|listed| listed == volume)
            };
            if let Some(volume) = owned(&found.options, found.guest.vmid)
                .into_iter()
                .find(|volume| !announced(volume))
            {
                anyhow::bail!(
                    "{} has gained {volume} since it was last read, so it was not destroyed; plan again, with a refresh",
                    found.guest
                );
            }
            match self.destroy_guest(&found, &teardown(&found)).await {
                Err(error)
                    if tries < MOST_TRIES && error.downcast_ref().is_some_and(is_doubtful) => {}
                outcome => return outcome,
            }
        }
        Ok(())
    }
}
