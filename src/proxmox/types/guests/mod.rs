//! The data sources for VMs and containers, which are alike for both.

mod sources;

use tfplugin::Provider;

use crate::proxmox::Proxmox;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider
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
