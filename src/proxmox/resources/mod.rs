//! Every type of the provider.

mod crud;
pub mod files;
mod pool;
mod vm;

use super::Proxmox;
use crate::framework::Provider;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let provider = files::register(provider);
    provider
        .resource(&["proxmox_virtual_environment_pool"], pool::Pool)
        .resource(&["proxmox_virtual_environment_vm"], vm::Vm)
}
