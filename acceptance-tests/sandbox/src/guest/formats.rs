//! Proxmox's named formats that VMs and containers share.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::types::{Type, Verdict, matches};
use crate::params::split_list;

pub const DNS_NAME: Type = Type::Checked(dns_name);
pub const DNS_NAMES: Type =
    Type::Checked(|list| split_list(list).into_iter().try_for_each(dns_name));
pub const VOLUME_ID: Type = Type::Checked(volume_id);
pub const CONFIG_ID: Type = Type::Checked(|id| {
    require(
        matches(r"(?i)[a-z][a-z0-9_-]+", id),
        &format!("invalid configuration ID '{id}'"),
    )
});
pub const DESCRIPTION: Type = Type::Checked(|text| {
    require(
        text.chars().count() <= 8192,
        "value may only be 8192 characters long",
    )
});
pub const TAGS: Type = Type::Checked(|list| {
    let valid = split_list(list)
        .into_iter()
        .all(|tag| matches(r"(?i)[a-z0-9_][a-z0-9_\-+.]*", tag));
    require(valid, "invalid characters in tag")
});
pub const STARTUP: Type = Type::Checked(|text| {
    let mut parts = text.split(',').filter(|part| !part.trim().is_empty());
    let valid = !text.is_empty() && parts.all(|part| matches(r"(order=|up=|down=)?\d+", part));
    require(valid, "unable to parse startup options")
});
pub const MAC: Type = Type::Checked(|mac| {
    let unicast = matches(r"(?i)[a-f0-9][02468ace](:[a-f0-9]{2}){5}", mac);
    require(
        unicast,
        "value does not look like a valid unicast MAC address",
    )
});
pub const IPV4: Type = Type::Checked(|text| {
    require(
        text.parse::<Ipv4Addr>().is_ok(),
        "value does not look like a valid IPv4 address",
    )
});
pub const IPV6: Type = Type::Checked(|text| {
    require(
        text.parse::<Ipv6Addr>().is_ok(),
        "value does not look like a valid IPv6 address",
    )
});
pub const IPV4_CONFIG: Type = Type::Checked(|text| {
    let valid = matches!(text, "dhcp" | "manual") || cidr(text).is_some_and(|(ip, _)| ip.is_ipv4());
    require(
        valid,
        "value does not look like a valid ipv4 network configuration",
    )
});
pub const IPV6_CONFIG: Type = Type::Checked(|text| {
    let valid = matches!(text, "auto" | "dhcp" | "manual")
        || cidr(text).is_some_and(|(ip, _)| ip.is_ipv6());
    require(
        valid,
        "value does not look like a valid ipv6 network configuration",
    )
});
pub const URL_ENCODED: Type = Type::Checked(|text| {
    let valid = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-%_.!~*'()".contains(c));
    require(valid, &format!("invalid urlencoded string: {text}"))
});

pub fn require(holds: bool, otherwise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

pub fn dns_name(name: &str) -> Verdict {
    let valid = name
        .split('.')
        .all(|label| matches(r"[a-zA-Z0-9]([a-zA-Z0-9\-]*[a-zA-Z0-9])?", label));
    require(valid, "value does not look like a valid DNS name")
}

pub fn volume_id(id: &str) -> Verdict {
    require(
        matches(r"(?i)[a-z][a-z0-9\-_.]*[a-z0-9]:.+", id),
        &format!("unable to parse volume ID '{id}'"),
    )
}

pub fn cidr(text: &str) -> Option<(IpAddr, u8)> {
    let (address, prefix) = text.split_once('/')?;
    let (address, prefix): (IpAddr, u8) = (address.parse().ok()?, prefix.parse().ok()?);
    (8..=if address.is_ipv4() { 32 } else { 128 })
        .contains(&prefix)
        .then_some((address, prefix))
}

/// Whether `ssh-keygen -l` would take every line: a key type, then a blob that names that type.
pub fn are_ssh_keys(text: &str) -> bool {
    let is_key = |kind: &str, blob: &str| {
        let Ok(blob) = STANDARD.decode(blob) else {
            return false;
        };
        let header = [&(kind.len() as u32).to_be_bytes(), kind.as_bytes()].concat();
        blob.len() > header.len() && blob.starts_with(&header)
    };
    text.lines()
        .filter(|line| !line.trim().is_empty())
        .all(|line| {
            let words: Vec<_> = line.split_whitespace().collect();
            words.windows(2).any(|pair| is_key(pair[0], pair[1]))
        })
}

pub fn random_mac() -> String {
    let [a, b, c]: [u8; 3] = rand::random();
    format!("BC:24:11:{a:02X}:{b:02X}:{c:02X}")
}
