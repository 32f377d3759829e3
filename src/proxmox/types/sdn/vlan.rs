//! `proxmox_sdn_zone_vlan`

use super::zone::{common, word, zone};
use crate::proxmox::object::{Names, Object};

pub fn vlan() -> Object {
    let doc = "An SDN zone of VLANs on a bridge. A change takes effect once SDN is applied.";
    zone(Names::Both("sdn_zone_vlan"), "vlan", doc, || {
        let bridge = word("bridge", "bridge", "The bridge, which each node must have.");
        [common(), vec![bridge.required()]].concat()
    })
}
