//! The PCI devices that every node has.

use crate::{
    cluster::Cluster,
    error::Result,
    params::split_list,
    router::{Call, Routes},
};
use serde_json::{Value, json};

/// Address, class, vendor and device.
const DEVICES: [[&str; 4]; 3] = [
    ["0000:00:00.0", "0x060000", "0x8086", "0x29c0"],
    ["0000:00:1f.6", "0x020000", "0x8086", "0x15bc"],
    ["0000:01:00.0", "0x030000", "0x10de", "0x1c82"],
];

pub fn routes(routes: &mut Routes) {
    routes
        .get("/nodes/{node}/hardware/pci", list)
        .needs_any("/", &["Sys.Audit", "Sys.Modify"]);
}

fn list(_: &mut Cluster, call: &Call) -> Result<Value> {
    let hidden = split_list(call.get("pci-class-blacklist").unwrap_or("05;06;0b"));
    let is_shown = |class: &str| {
        !hidden
            .iter()
            .any(|it| class.starts_with(&format!("0x{it}")))
    };
    let devices = DEVICES.iter().zip(0..).filter(|(it, _)| is_shown(it[1]));
    let rows = devices.map(|([id, class, vendor, device], group): (_, u32)| {
        json!({
            "id": id, "class": class, "vendor": vendor, "device": device, "iommugroup": group,
            "vendor_name": format!("Vendor {vendor}"), "subsystem_vendor": vendor, "subsystem_device": "0x0000",
        })
    });
    Ok(rows.collect())
}
