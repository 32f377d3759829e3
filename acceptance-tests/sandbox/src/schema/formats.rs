//! The named formats and the Perl patterns that the schema refers to. A format not listed here accepts anything.

use crate::params::split_list;
use regex_lite::Regex;
use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::{Mutex, PoisonError},
};

const DNS_NAME: &str = r"(?i)([a-z0-9]([a-z0-9\-]*[a-z0-9])?\.)*[a-z0-9]([a-z0-9\-]*[a-z0-9])?";
const PLAIN_ID: &str = r"[A-Za-z0-9.\-_]+";
const EMAIL: &str = r"[\w+\-~]+(\.[\w+\-~]+)*@[a-zA-Z0-9\-]+(\.[a-zA-Z0-9\-]+)*";

/// A format, its pattern, and the complaint, in which `{}` is the value.
const PATTERNS: [(&str, &str, &str); 25] = [
    (
        "pve-vmid",
        r"[1-9][0-9]{2,8}",
        "value does not look like a valid VM ID",
    ),
    (
        "pve-node",
        r"[a-zA-Z0-9]([a-zA-Z0-9\-]*[a-zA-Z0-9])?",
        "value does not look like a valid node name",
    ),
    (
        "pve-configid",
        r"(?i)[a-z][a-z0-9_-]+",
        "invalid configuration ID '{}'",
    ),
    (
        "pve-storage-id",
        r"(?i)[a-z][a-z0-9\-_.]*[a-z0-9]",
        "storage ID '{}' contains illegal characters",
    ),
    (
        "pve-storage-path",
        r"/[^;\n]*",
        "value does not look like a valid absolute path",
    ),
    ("pve-storage-options", r"\S+", "invalid options '{}'"),
    (
        "pve-storage-vgname",
        r"(?i)[a-z0-9][a-z0-9\-_.]*[a-z0-9]",
        "lvm name '{}' contains illegal characters",
    ),
    (
        "pve-storage-content",
        "images|rootdir|vztmpl|iso|backup|snippets|import|none",
        "invalid content type '{}'",
    ),
    (
        "pve-poolid",
        r"[A-Za-z0-9.\-_]+(/[A-Za-z0-9.\-_]+)*",
        "pool name '{}' contains invalid characters",
    ),
    (
        "pve-groupid",
        PLAIN_ID,
        "group name '{}' contains invalid characters",
    ),
    (
        "pve-roleid",
        PLAIN_ID,
        "role name '{}' contains invalid characters",
    ),
    (
        "pve-userid",
        r"[^\s:/]+@[A-Za-z][A-Za-z0-9.\-_]+",
        "value '{}' does not look like a valid user name",
    ),
    (
        "pve-tokenid",
        r"[^\s:/]+@[A-Za-z][A-Za-z0-9.\-_]+![A-Za-z][A-Za-z0-9.\-_]+",
        "value '{}' does not look like a valid token ID",
    ),
    (
        "pve-tag",
        r"(?i)[a-z0-9_][a-z0-9_\-+.]*",
        "invalid characters in tag",
    ),
    (
        "pve-iface",
        r"(?i)[a-z][a-z0-9_]{1,20}([:.]\d+)?",
        "invalid network interface name '{}'",
    ),
    ("pve-bridge-id", r"[-_.\w]+", "invalid bridge ID '{}'"),
    (
        "dns-name",
        DNS_NAME,
        "value does not look like a valid DNS name",
    ),
    (
        "mac-addr",
        r"(?i)[a-f0-9][02468ace](:[a-f0-9]{2}){5}",
        "value does not look like a valid unicast MAC address",
    ),
    (
        "mac-prefix",
        r"(?i)[a-f0-9][02468ace](:[a-f0-9]{2}){0,2}:?",
        "value is not a valid unicast MAC address prefix",
    ),
    (
        "urlencoded",
        r"[-%a-zA-Z0-9_.!~*'()]*",
        "invalid urlencoded string: {}",
    ),
    (
        "disk-size",
        r"\d+(\.\d+)?[KMGT]?",
        "value does not look like a valid disk size: {}",
    ),
    (
        "email",
        EMAIL,
        "value does not look like a valid email address",
    ),
    (
        "pve-ha-resource-or-vm-id",
        r"((vm|ct):)?\d+",
        "value does not look like a valid HA resource ID",
    ),
    (
        "pve-ha-resource-id",
        r"(vm|ct):\d+",
        "value does not look like a valid HA resource ID",
    ),
    (
        "pve-ha-node",
        r"[a-zA-Z0-9]([a-zA-Z0-9\-]*[a-zA-Z0-9])?(:\d+)?",
        "unable to parse HA node entry '{}'",
    ),
];

pub fn check(format: &str, value: &str) -> Result<(), String> {
    if let Some(item) = format.strip_suffix("-list") {
        return split_list(value)
            .into_iter()
            .try_for_each(|value| check(item, value));
    }
    if let Some(inner) = format.strip_suffix("-opt") {
        return if value.is_empty() {
            Ok(())
        } else {
            check(inner, value)
        };
    }
    if let Some(complaint) = special_complaint(format, value) {
        return Err(complaint);
    }
    let is_ip = value.parse::<IpAddr>().is_ok();
    let (valid, what) = match format {
        "ip" => (is_ip, "IP address"),
        "ipv4" => (value.parse::<Ipv4Addr>().is_ok(), "IPv4 address"),
        "ipv6" => (value.parse::<Ipv6Addr>().is_ok(), "IPv6 address"),
        "CIDR" => (network(value).is_some(), "CIDR network"),
        "CIDRv4" => (
            network(value).is_some_and(|address| address.is_ipv4()),
            "IPv4 CIDR network",
        ),
        "CIDRv6" => (
            network(value).is_some_and(|address| address.is_ipv6()),
            "IPv6 CIDR network",
        ),
        "IPorCIDR" => (
            is_ip || network(value).is_some(),
            "IP address or CIDR network",
        ),
        "address" => (
            is_ip || matches_perl(DNS_NAME, value) == Some(true),
            "address",
        ),
        _ => {
            let broken = PATTERNS.iter().find(|(name, pattern, _)| {
                *name == format && matches_perl(pattern, value) == Some(false)
            });
            return broken.map_or(
                Ok(()),
                |(.., complaint)| Err(complaint.replace("{}", value)),
            );
        }
    };
    if valid {
        Ok(())
    } else {
        Err(format!("value does not look like a valid {what}"))
    }
}

/// What some formats check before their pattern.
fn special_complaint(format: &str, value: &str) -> Option<String> {
    let length = value.chars().count();
    let keeps = || value.split(',').filter(|part| !part.ends_with("=0"));
    Some(match format {
        "pve-userid" if length < 3 => format!("user name '{value}' is too short"),
        "pve-userid" if length > 64 => format!("user name '{value}' is too long ({length} > 64)"),
        "pve-storage-id" if length < 2 => {
            format!("storage ID '{value}' cannot be shorter than 2 characters")
        }
        "prune-backups" if keeps().any(|part| part == "keep-all=1") && keeps().count() > 1 => {
            "keep-all cannot be set together with other options.".to_owned()
        }
        _ => return None,
    })
}

fn network(cidr: &str) -> Option<IpAddr> {
    let (address, length) = cidr.split_once('/')?;
    let address: IpAddr = address.parse().ok()?;
    (length.parse::<u8>().ok()? <= if address.is_ipv4() { 32 } else { 128 }).then_some(address)
}

/// Whether the whole value matches; `None` if the pattern needs more of Perl than there is here.
pub fn matches_perl(pattern: &str, value: &str) -> Option<bool> {
    static COMPILED: Mutex<BTreeMap<String, Option<Regex>>> = Mutex::new(BTreeMap::new());
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    let regex = compiled.entry(pattern.to_owned()).or_insert_with(|| {
        let plain = pattern
            .replace("(?^:", "(?:")
            .replace("(?^i:", "(?i:")
            .replace("{,", "{0,")
            .replace(r"\0", r"\x00");
        Regex::new(&format!("^(?:{plain})$")).ok()
    });
    regex.as_ref().map(|regex| regex.is_match(value))
}
