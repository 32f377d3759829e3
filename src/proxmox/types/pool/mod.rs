//! Pools, and what is in them.

mod membership;
mod resource;
mod sources;

use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::object::Object;
use crate::proxmox::object::succession::Dependent;

pub fn objects() -> Vec<Object> {
    vec![resource::pool()]
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let names = [
        "proxmox_virtual_environment_pool_membership",
        "proxmox_pool_membership",
    ];
    provider
        .resource(
            &names,
            Dependent::new(membership::PoolMembership, membership::links),
        )
        .list(&names, membership::PoolMembership)
        .data_source(&["proxmox_virtual_environment_pool"], sources::Pool)
        .data_source(&["proxmox_virtual_environment_pools"], sources::Pools)
}
