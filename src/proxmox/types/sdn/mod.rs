//! Software-defined networks. A write is only staged, until somebody applies SDN.

mod vlan;
mod zone;

use crate::proxmox::object::Object;

pub fn objects() -> Vec<Object> {
    vec![vlan::vlan()]
}
