//! Storages, and the pools of ZFS and Ceph that they lie over.

mod backing;
mod ceph;
mod ceph_pool;
mod ceph_status;
mod cifs;
mod datastores;
mod definition;
mod local;
mod nfs;
mod pbs;
mod zfs_pool;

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
        ceph::rbd(),
        ceph::cephfs(),
        ceph_pool::ceph_pool(),
        zfs_pool::zfs_pool(),
    ]
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider
        .data_source(&["proxmox_ceph_status"], ceph_status::CephStatus)
        .data_source(
            &[
                "proxmox_virtual_environment_datastores",
                "proxmox_datastores",
            ],
            datastores::Datastores,
        )
}
