//! Every type of the provider, in a folder for each subject. No folder imports another.

mod access;
mod acme;
mod cluster;
mod container;
mod files;
mod firewall;
mod guest_file;
mod guests;
mod ha;
mod jobs;
mod mapping;
mod network;
mod node;
mod placement;
mod pool;
mod realms;
mod sdn;
mod storage;
mod vm;

use tfplugin::Provider;

use super::Proxmox;
use super::object::{self, Object};

/// The types that follow from a declaration.
pub fn objects() -> Vec<Object> {
    [
        access::objects(),
        acme::objects(),
        cluster::objects(),
        firewall::objects(),
        ha::objects(),
        jobs::objects(),
        mapping::objects(),
        node::objects(),
        pool::objects(),
        realms::objects(),
        sdn::objects(),
        storage::objects(),
    ]
    .concat()
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let provider = objects().into_iter().fold(provider, object::register);
    let by_hand = [
        access::register,
        acme::register,
        cluster::register,
        container::register,
        files::register,
        firewall::register,
        guest_file::register,
        guests::register,
        jobs::register,
        mapping::register,
        network::register,
        node::register,
        placement::register,
        pool::register,
        realms::register,
        sdn::register,
        storage::register,
        vm::register,
    ];
    by_hand
        .into_iter()
        .fold(provider, |provider, register| register(provider))
}
