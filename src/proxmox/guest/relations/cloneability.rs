//! What forbids cloning a guest at all, as `API2/Qemu.pm` and `API2/LXC.pm` have it.

use anyhow::Result;
use pve::guest::{Kind, Reference};
use tfplugin::{Diagnostic, Value};

use super::obstacles::is_base;
use crate::proxmox::Proxmox;
use crate::proxmox::guest::cloning::Source;

/// These link only to a template's volume, and by a qcow2 file, which no container can run on.
const FILE_STORAGES: [&str; 3] = ["dir", "nfs", "cifs"];
/// These link only to a template's volume. Thick LVM has none.
const BLOCK_STORAGES: [&str; 5] = ["lvm", "lvmthin", "rbd", "zfs", "zfspool"];

/// A doubt, since the source may still change before the clone is made.
pub async fn doubt_about_source(
    pve: &Proxmox,
    source: &Source,
    block: &Value,
) -> Result<Option<Diagnostic>> {
    let (guest, Some(options)) = (&source.guest, &source.options) else {
        return Ok(None);
    };
    let doubt = |detail: String| {
        let summary = format!("{} cannot be cloned so", guest.title());
        Ok(Some(Diagnostic::warning(summary, detail).at("clone")))
    };
    let is_container = guest.kind == Kind::Lxc;
    let mut volumes = Reference::all_in(options);
    volumes.retain(|it| it.is_attached() && !it.is_medium);
    if let Some(path) = (volumes.iter()).find(|it| is_container && it.id().storage.is_none()) {
        let Reference { slot, volume, .. } = path;
        return doubt(format!(
            "Its {slot} is {volume}, and Proxmox copies no path of a node. Give that `mount_point` to the clones instead."
        ));
    }
    if block["full"].as_bool() != Some(false) {
        let must_be_off = is_container || options.get("tpmstate0").is_some();
        if must_be_off && !options.is_template() && pve.cluster.is_running(guest).await? {
            return doubt(
                "Proxmox copies no container, and no VM with a TPM, while it runs. Stop it first."
                    .into(),
            );
        }
        return Ok(None);
    }
    if block["datastore_id"].filled().is_some() {
        return doubt("A linked clone stays on its template's storage. Remove `datastore_id`, or set `full = true`.".into());
    }
    let storages = pve.cluster.storages(&guest.node).await?;
    for reference in volumes.iter().filter(|it| it.slot != "tpmstate0") {
        let storage = (storages.iter()).find(|it| Some(it.id.as_str()) == reference.id().storage);
        let kind = storage.map_or("", |it| it.kind.as_str());
        let is_file = FILE_STORAGES.contains(&kind);
        let why = if is_container && is_file {
            format!("no container is linked on a storage of type {kind}")
        } else if (is_file || BLOCK_STORAGES.contains(&kind)) && !is_base(reference) {
            "it is not a template's base volume".into()
        } else {
            continue;
        };
        let volume = &reference.volume;
        return doubt(format!(
            "Proxmox cannot link to {volume}: {why}. Set `clone.full = true`."
        ));
    }
    Ok(None)
}
