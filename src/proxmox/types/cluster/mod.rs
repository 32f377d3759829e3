//! The cluster's options, its metric servers, its version and its nodes.

mod metrics;
mod options;
mod sources;

use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::object::Object;

pub fn objects() -> Vec<Object> {
    vec![options::cluster_options(), metrics::server()]
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider
        .data_source(
            &["proxmox_virtual_environment_version", "proxmox_version"],
            sources::Version,
        )
        .data_source(&["proxmox_virtual_environment_node"], sources::Node)
        .data_source(&["proxmox_virtual_environment_nodes"], sources::Nodes)
}
