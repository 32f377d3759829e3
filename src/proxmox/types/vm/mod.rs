//! `proxmox_virtual_environment_vm`
//!
//! `blocks` declares the attributes, and `driver` lists what a VM does unlike a container. `faces`
//! serves bpg's other types of VM from this one.

mod addresses;
mod blocks;
mod boot_order;
mod clone;
mod create;
mod demands;
mod drift;
mod drive;
mod driver;
mod faces;
mod intent;
mod ip_configs;
mod lasting;
mod machine;
mod outdated;
mod password;
mod read;
mod reimage;
mod requests;
mod restart;
mod steps;
mod ties;
mod validate;
mod volumes;
mod warnings;

use pve::guest::Kind;
use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::guest::listing::Guests;
use crate::proxmox::guest::{GuestResource, job};

#[derive(Default)]
struct Vm;

type Job<'p> = job::Job<'p, Vm>;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    faces::register(provider)
        .resource(&["proxmox_vm_disk"], lasting::LastingDisk)
        .list(&["proxmox_vm_disk"], Guests::Holders)
        .list(&["proxmox_virtual_environment_vm"], Guests::Of(Kind::Qemu))
        .resource(
            &["proxmox_virtual_environment_vm"],
            GuestResource::<Vm>::default(),
        )
}
