//! Who may set which option of a container.

use super::{
    options::{FEATURES, NIC},
    volumes::Mount,
};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    guest::{Guest, disks::new_volume, types::family},
    router::Call,
};

/// `new` is `None` for a deletion. While a container is being created, rights on its pool count too.
pub fn check_change(
    cluster: &Cluster,
    call: &Call,
    guest: &Guest,
    key: &str,
    new: Option<&str>,
) -> Result<()> {
    let need = |privilege| cluster.check_guest(call, guest.vmid, call.get("pool"), &[privilege]);
    let root_only = |what: &str| {
        Err(Error::forbidden(format!(
            "{what} is only allowed for root@pam"
        )))
    };
    match family(key) {
        _ if call.is_root() => Ok(()),
        "cores" | "cpuunits" | "cpulimit" => need("VM.Config.CPU"),
        "memory" | "swap" => need("VM.Config.Memory"),
        "nameserver" | "searchdomain" | "hostname" => need("VM.Config.Network"),
        "net" => {
            need("VM.Config.Network")?;
            [guest.get(key), new]
                .into_iter()
                .flatten()
                .try_for_each(|nic| cluster.check_bridge_access(call, &NIC.read(nic)))
        }
        "rootfs" | "mp" => {
            need("VM.Config.Disk")?;
            let Some(mount) = new.map(Mount::read) else {
                return Ok(());
            };
            match new_volume(mount.volume()) {
                Some((storage, _)) => cluster.check_may_allocate(call, storage),
                None if mount.is_volume() => {
                    cluster.check_volume_access_for(call, guest.vmid, mount.volume())
                }
                None => root_only(&format!("mount point type {}", mount.kind())),
            }
        }
        "dev" => root_only("configuring device passthrough"),
        "hookscript" => root_only("changing the hookscript"),
        "features" if !guest.is_on("unprivileged") => {
            root_only("changing feature flags for privileged container")
        }
        "features" => {
            // An absent flag and one set to 0 differ here.
            let [mut old, mut new] =
                [guest.get(key), new].map(|features| FEATURES.read(features.unwrap_or_default()));
            let nesting_changes = old.remove("nesting") != new.remove("nesting");
            if old != new {
                return root_only("changing feature flags (except nesting)");
            }
            if nesting_changes {
                need("VM.Allocate")
            } else {
                Ok(())
            }
        }
        "tags" => cluster.check_guest(call, guest.vmid, None, &["VM.Config.Options"]),
        _ => need("VM.Config.Options"),
    }
}
