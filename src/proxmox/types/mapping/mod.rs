//! Hardware mappings.

mod all;
mod kinds;

use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::object::Names;
pub use kinds::objects;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider.data_source(&Names::Both("hardware_mappings").all(), all::Mappings)
}
