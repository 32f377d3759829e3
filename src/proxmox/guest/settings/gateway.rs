//! A gateway goes with a static address.

use std::net::IpAddr;

use ipnet::IpNet;
use pve::guest::Kind;
use tfplugin::{Diagnostics, Value};

use super::declare::Omission;

/// A template's gateway belongs to the template's address. One that the guest is known to use, as
/// after an import, stays for as long as the new address can reach it.
pub fn is_left_behind(omission: &Omission) -> Option<bool> {
    let Omission {
        written,
        held,
        is_stored,
    } = omission;
    if written["address"].is_unknown() {
        return None;
    }
    let address = written["address"].text().trim();
    // Beside DHCP a gateway does harm or nothing.
    let is_static = address.contains('/');
    if address.is_empty() || (is_static && address.eq_ignore_ascii_case(held["address"].text())) {
        return Some(false);
    }
    let is_reachable = match (
        address.parse::<IpNet>(),
        held["gateway"].text().parse::<IpAddr>(),
    ) {
        (Ok(_), Ok(IpAddr::V6(gateway))) if gateway.is_unicast_link_local() => true,
        (Ok(network), Ok(gateway)) => network.contains(&gateway),
        _ => false,
    };
    Some(!(*is_stored && is_reachable))
}

/// Proxmox stores a gateway beside `dhcp` or `auto` without a word.
pub fn warn_beside_dhcp(kind: Kind, config: &Value, diagnostics: &mut Diagnostics) {
    let effect = match kind {
        Kind::Qemu => {
            "When it starts the VM, Proxmox drops this whole `ip_config`, so cloud-init does not set the device up."
        }
        Kind::Lxc => "The container takes its gateway from the network, along with its address.",
    };
    let configs = config.at("initialization.0.ip_config").items().iter();
    for (index, ip_config) in configs.enumerate() {
        for family in ["ipv4", "ipv6"] {
            let block = &ip_config[family][0];
            let method = block["address"].text().trim();
            if matches!(method, "dhcp" | "auto")
                && !block["gateway"].is_empty()
                && block["gateway"].is_known()
            {
                diagnostics.warn(
                    &format!("initialization.0.ip_config.{index}.{family}.0.gateway"),
                    format!("A gateway does not go with `{method}`"),
                    format!("{effect} Remove `gateway`, or give a static `address`."),
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gateway_stays_only_with_its_address_or_on_a_stored_guests_own_network() {
        let held = Value::object([
            ("address", "10.0.0.5/24".into()),
            ("gateway", "10.0.0.1".into()),
        ]);
        // The configured address, and whether the gateway goes from a clone and from a stored guest.
        for (address, expected) in [
            (Value::Null, [Some(false), Some(false)]),
            ("10.0.0.5/24".into(), [Some(false), Some(false)]),
            ("10.0.0.6/24".into(), [Some(true), Some(false)]),
            ("10.0.1.6/24".into(), [Some(true), Some(true)]),
            ("dhcp".into(), [Some(true), Some(true)]),
            (Value::Unknown, [None, None]),
        ] {
            let written = Value::object([("address", address)]);
            let goes = |is_stored| {
                is_left_behind(&Omission {
                    written: &written,
                    held: &held,
                    is_stored,
                })
            };
            assert_eq!([false, true].map(goes), expected, "{written:?}");
        }
    }
}
