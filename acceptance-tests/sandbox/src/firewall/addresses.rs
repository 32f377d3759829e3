//! Addresses, networks, and the aliases that stand for them.

use super::Scope;
use crate::{cluster::Cluster, property::Properties, router::Call};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Network {
    address: IpAddr,
    length: u32,
}

impl Network {
    pub fn parse(text: &str) -> Option<Self> {
        let (address, length) = text
            .split_once('/')
            .map_or((text, None), |(address, length)| (address, Some(length)));
        let host = Self {
            address: address.parse().ok()?,
            length: 0,
        };
        let length = length.map_or(Some(host.bits()), |length| length.parse().ok())?;
        (length <= host.bits()).then_some(Self { length, ..host })
    }

    fn bits(self) -> u32 {
        if self.address.is_ipv4() { 32 } else { 128 }
    }

    pub fn version(self) -> u8 {
        if self.address.is_ipv4() { 4 } else { 6 }
    }

    pub fn without_host_bits(self) -> Self {
        let mask = u128::MAX
            .checked_shl(self.bits() - self.length)
            .unwrap_or(0);
        let address = match self.address {
            IpAddr::V4(address) => Ipv4Addr::from_bits(address.to_bits() & mask as u32).into(),
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & mask).into(),
        };
        Self { address, ..self }
    }
}

/// A single host loses its `/32` or `/128`.
impl std::fmt::Display for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.length == self.bits() {
            write!(f, "{}", self.address)
        } else {
            write!(f, "{}/{}", self.address, self.length)
        }
    }
}

/// The name in `name`, `dc/name` or `guest/name`.
pub fn referenced_name(text: &str) -> Option<&str> {
    let name = text
        .strip_prefix("dc/")
        .or(text.strip_prefix("guest/"))
        .unwrap_or(text);
    is_name(name).then_some(name)
}

pub fn is_name(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    text.len() > 1
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(allowed)
}

pub fn find_alias<'a>(cluster: &'a Cluster, call: &Call, name: &str) -> Option<&'a Properties> {
    [Scope::of(call), Scope::Cluster].iter().find_map(|scope| {
        cluster
            .firewalls
            .get(scope)?
            .aliases
            .get(&name.to_lowercase())
    })
}
