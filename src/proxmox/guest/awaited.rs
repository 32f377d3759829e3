//! `wait_for_ip`: which of a guest's addresses end the wait after a start.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use regex_lite::Regex;
use tfplugin::{Attr, Diagnostics, Value};

use super::common::{duration, flag};
use crate::proxmox::object::text::regular_expression;

pub fn attributes(timeout_doc: &'static str, timeout: Option<&'static str>) -> Vec<Attr> {
    vec![
        flag("ipv4", "Whether to wait for an IPv4 address."),
        flag("ipv6", "Whether to wait for an IPv6 address."),
        Attr::strings("cidrs", "Only addresses in these networks count; else any that is neither loopback nor link-local.")
            .validate(|network| match network.text().trim().parse::<IpNet>() {
                Ok(_) => Ok(()),
                Err(_) => Err("must hold networks such as 10.0.0.0/8".into()),
            }),
        Attr::strings("interfaces", "Only interfaces whose whole name matches one of these regular expressions count; else all but `lo`.")
            .validate(regular_expression),
        duration("timeout", timeout_doc).default(timeout),
    ]
}

pub struct Awaited {
    /// IPv4 and IPv6.
    families: [bool; 2],
    networks: Vec<IpNet>,
    interfaces: Vec<Regex>,
    pub timeout: Option<Duration>,
}

/// Whether another machine could reach a guest at this address.
pub(super) fn is_routable(address: IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !(is_link_local || address.is_loopback() || address.is_unspecified() || address.is_multicast())
}

impl Awaited {
    /// `block` may be null.
    pub fn of(block: &Value) -> Self {
        let whole = |pattern| Regex::new(&format!("^(?:{pattern})$")).ok();
        Self {
            families: ["ipv4", "ipv6"].map(|name| block[name].is_true()),
            networks: (block["cidrs"]
                .strings()
                .filter_map(|it| it.trim().parse().ok()))
            .collect(),
            interfaces: block["interfaces"].strings().filter_map(whole).collect(),
            timeout: humantime::parse_duration(block["timeout"].text()).ok(),
        }
    }

    /// Whether it asks for more than any address.
    pub fn is_particular(&self) -> bool {
        self.families.contains(&true) || !self.networks.is_empty() || !self.interfaces.is_empty()
    }

    fn counts(&self, interface: &str, address: IpAddr) -> bool {
        let is_on_it = match &self.interfaces[..] {
            [] => interface != "lo",
            patterns => patterns.iter().any(|it| it.is_match(interface)),
        };
        let is_in_it = match &self.networks[..] {
            [] => is_routable(address),
            networks => networks.iter().any(|it| it.contains(&address)),
        };
        is_on_it && is_in_it
    }

    /// `seen` has each address after the name of its interface.
    pub fn is_met(&self, seen: impl IntoIterator<Item = (String, String)>) -> bool {
        let mut found = [false; 2];
        for (interface, address) in seen {
            if let Some(address) = address
                .parse()
                .ok()
                .filter(|it| self.counts(&interface, *it))
            {
                found[usize::from(IpAddr::is_ipv6(&address))] = true;
            }
        }
        found.contains(&true)
            && (self.families.iter().zip(found)).all(|(asked, found)| found || !asked)
    }
}

/// Refuses a wait that nothing could end. `at` is the block's path.
pub fn validate(config: &Value, at: &str, diagnostics: &mut Diagnostics) {
    let Awaited {
        families, networks, ..
    } = Awaited::of(config.at(at));
    for (asked, name) in families.into_iter().zip(["ipv4", "ipv6"]) {
        let has_network = networks
            .iter()
            .any(|it| it.addr().is_ipv6() == (name == "ipv6"));
        if asked && !has_network && !networks.is_empty() && config.at(at)["cidrs"].is_known() {
            let detail = format!("With `{name} = true`, `cidrs` needs a network of that family.");
            diagnostics.error(&format!("{at}.cidrs"), "Invalid cidrs", detail);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_address_counts_if_both_its_interface_and_its_network_do() {
        let seen = [
            ("lo", "127.0.0.1"),
            ("docker0", "172.17.0.1"),
            ("eth0", "fe80::1"),
            ("eth10", "10.0.0.5"),
        ];
        for (block, is_met) in [
            (json!({}), true),
            (json!({"ipv6": true}), false),
            (json!({"ipv6": true, "cidrs": ["fe80::/10"]}), true),
            (json!({"cidrs": ["192.168.0.0/16"]}), false),
            (json!({"cidrs": ["127.0.0.0/8"]}), false),
            (
                json!({"cidrs": ["127.0.0.0/8"], "interfaces": ["lo"]}),
                true,
            ),
            (json!({"interfaces": ["eth[0-9]"]}), false),
            (json!({"interfaces": ["eth[0-9]+"]}), true),
            (
                json!({"interfaces": ["docker0"], "cidrs": ["10.0.0.0/8"]}),
                false,
            ),
        ] {
            let seen = seen.map(|(name, address)| (name.into(), address.into()));
            assert_eq!(
                Awaited::of(&(&block).into()).is_met(seen),
                is_met,
                "{block}"
            );
        }
    }
}
