//! Every type of the provider.

mod crud;
mod pool;

use super::Proxmox;
use crate::framework::Provider;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider.resource(&["proxmox_virtual_environment_pool"], pool::Pool)
}
