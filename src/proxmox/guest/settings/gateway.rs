//! When a gateway that the configuration omits goes with its address.

use std::net::IpAddr;

use ipnet::IpNet;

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
    // Proxmox refuses a VM's gateway beside DHCP, and a container has no use for one.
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

#[cfg(test)]
mod tests {
    use tfplugin::Value;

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
