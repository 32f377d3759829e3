//! Storages.

mod datastores;
mod definition;
mod nfs;

use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::object::Object;

pub fn objects() -> Vec<Object> {
    vec![nfs::nfs()]
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider.data_source(
        &[
            "proxmox_virtual_environment_datastores",
            "proxmox_datastores",
        ],
        datastores::Datastores,
    )
}
