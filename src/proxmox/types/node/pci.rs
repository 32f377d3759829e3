//! The `proxmox_hardware_pci` data source.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Options, Request};
use tfplugin::{Attr, DataSource, Nesting, Query, Schema, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::object::binding::{self, Bind};

/// Each filter, with the column that it looks at.
const FILTERS: [(&str, &str, &str); 4] = [
    ("id", "id", "The start of the address, such as `0000:01`."),
    ("class", "class", "The start of the class, such as `03`."),
    (
        "vendor_id",
        "vendor",
        "The start of the vendor's id, such as `8086`.",
    ),
    ("device_id", "device", "The start of the device's id."),
];

pub struct Pci;

fn fields() -> Vec<Attr> {
    let text = |name, doc| Attr::string(name, doc).key(name).absent("");
    let fields = [
        text("id", "The address, such as `0000:01:00.0`."),
        text("class", "The class, such as `0x030000`."),
        text("vendor", "The vendor's id."),
        text("vendor_name", "The vendor's name."),
        text("device", "The device's id."),
        text("device_name", "The device's name."),
        text("subsystem_vendor", "The id of the subsystem's vendor."),
        text(
            "subsystem_vendor_name",
            "The name of the subsystem's vendor.",
        ),
        text("subsystem_device", "The subsystem's id."),
        text("subsystem_device_name", "The subsystem's name."),
        Attr::int("iommu_group", "The IOMMU group; -1 without an IOMMU.").key("iommugroup"),
        Attr::bool("mdev", "Whether it offers mediated devices.")
            .key("mdev")
            .absent(false),
    ];
    fields.map(Attr::read_only).to_vec()
}

fn digits(text: &str) -> String {
    text.trim().to_lowercase().trim_start_matches("0x").into()
}

#[async_trait]
impl DataSource<Proxmox> for Pci {
    fn schema(&self) -> Schema {
        let filters = FILTERS
            .map(|(name, _, doc)| Attr::string(name, doc))
            .to_vec();
        let attributes = vec![
            Attr::string("node_name", "The node.").required(),
            Attr::strings(
                "pci_class_blacklist",
                "The classes to leave out; else `05`, `06` and `0b`.",
            )
            .matching(
                r"\s*(0[xX])?[0-9A-Fa-f]+\s*",
                "the start of a class, in hexadecimal",
            ),
            Attr::nested(
                "filters",
                Nesting::Single,
                "Only the devices that match all of these.",
                filters,
            ),
            Attr::nested("devices", Nesting::List, "The result.", fields()).read_only(),
        ];
        Schema::new("The PCI devices of a node.", attributes)
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let (config, fields) = (&query.config, fields());
        let hidden = Some(&config["pci_class_blacklist"]).filter(|it| !it.is_null());
        let hidden = hidden.map(|it| Vec::from_iter(it.strings().map(digits)).join(";"));
        let request = Request::get(["nodes", config["node_name"].text(), "hardware", "pci"]);
        let all = pve
            .api
            .send(request.maybe("pci-class-blacklist", hidden))
            .await?;
        let wanted = all.rows().iter().filter(|row| {
            FILTERS.iter().all(|(name, column, _)| {
                digits(&row.text(column)).starts_with(&digits(config["filters"].get(name).text()))
            })
        });
        let devices = wanted.map(|row| {
            let options = Options::from_reply(row);
            Value::declared(&fields, |field| binding::read(field, &options, "").into())
        });
        Ok(Value::object([("devices", Value::list(devices))]))
    }
}
