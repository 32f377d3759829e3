//! The cluster's options, its version and its nodes.

mod options;
mod sources;

use tfplugin::Provider;

use crate::proxmox::Proxmox;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider
        .resource(
            &[
                "proxmox_cluster_options",
                "proxmox_virtual_environment_cluster_options",
            ],
            options::cluster_options(),
        )
        .data_source(
            &["proxmox_virtual_environment_version", "proxmox_version"],
            sources::Version,
        )
        .data_source(&["proxmox_virtual_environment_node"], sources::Node)
        .data_source(&["proxmox_virtual_environment_nodes"], sources::Nodes)
}
