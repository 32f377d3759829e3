//! Keeps a `proxmox_vm_disk` from being in two running guests. Of any other volume that is only a warning.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use pve::guest::{Guest, Reference};
use pve::ids::VolumeId;
use tfplugin::{Diagnostic, Value};
use tokio::sync::OwnedMutexGuard;

use super::sharing::is_written;
use super::survey::Users;
use crate::proxmox::Proxmox;
use crate::proxmox::guest::vmid::fixed_id;
use crate::proxmox::guest::{Driver, is_started};

/// On the stopped VM that owns such a disk.
pub const HOLDER_TAG: &str = "terraform-disk";
/// Far from the ids that configurations give their guests.
pub const HOLDER_IDS: std::ops::RangeInclusive<u32> = 900_000..=999_999;

#[derive(Default)]
struct Locks(Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>);

impl Proxmox {
    async fn lasting_among(&self, guest: &Guest, references: &[Reference]) -> Result<Vec<String>> {
        let mut volumes = BTreeSet::new();
        for reference in references.iter().filter(|it| is_written(it)) {
            let Some(owner) = reference.lender(guest.vmid) else {
                continue;
            };
            if !self.cluster.guests().await?.contains_key(&owner) {
                self.cluster.forget_guests();
            }
            // The login may not see the owner.
            let guests = self.cluster.guests().await?;
            if (guests.get(&owner)).map_or(HOLDER_IDS.contains(&owner), |it| it.has_tag(HOLDER_TAG))
            {
                volumes.insert(reference.volume.clone());
            }
        }
        Ok(Vec::from_iter(volumes))
    }

    async fn running_writers(&self, guest: &Guest, volumes: &[String]) -> Result<Users> {
        let mut users = self.users_of(guest, volumes).await?;
        for user in std::mem::take(&mut users.known) {
            if is_written(&user.reference) && self.cluster.still_runs(&user.guest).await? {
                users.known.push(user);
            }
        }
        Ok(users)
    }

    /// Call before `guest` comes to run with `references`, and keep the result until it does.
    pub async fn become_sole_writer(
        &self,
        guest: &Guest,
        references: &[Reference],
    ) -> Result<Vec<OwnedMutexGuard<()>>> {
        let (volumes, mut guards) = (self.lasting_among(guest, references).await?, Vec::new());
        for volume in &volumes {
            let locks = self.shared::<Locks>();
            let lock = (locks.0.lock().unwrap_or_else(PoisonError::into_inner))
                .entry(volume.clone())
                .or_default()
                .clone();
            guards.push(lock.lock_owned().await);
        }
        let look = || self.running_writers(guest, &volumes);
        let Some(user) = self.outwait(look, &[]).await?.into_iter().next() else {
            return Ok(guards);
        };
        let holder = VolumeId::parse(&user.volume).owner().unwrap_or_default();
        let detail = format!(
            "{} is the disk that VM {holder} keeps, and two running guests would corrupt it. Shut {} down, or detach the disk there, \
             and apply again. A guest that has such a disk cannot be replaced under `create_before_destroy`.",
            user.volume, user.guest
        );
        Err(Diagnostic::error(
            format!("{} is running with this disk", user.guest.title()),
            detail,
        )
        .into())
    }

    /// For a guest that is off, but starts with its node.
    pub(super) async fn warn_of_rival_at_boot(
        &self,
        guest: &Guest,
        references: &[Reference],
    ) -> Result<Vec<Diagnostic>> {
        let users = self
            .users_of(guest, &self.lasting_among(guest, references).await?)
            .await?;
        let warnings = users.known.iter().filter(|it| is_written(&it.reference)).map(|user| {
            let detail = format!(
                "{} has {} too. This guest starts with its node, and the two would then corrupt it. Set `on_boot = false` (`start_on_boot` on a container).",
                user.guest.title(),
                user.volume
            );
            Diagnostic::warning(format!("{} would be in two guests after a reboot of the node", user.volume), detail)
        });
        Ok(warnings.collect())
    }

    /// For a guest that is yet to be made, so that a refusal leaves nothing behind.
    pub(in crate::proxmox::guest) async fn ensure_lasting_disks_are_free<D: Driver>(
        &self,
        planned: &Value,
    ) -> Result<()> {
        if !is_started(planned) {
            return Ok(());
        }
        let guest = Guest {
            kind: D::KIND,
            vmid: fixed_id(planned).unwrap_or(0),
            node: planned["node_name"].to_string(),
        };
        let named = D::named_volumes(planned).into_iter();
        let references = Vec::from_iter(named.filter_map(|(_, it)| Reference::parse("scsi0", &it)));
        self.become_sole_writer(&guest, &references).await.map(drop)
    }
}
