//! The data sources for the cluster, its pools and its guests.

mod cluster;
mod datastores;
mod guests;
mod pools;

use tfplugin::{Diagnostics, Provider};

use crate::proxmox::Proxmox;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider
        .data_source(
            &["proxmox_virtual_environment_version", "proxmox_version"],
            cluster::Version,
        )
        .data_source(&["proxmox_virtual_environment_node"], cluster::Node)
        .data_source(&["proxmox_virtual_environment_nodes"], cluster::Nodes)
        .data_source(
            &[
                "proxmox_virtual_environment_datastores",
                "proxmox_datastores",
            ],
            datastores::Datastores,
        )
        .data_source(&["proxmox_virtual_environment_pool"], pools::Pool)
        .data_source(&["proxmox_virtual_environment_pools"], pools::Pools)
        .data_source(
            &["proxmox_virtual_environment_vm"],
            guests::One(guests::VMS),
        )
        .data_source(
            &["proxmox_virtual_environment_vms"],
            guests::Many(guests::VMS),
        )
        .data_source(
            &["proxmox_virtual_environment_container"],
            guests::One(guests::CONTAINERS),
        )
        .data_source(
            &["proxmox_virtual_environment_containers"],
            guests::Many(guests::CONTAINERS),
        )
}

/// For a list that came back empty. One that has entries is not doubted, or a token that is
/// confined to its own objects would be warned at every plan.
async fn warn_if_filtered(
    pve: &Proxmox,
    path: &str,
    privilege: &str,
    diagnostics: &mut Diagnostics,
) {
    if !pve.cluster.may(path, privilege).await.unwrap_or(true) {
        let detail = format!(
            "The list is empty, but {} lacks {privilege} on {path}, and Proxmox leaves out what a caller may not see. {}",
            pve.api.credentials().principal(),
            pve.cluster.how_to_grant(path, &[privilege]).await
        );
        diagnostics.warn("", "The list may be incomplete", detail);
    }
}
