//! Storages.

mod datastores;

use tfplugin::Provider;

use crate::proxmox::Proxmox;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider.data_source(
        &[
            "proxmox_virtual_environment_datastores",
            "proxmox_datastores",
        ],
        datastores::Datastores,
    )
}
