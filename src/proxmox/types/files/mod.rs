//! The types that keep a file on a storage.
//!
//! They share one rule: the id is known at plan, and a change that keeps it is made in place. A
//! guest that refers to the file thus sees no change, and is neither replaced nor rewritten.

mod cloud_config;
mod download;
mod file;
mod holders;
mod lookup;
mod meter;
mod oci;
mod seed;
mod source;
mod upload;
mod volume;

use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::object::Names;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider
        .resource(&["proxmox_virtual_environment_file"], file::File)
        .resource(
            &[
                "proxmox_download_file",
                "proxmox_virtual_environment_download_file",
            ],
            download::Download,
        )
        .resource(&Names::Both("oci_image").all(), oci::OciImage)
        .data_source(&["proxmox_files"], lookup::Files)
        .resource(&["proxmox_cloud_init_seed"], seed::Seed)
        .resource(&["proxmox_cloudinit_bootstrap"], seed::bootstrap::Bootstrap)
        .data_source(
            &["proxmox_file", "proxmox_virtual_environment_file"],
            lookup::Lookup,
        )
}
