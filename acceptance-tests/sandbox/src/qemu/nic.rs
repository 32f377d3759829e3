//! A VM's `netN` value, whose model doubles as the key of its MAC address.

use super::options::RANGES;
use crate::guest::formats::{MAC, random_mac};
use crate::guest::types::Type::{Bool, Int, Number, OneOf, Pattern};
use crate::guest::types::{Format, PLAIN, UNBOUNDED, Verdict, has_word};
use crate::property::Properties;

const MODELS: &str = "e1000 e1000-82540em e1000-82544gc e1000-82545em e1000e i82551 i82557b i82559er \
                      ne2k_isa ne2k_pci pcnet rtl8139 virtio vmxnet3";

static NIC: Format = Format {
    default_key: Some("model"),
    required: &["model"],
    fields: &[&[
        ("model", OneOf(MODELS)),
        ("macaddr", MAC),
        ("bridge", Pattern(r"[-_.\w]+")),
        ("firewall link_down", Bool),
        ("mtu", Int(1, 65_520)),
        ("queues", Int(0, 64)),
        ("rate", Number(0, UNBOUNDED)),
        ("tag", Int(1, 4094)),
        ("trunks", RANGES),
    ]],
    ..PLAIN
};

pub fn parse(text: &str) -> Verdict<Properties> {
    let spelled_out = text.split(',').map(|part| match part.split_once('=') {
        Some((model, mac)) if has_word(MODELS, model) => format!("model={model},macaddr={mac}"),
        _ => part.to_owned(),
    });
    NIC.parse(&spelled_out.collect::<Vec<_>>().join(","))
}

pub fn read(text: &str) -> Properties {
    parse(text).unwrap_or_default()
}

/// Prints a device, giving it a MAC address if it has none.
pub fn print(mut nic: Properties) -> String {
    let mac = nic.remove("macaddr").unwrap_or_else(random_mac);
    nic.entry("model".into())
        .or_default()
        .push_str(&format!("={mac}"));
    NIC.print(&nic)
}
