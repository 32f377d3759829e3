//! A boot order that is not configured follows a drive to its new slot.
//!
//! Proxmox strikes a drive that is detached from the order, and adds no disk that is attached.

use tfplugin::{Plan, Value};

use super::volumes::disk_at;

/// The slots of the devices that a VM may boot from.
fn devices(vm: &Value) -> Vec<String> {
    let named = [
        ("disk", "interface"),
        ("cdrom", "interface"),
        ("extra_cdrom", "interface"),
        ("hostpci", "device"),
    ];
    let named = named.into_iter().flat_map(|(block, field)| {
        (vm[block].items().iter()).map(move |it| it[field].text().to_owned())
    });
    let interfaces = vm["network_device"].items().iter().enumerate();
    let interfaces = interfaces.filter(|(_, it)| it["enabled"] != false.into());
    let interfaces = interfaces.map(|(index, _)| format!("net{index}"));
    let usb = (0..vm["usb"].items().len()).map(|index| format!("usb{index}"));
    named.chain(interfaces).chain(usb).collect()
}

/// `None` if no drive takes the place of one in the order.
fn following(prior: &Value, planned: &Value) -> Option<Vec<String>> {
    let (before, after) = (devices(prior), devices(planned));
    let goes =
        |slot: &str| before.iter().any(|it| it == slot) && !after.iter().any(|it| it == slot);
    let volume = |disk: &Value| ["datastore_id", "path_in_datastore"].map(|it| disk[it].clone());
    let disks = || planned["disk"].items().iter();
    let order = Vec::from_iter(prior["boot_order"].strings());
    let keeps_a_disk = order.iter().any(|it| !disk_at(planned, it).is_null());
    let successor = |slot: &str| {
        if prior.at("cdrom.0.interface").text() == slot {
            return planned.at("cdrom.0.interface").filled();
        }
        let old = Some(disk_at(prior, slot)).filter(|it| !it.is_null())?;
        let is_new = |disk: &&Value| disk_at(prior, disk["interface"].text()).is_null();
        let same = disks().find(|disk| volume(disk) == volume(old));
        let stand_in = || disks().find(is_new).filter(|_| !keeps_a_disk);
        same.or_else(stand_in)?["interface"].filled()
    };
    let (mut followed, mut has_moved) = (Vec::new(), false);
    for slot in &order {
        let next = if goes(slot) {
            successor(slot)
        } else {
            Some(*slot)
        };
        has_moved |= next.is_some_and(|it| it != *slot);
        followed.extend(next.map(str::to_owned).filter(|it| !followed.contains(it)));
    }
    has_moved.then_some(followed)
}

/// While a device is unknown, so is the order; the plan that precedes the apply decides it.
pub fn plan(plan: &mut Plan) {
    let blocks = ["disk", "cdrom", "network_device", "hostpci", "usb"];
    if plan.config["boot_order"].is_null()
        && blocks.iter().all(|it| plan.config[*it].is_known())
        && let Some(order) = following(&plan.prior, &plan.planned)
    {
        plan.planned.set("boot_order", Value::list(order));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// From `slot=volume` words; the volume `cd` makes it the CD-ROM.
    fn vm(drives: &str) -> Value {
        let drives = drives.split(' ').filter_map(|it| it.split_once('='));
        let (cdroms, disks): (Vec<_>, Vec<_>) = drives.partition(|it| it.1 == "cd");
        let blocks = |drives: Vec<(&str, &str)>| {
            let block = |(slot, volume)| json!({"interface": slot, "datastore_id": "a", "path_in_datastore": volume});
            Vec::from_iter(drives.into_iter().map(block))
        };
        let order = ["ide2", "scsi0", "net0"];
        json!({"disk": blocks(disks), "cdrom": blocks(cdroms), "boot_order": order, "network_device": [{}]}).into()
    }

    #[test]
    fn the_order_follows_a_volume_or_else_the_only_disk_left_to_boot_from() {
        for (after, expected) in [
            ("ide2=cd virtio0=system scsi1=data", "ide2 virtio0 net0"),
            ("ide2=cd virtio0=new virtio1=system", "ide2 virtio1 net0"),
            ("ide2=cd virtio0=new scsi1=data", "ide2 virtio0 net0"),
            ("sata0=cd scsi0=system", "sata0 scsi0 net0"),
            ("virtio0=system", "virtio0 net0"),
            ("ide2=cd scsi0=system virtio1=data", ""),
            ("ide2=cd scsi1=data", ""),
        ] {
            let order = following(&vm("ide2=cd scsi0=system scsi1=data"), &vm(after));
            assert_eq!(order.unwrap_or_default().join(" "), expected, "{after}");
        }
    }
}
