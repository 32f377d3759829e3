//! Every type of the provider.

mod crud;
mod data;
pub mod files;
mod firewall;
mod network;
mod pool;
mod pool_membership;
pub mod vm;

use super::Proxmox;
use crate::framework::Provider;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let provider = data::register(provider);
    let provider = files::register(provider);
    let provider = firewall::register(provider);
    let provider = network::register(provider);
    let provider = provider.resource(
        &[
            "proxmox_virtual_environment_pool_membership",
            "proxmox_pool_membership",
        ],
        pool_membership::PoolMembership,
    );
    provider
        .resource(&["proxmox_virtual_environment_pool"], pool::Pool)
        .resource(&["proxmox_virtual_environment_vm"], vm::Vm)
}
