//! Every type of the provider.

mod access;
mod cluster_options;
mod container;
mod crud;
mod data;
pub mod files;
mod firewall;
mod guest_file;
mod ha;
mod mapping;
mod network;
mod node_settings;
mod of_guest;
mod pool;
mod pool_membership;
pub mod vm;

use tfplugin::Provider;

use super::Proxmox;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let provider = data::register(provider);
    let provider = access::register(provider);
    let provider = ha::register(provider);
    let provider = mapping::register(provider);
    let provider = node_settings::register(provider);
    let provider = provider.resource(
        &[
            "proxmox_cluster_options",
            "proxmox_virtual_environment_cluster_options",
        ],
        cluster_options::cluster_options(),
    );
    let provider = files::register(provider);
    let provider = firewall::register(provider);
    let provider = network::register(provider);
    let provider = provider.resource(
        &[
            "proxmox_virtual_environment_pool_membership",
            "proxmox_pool_membership",
        ],
        of_guest::OfGuest(pool_membership::PoolMembership),
    );
    provider
        .resource(
            &["proxmox_virtual_environment_container"],
            container::Container,
        )
        .resource(&["proxmox_virtual_environment_pool"], pool::Pool)
        .resource(&["proxmox_virtual_environment_vm"], vm::Vm)
        .resource(&["proxmox_guest_file"], guest_file::GuestFile)
}
