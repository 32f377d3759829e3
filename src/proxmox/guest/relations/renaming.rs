//! Which volumes a migration may give another name.

use std::collections::BTreeSet;

use pve::cluster::Storage;
use pve::guest::Reference;

use super::Undertaking;
use crate::proxmox::Proxmox;

/// The ids that they have now.
#[derive(Default)]
pub struct Renamed(BTreeSet<String>);

impl Renamed {
    /// Without `pve`, or where it cannot tell, any volume may be.
    pub async fn by(change: &Undertaking<'_>, pve: Option<&Proxmox>) -> Self {
        let Some(target) = change.target else {
            return Self::default();
        };
        let mut own = Reference::all_in(change.options);
        own.retain(|it| change.owns(it));
        if let Some(pve) = pve.filter(|_| !target.is_empty())
            && let Ok(storages) = pve.cluster.storages(&change.guest.node).await
            && let Ok(images) = pve.images(target, change.guest.kind).await
        {
            let mut there = images
                .get(&change.guest.vmid)
                .map_or(&[][..], Vec::as_slice);
            // Moved there since a saved plan, its own volumes would pass for strays, and Terraform
            // would take the other answer for a fault of the provider.
            if !there.is_empty()
                && let Ok(Some(now)) = pve.cluster.listed_guest(change.guest.vmid).await
                && now.node == *target
            {
                there = &[];
            }
            for storage in storages.iter() {
                let is_on = |it: &Reference| it.id().storage == Some(&storage.id);
                let on_it = Vec::from_iter(own.iter().filter(|it| is_on(it)));
                if keeps_names(storage, &on_it, there, change.is_live) {
                    own.retain(|it| !is_on(it));
                }
            }
        }
        Self(own.into_iter().map(|it| it.volume).collect())
    }

    pub fn any(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn has(&self, volume: &str) -> bool {
        self.0.contains(volume)
    }
}

/// A copied volume keeps its name if that is free `there`. A running VM's disks are instead made
/// anew, in the order of their slots, each under the lowest free number.
fn keeps_names(storage: &Storage, volumes: &[&Reference], there: &[String], is_live: bool) -> bool {
    let prefix = format!("{}:", storage.id);
    if storage.is_shared || there.iter().any(|it| it.starts_with(&prefix)) {
        return storage.is_shared;
    }
    let is_remade =
        |it: &Reference| is_live && it.is_attached() && !it.is_medium && it.slot != "tpmstate0";
    let (remade, copied): (Vec<&Reference>, Vec<&Reference>) =
        volumes.iter().partition(|it| is_remade(it));
    let taken = BTreeSet::from_iter(copied.into_iter().filter_map(disk_number));
    let mut free = (0..).filter(|number| !taken.contains(number));
    remade.into_iter().all(|it| disk_number(it) == free.next())
}

fn disk_number(reference: &Reference) -> Option<u32> {
    let (_, tail) = reference.volume.rsplit_once("-disk-")?;
    tail.split('.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_live_migration_keeps_names_only_if_they_are_in_the_order_of_the_slots() {
        let storage = Storage {
            id: "a".into(),
            ..Storage::default()
        };
        for (slots, there, is_live, expected) in [
            ("efidisk0=0 scsi0=1 tpmstate0=2", "", true, true),
            ("scsi0=1 unused0=0", "", true, true),
            ("scsi0=1", "", true, false),
            ("scsi0=1 scsi1=0", "", true, false),
            ("scsi0=1 scsi1=0", "", false, true),
            ("scsi0=0", "a:vm-7-disk-0", false, false),
            ("scsi0=0", "ab:vm-7-disk-0", true, true),
        ] {
            let volumes = Vec::from_iter(slots.split(' ').map(|pair| {
                let (slot, number) = pair.split_once('=').unwrap();
                Reference::parse(slot, &format!("a:7/vm-7-disk-{number}.raw")).unwrap()
            }));
            let keeps = keeps_names(
                &storage,
                &Vec::from_iter(&volumes),
                &[there.into()],
                is_live,
            );
            assert_eq!(keeps, expected, "{slots} {there} {is_live}");
        }
    }
}
