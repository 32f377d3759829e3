//! Proxmox removes a guest's firewall, its place in a pool and its HA entry along with it.

use tfplugin::Value;

use super::Reservations;
use crate::proxmox::Proxmox;
use crate::proxmox::object::Dependent;

pub fn of_guest<R>(resource: R) -> Dependent<R> {
    Dependent(resource, is_guest_made_anew)
}

pub fn is_guest_made_anew(pve: &Proxmox, object: &Value) -> bool {
    let named = ["vm_id", "container_id"].into_iter().find_map(|name| {
        u32::try_from(object.get(name).as_int()?)
            .ok()
            .filter(|id| *id > 0)
    });
    let under_ha = || {
        object
            .get("resource_id")
            .text()
            .rsplit(':')
            .next()?
            .parse()
            .ok()
    };
    named
        .or_else(under_ha)
        .is_some_and(|vmid| pve.shared::<Reservations>().is_announced(vmid))
}
