//! Every type of the provider, in a folder for each subject. No folder imports another.

mod access;
mod cluster;
mod container;
mod files;
mod firewall;
mod guest_file;
mod guests;
mod ha;
mod mapping;
mod network;
mod node;
mod pool;
mod storage;
mod vm;

use tfplugin::Provider;

use super::Proxmox;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let subjects = [
        access::register,
        cluster::register,
        container::register,
        files::register,
        firewall::register,
        guest_file::register,
        guests::register,
        ha::register,
        mapping::register,
        network::register,
        node::register,
        pool::register,
        storage::register,
        vm::register,
    ];
    subjects
        .into_iter()
        .fold(provider, |provider, register| register(provider))
}
