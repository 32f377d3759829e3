//! Software-defined networks. A write is only staged, until somebody applies SDN.

mod applier;
mod controller;
mod fabric;
mod subnet;
mod vnet;
mod zone;
mod zone_types;

use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::object::{Names, Object};

pub fn objects() -> Vec<Object> {
    let others = vec![controller::evpn(), vnet::vnet(), subnet::subnet()];
    [zone_types::all(), fabric::all(), others].concat()
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider
        .resource(&Names::Both("sdn_applier").all(), applier::Applier)
        .data_source(&Names::Both("sdn_zones").all(), zone_types::list())
        .data_source(&Names::Both("sdn_vnets").all(), vnet::list())
        .data_source(&Names::Both("sdn_subnet").all(), subnet::Lookup)
}
