//! Attributes that VMs and containers declare alike.

use std::collections::BTreeSet;

use pve::api::{self, Options};
use pve::guest::Kind;
use pve::ids::split_list;
use tfplugin::{Attr, Value};

use super::settings::gateway::is_left_behind;
use super::settings::{Declare, Slot};
use super::{backup, primary, restore, snapshots};
use crate::proxmox::object::binding::{Bind, trimmed_text};
use crate::proxmox::object::text::not_zero;

const OPTIONS: &[&str] = &["VM.Config.Options"];
const MAX_DESCRIPTION_CHARS: usize = 8192;

/// The writer for a value that is read from the options but changed by a step of its own.
pub fn by_its_own_step(_: &mut Options, _: &str, _: &Value) -> api::Result<()> {
    Ok(())
}

pub fn flag(name: &'static str, doc: &'static str) -> Attr {
    Attr::bool(name, doc).default(false)
}

pub fn text(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc).default("")
}

/// A number for which 0 means "not set".
pub fn amount(name: &'static str, doc: &'static str) -> Attr {
    Attr::int(name, doc).default(0).at_least(0)
}

pub fn vm_id(doc: &'static str) -> Attr {
    Attr::int("vm_id", doc).validate(|id| match id.as_int() {
        // bpg once used -1 for "choose one".
        Some(-1 | 100..=999_999_999) => Ok(()),
        _ => Err("must be between 100 and 999999999".into()),
    })
}

pub fn pool_id(doc: &'static str) -> Attr {
    Attr::string("pool_id", doc).matching(
        r"[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+){0,2}",
        "made of letters, digits, `.`, `_` and `-`, nested with `/` at most three deep",
    )
}

pub fn seconds(name: &'static str, default: i64, doc: &'static str) -> Attr {
    Attr::int(name, doc)
        .default(default)
        .between(0, 30 * 24 * 3600)
}

pub fn duration(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc).validate(|text| match humantime::parse_duration(text.text()) {
        Ok(_) => Ok(()),
        Err(_) => Err("must be a duration such as 90s or 15m".into()),
    })
}

/// In its own case, which Proxmox keeps and hands on to the guest's network configuration.
pub fn sent_mac(mac: &Value) -> Value {
    mac.text().trim().replace('-', ":").into()
}

pub fn usual_mac(mac: &Value) -> Value {
    sent_mac(mac).text().to_uppercase().into()
}

pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .map(|line| line.trim_start_matches('\u{feff}').trim())
        .filter(|line| !line.is_empty())
}

pub fn one_line_each(texts: &Value) -> Value {
    Value::list(texts.strings().flat_map(lines))
}

pub fn public_keys() -> Attr {
    let is_private = |key: &Value| {
        ["PRIVATE KEY", "PuTTY-User-Key-File"]
            .iter()
            .any(|sign| key.text().contains(sign))
    };
    Attr::strings("keys", "Public SSH keys. An item may hold several lines.")
        .validate(move |key| match is_private(key) {
            true => Err("must hold public keys, and this is a private one".into()),
            false => Ok(()),
        })
        .normalized(one_line_each)
}

pub fn description() -> Attr {
    Attr::string(
        "description",
        "Notes, in Markdown. Space around them and the kind of line end do not count.",
    )
    .default("")
    .validate(
        |text| match trimmed_text(text).text().chars().count() <= MAX_DESCRIPTION_CHARS {
            true => Ok(()),
            false => Err(format!(
                "must be at most {MAX_DESCRIPTION_CHARS} characters long"
            )),
        },
    )
    .validate(not_zero)
    .normalized(trimmed_text)
    .key("description")
    // An image builder stamps each template with the time.
    .foreseeable(false)
    .codec(|text| text.into(), |text| trimmed_text(text).to_string())
    .needs(OPTIONS)
}

fn each_tag(tags: &Value) -> impl Iterator<Item = &str> {
    tags.strings().flat_map(split_list)
}

pub fn tags() -> Attr {
    Attr::strings("tags", "Tags. Their order, case and repeats do not count.")
        .matching(
            r"[\s,;]*([A-Za-z0-9_][A-Za-z0-9_+.-]*[\s,;]*)*",
            "made of letters, digits, `_`, `-`, `+` and `.`",
        )
        .normalized(|tags| {
            Value::list(
                each_tag(tags)
                    .map(str::to_lowercase)
                    .collect::<BTreeSet<_>>(),
            )
        })
        .key("tags")
        .codec(
            |text| Value::list(split_list(text).collect::<BTreeSet<_>>()),
            |tags| Vec::from_iter(each_tag(tags).collect::<BTreeSet<_>>()).join(";"),
        )
        .needs(OPTIONS)
}

/// The blocks of an `ip_config`.
pub fn address_families(is_gateway: fn(&Value) -> Result<(), String>) -> Vec<Attr> {
    let family = |name, doc, address, gateway| {
        let address = text("address", "The address with its prefix length, or `dhcp`; for IPv6 also `auto`, and in a container `manual`.")
            .matching(
                r"\s*(dhcp|auto|manual|[[:xdigit:]:.]+/\d{1,3})\s*",
                "dhcp, auto, manual, or an address with its prefix length, such as 192.0.2.10/24",
            )
            .property(address);
        let gateway = text("gateway", "The default gateway.")
            .validate(is_gateway)
            .property(gateway)
            .outdated_when(is_left_behind);
        Attr::block(name, doc, vec![address, gateway])
    };
    vec![
        family("ipv4", "IPv4.", "ip", "gw"),
        family("ipv6", "IPv6.", "ip6", "gw6"),
    ]
}

/// What neither kind has under bpg.
pub fn additions(kind: Kind) -> Vec<Attr> {
    let blocks = vec![restore::block(kind), snapshots::block(), backup::block()];
    [blocks, primary::attributes()].concat()
}

pub fn startup() -> Attr {
    let number = |name, property, doc| {
        Attr::int(name, doc)
            .default(-1)
            // Modules compute these, and bpg takes any negative number for "not set".
            .normalized(|number| number.as_int().map(|number| number.max(-1)).into())
            .property(property)
            .codec(Value::parse_number, |number| {
                number
                    .as_int()
                    .filter(|number| *number >= 0)
                    .map(|number| number.to_string())
                    .unwrap_or_default()
            })
    };
    Attr::block(
        "startup",
        "Its place when the node starts and stops its guests.",
        vec![
            number("order", "order", "Lower numbers start first and stop last."),
            number("up_delay", "up", "Seconds before the next guest starts."),
            number("down_delay", "down", "Seconds that it gets to shut down."),
        ],
    )
    .slot(Slot::Shared("startup"))
    .needs(OPTIONS)
}
