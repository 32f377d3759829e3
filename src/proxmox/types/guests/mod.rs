//! The types that are alike for VMs and containers: data sources, snapshots and actions.

mod actions;
mod backups;
mod command;
mod once;
mod snapshot;
mod sources;
mod target;

use tfplugin::Provider;

use crate::proxmox::Proxmox;
use actions::Deed;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let deeds = [
        ("proxmox_guest_start", Deed::Start),
        ("proxmox_guest_shutdown", Deed::Shutdown),
        ("proxmox_guest_reboot", Deed::Reboot),
        ("proxmox_guest_snapshot", Deed::Snapshot),
        ("proxmox_guest_rollback", Deed::Rollback),
        ("proxmox_guest_backup", Deed::Backup),
        ("proxmox_guest_exec", Deed::Exec),
    ];
    let provider = deeds
        .into_iter()
        .fold(provider, |provider, (name, deed)| match deed {
            // A guest's `started` and `proxmox_snapshot` do these without an action.
            Deed::Start | Deed::Shutdown | Deed::Snapshot => provider.action(&[name], deed),
            _ => provider
                .action(&[name], deed)
                .resource(&[name], once::Once(deed)),
        });
    provider
        .resource(&["proxmox_snapshot"], snapshot::Snapshot)
        .list(&["proxmox_snapshot"], snapshot::Snapshot)
        .data_source(&["proxmox_snapshots"], snapshot::Snapshots)
        .data_source(&["proxmox_backups"], backups::Backups)
        .data_source(
            &["proxmox_virtual_environment_vm"],
            sources::One(sources::VMS),
        )
        .data_source(
            &["proxmox_virtual_environment_vms"],
            sources::Many(sources::VMS),
        )
        .data_source(
            &["proxmox_virtual_environment_container"],
            sources::One(sources::CONTAINERS),
        )
        .data_source(
            &["proxmox_virtual_environment_containers"],
            sources::Many(sources::CONTAINERS),
        )
}
