//! `proxmox_virtual_environment_container`
//!
//! `blocks` declares the attributes over the options as `layout` presents them, and `driver` lists
//! what a container does unlike a VM.

mod addresses;
mod blocks;
mod create;
mod demands;
mod driver;
mod identity;
mod idmap;
mod intent;
mod layout;
mod mounts;
mod nesting;
mod outdated;
mod raw;
mod read;
mod requests;
mod steps;
mod ties;
mod volume;
mod warnings;

use pve::guest::Kind;
use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::guest::listing::Guests;
use crate::proxmox::guest::{GuestResource, job};

#[derive(Default)]
struct Container;

type Job<'p> = job::Job<'p, Container>;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let names = ["proxmox_virtual_environment_container"];
    provider
        .resource(&names, GuestResource::<Container>::default())
        .list(&names, Guests::Of(Kind::Lxc))
}
