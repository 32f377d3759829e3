//! The network interfaces inside a running guest.

use super::{Guest, Kind, formats::cidr, types::indexed};
use crate::{cluster::Cluster, lxc, property::Properties, qemu};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The networks that DHCP leases from, by device. All are reserved for documentation.
const LEASES: [[u8; 3]; 3] = [[192, 0, 2], [198, 51, 100], [203, 0, 113]];

pub struct Interface {
    pub name: String,
    pub mac: String,
    pub addresses: Vec<(IpAddr, u8)>,
}

/// `lo` first, then each network device, then any others that a test has added.
pub fn interfaces(cluster: &Cluster, guest: &Guest) -> Vec<Interface> {
    let behaviour = cluster.controls.of(guest.vmid);
    let mut devices: Vec<(u32, &String)> = guest
        .config
        .iter()
        .filter_map(|(key, value)| {
            indexed(key)
                .filter(|(family, _)| *family == "net")
                .map(|(_, index)| (index, value))
        })
        .collect();
    devices.sort();
    let mut found: Vec<Interface> = devices
        .into_iter()
        .map(|(index, value)| device(guest, index, value))
        .collect();
    for (name, addresses) in &behaviour.addresses {
        let addresses = addresses.clone();
        match found.iter_mut().find(|interface| interface.name == *name) {
            Some(interface) => interface.addresses = addresses,
            None => found.push(Interface {
                name: name.clone(),
                mac: format!("02:42:00:00:00:{:02x}", found.len()),
                addresses,
            }),
        }
    }
    if guest.booted_at.elapsed() < behaviour.address_delay {
        for interface in &mut found {
            interface.addresses.retain(
                |(address, _)| matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local()),
            );
        }
    }
    let addresses = vec![
        (Ipv4Addr::LOCALHOST.into(), 8),
        (Ipv6Addr::LOCALHOST.into(), 128),
    ];
    found.insert(
        0,
        Interface {
            name: "lo".to_owned(),
            mac: "00:00:00:00:00:00".to_owned(),
            addresses,
        },
    );
    found
}

fn device(guest: &Guest, index: u32, value: &str) -> Interface {
    let (nic, mac_key) = match guest.kind {
        Kind::Qemu => (qemu::nic::read(value), "macaddr"),
        Kind::Lxc => (lxc::NIC.read(value), "hwaddr"),
    };
    let settings: Properties = match guest.kind {
        Kind::Qemu => qemu::ip_settings(guest, index),
        Kind::Lxc => nic.clone(),
    };
    let host = (guest.vmid % 250 + 2) as u8;
    let [a, b, c] = LEASES[index as usize % LEASES.len()];
    let leases: [(&str, (IpAddr, u8)); 2] = [
        ("ip", (Ipv4Addr::new(a, b, c, host).into(), 24)),
        (
            "ip6",
            (
                Ipv6Addr::new(0x2001, 0xdb8, index as u16, 0, 0, 0, 0, host.into()).into(),
                64,
            ),
        ),
    ];
    let configured =
        leases
            .into_iter()
            .filter_map(|(key, lease)| match settings.get(key)?.as_str() {
                "dhcp" | "auto" => Some(lease),
                fixed => cidr(fixed),
            });
    let link_local = (
        Ipv6Addr::new(0xfe80, 0, 0, 0, 0xbe24, 0x11ff, index as u16, host.into()).into(),
        64,
    );
    let connected = nic.get("link_down").is_none_or(|down| down == "0");
    Interface {
        name: nic
            .get("name")
            .cloned()
            .unwrap_or_else(|| format!("eth{index}")),
        mac: nic
            .get(mac_key)
            .map(|mac| mac.to_lowercase())
            .unwrap_or_default(),
        addresses: configured
            .chain([link_local])
            .filter(|_| connected)
            .collect(),
    }
}
