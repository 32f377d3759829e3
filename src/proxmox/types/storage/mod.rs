//! Storages.

mod cifs;
mod datastores;
mod definition;
mod local;
mod nfs;
mod pbs;

use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::object::Object;

pub fn objects() -> Vec<Object> {
    vec![
        nfs::nfs(),
        cifs::cifs(),
        pbs::pbs(),
        local::directory(),
        local::lvm(),
        local::thin_lvm(),
        local::zfs(),
    ]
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
