//! Warns of two running guests that write to one volume. Proxmox neither locks nor counts them.

use anyhow::Result;
use pve::guest::{Guest, Reference};
use serde::{Deserialize, Serialize};
use tfplugin::Diagnostic;

use crate::proxmox::Proxmox;
use crate::proxmox::guest::roll::Fate;
use crate::run::notes;

#[derive(Serialize, Deserialize)]
struct Writer {
    writes_to: String,
    vmid: u32,
}

fn two_writers(other_runs: &str, volume: &str, name: &str) -> Diagnostic {
    let detail = format!(
        "{other_runs} with {volume}, and {name} is to run with it too. If both mount it, they corrupt \
         any file system that is not made for clusters. Keep one of them at `started = false`."
    );
    Diagnostic::warning(format!("{volume} would be in two running guests"), detail)
}

/// `guest` is to run with `references`, which it does not run with yet. `name` is what to call it.
pub async fn warn_of_second_writer(
    pve: &Proxmox,
    guest: &Guest,
    name: &str,
    references: &[Reference],
) -> Result<Vec<Diagnostic>> {
    let written = references.iter().filter(|it| is_written(it));
    let volumes = Vec::from_iter(written.map(|it| it.volume.clone()));
    let mut warnings = Vec::new();
    // Guests that this plan starts do not run yet, and may not hold the volume yet.
    for volume in volumes.iter().filter(|_| guest.vmid != 0) {
        notes::leave(&Writer {
            vmid: guest.vmid,
            writes_to: volume.clone(),
        });
        let writers = notes::about::<Writer>("writes_to", volume.as_str()).into_iter();
        let mut others = writers.filter(|it| it.vmid != guest.vmid);
        if let Some(other) = others.find(|it| !Fate::Releases(it.vmid, volume).is_noted()) {
            warnings.push(two_writers(
                &format!("Guest {} is to run", other.vmid),
                volume,
                name,
            ));
        }
    }
    for user in pve.users_of(guest, &volumes).await?.known {
        let (other, volume) = (&user.guest, &user.volume);
        if !user.is_linked_clone()
            && is_written(&user.reference)
            && !Fate::Releases(other.vmid, volume).is_noted()
            && pve.cluster.is_running(other).await?
        {
            let running = format!("{} is running", other.title());
            warnings.push(two_writers(&running, volume, name));
        }
    }
    warnings.sort_by(|a, b| a.summary.cmp(&b.summary));
    warnings.dedup_by(|a, b| a.summary == b.summary);
    Ok(warnings)
}

/// A subvolume is a folder of the node's own file system, which any number of containers may mount.
pub(super) fn is_written(reference: &Reference) -> bool {
    let id = reference.id();
    let is_folder = id.name.contains("subvol");
    id.owner().is_some()
        && reference.is_attached()
        && reference.snapshot.is_none()
        && !(reference.is_medium || reference.is_read_only || is_folder)
}
