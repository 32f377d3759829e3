//! `ipv4_address` and `ipv6_address`: those of the first interface, kept while the guest is off.

use std::net::IpAddr;

use pve::api::Options;
use pve::guest::Kind;
use tfplugin::{Attr, Plan, Value};

use super::Driver;
use super::awaited::is_routable;

/// Each attribute, with its block in `ip_config` and its property in Proxmox.
const FAMILIES: [(&str, &str, &str); 2] = [
    ("ipv4_address", "ipv4", "ip"),
    ("ipv6_address", "ipv6", "ip6"),
];

const SNIPPET: &str = "network_data_file_id";

pub fn attributes() -> Vec<Attr> {
    let doc = "That address of the first interface, without its prefix length. A static one is known at plan. Any other is the last one seen, also while the guest is off.";
    Vec::from(FAMILIES.map(|(name, ..)| Attr::string(name, doc).read_only()))
}

/// From a setting such as `10.0.0.5/24`; `None` for one such as `dhcp`.
fn fixed(setting: &str) -> Option<String> {
    let address: IpAddr = setting.trim().split('/').next()?.parse().ok()?;
    Some(address.to_string())
}

/// The options that hold the first interface, and its addresses.
fn keys(kind: Kind, options: &Options) -> [String; 2] {
    if kind == Kind::Qemu {
        return ["net0", "ipconfig0"].map(Into::into);
    }
    let numbers = options.iter().filter_map(|it| it.0.strip_prefix("net"));
    let first = numbers.filter_map(|it| it.parse::<u32>().ok()).min();
    [(); 2].map(|()| format!("net{}", first.unwrap_or(0)))
}

fn fixed_in(kind: Kind, options: &Options, property: &str) -> Option<String> {
    // A snippet takes the place of all that Proxmox would tell cloud-init of the network.
    if options.properties("cicustom").get("network").is_some() {
        return None;
    }
    let [_, key] = keys(kind, options);
    fixed(options.properties(&key).get(property)?)
}

/// Call once `state` has the addresses that the guest reports.
pub fn read<D: Driver>(options: &Options, state: &mut Value) {
    let [key, _] = keys(D::KIND, options);
    for (name, block, property) in FAMILIES {
        let seen = || {
            let all = D::addresses_on(state, options.get(&key)?, block);
            all.into_iter().find(|it| it.parse().is_ok_and(is_routable))
        };
        if let Some(address) = fixed_in(D::KIND, options, property).or_else(seen) {
            state.set(name, address);
        }
    }
}

fn setting(object: &Value, block: &str) -> Value {
    let initialization = object.at("initialization.0");
    match initialization.get(SNIPPET) {
        _ if object["initialization"].is_unknown() => Value::Unknown,
        Value::Unknown => Value::Unknown,
        Value::String(snippet) if !snippet.is_empty() => snippet.as_str().into(),
        _ => (initialization.at(&format!("ip_config.0.{block}.0.address"))).clone(),
    }
}

/// Before [`read`] after an apply: the former addresses, unless they were configured otherwise.
pub(super) fn carry_over(prior: &Value, state: &mut Value) {
    for (name, block, _) in FAMILIES {
        let stays = setting(prior, block) == setting(state, block);
        state.set(name, stays.then(|| prior[name].clone()));
    }
}

/// `options` are those of a guest that exists. Call once the other addresses have been planned.
pub(super) fn plan<D: Driver>(plan: &mut Plan, options: Option<&Options>) {
    let is_renewed = !plan.planned["started"].is_empty()
        && (D::ADDRESSES.iter()).any(|it| plan.planned[*it].is_unknown());
    let mut planned = Value::object([("initialization", plan.planned["initialization"].clone())]);
    // For a new VM it is unknown even where it is omitted.
    let is_omitted = plan.creates() && plan.config.at("initialization.0").get(SNIPPET).is_empty();
    if let Some(block) = planned
        .at_mut("initialization.0")
        .filter(|it| is_omitted && it.has(SNIPPET))
    {
        block.set(SNIPPET, Value::Null);
    }
    for (name, block, property) in FAMILIES {
        let wanted = setting(&planned, block);
        let is_edited = wanted != setting(&plan.prior, block)
            || wanted.is_unknown()
            || !plan.planned.at("initialization.0.ip_config").is_known();
        let held = options.and_then(|it| fixed_in(D::KIND, it, property));
        match fixed(wanted.text()).or(held.filter(|_| !is_edited)) {
            Some(address) => plan.planned.set(name, address),
            None if is_edited || is_renewed => plan.planned.set(name, Value::Unknown),
            None => {}
        }
    }
}
