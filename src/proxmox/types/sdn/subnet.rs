//! `proxmox_sdn_subnet`, as a resource and a data source.

use std::net::IpAddr;

use anyhow::{Context, Result};
use async_trait::async_trait;
use ipnet::IpNet;
use pve::api::{self, Fields, Options, Phrase, Request};
use pve::ids::PropertyString;
use tfplugin::{Attr, DataSource, Diagnostics, Nesting, Query, Schema, Value};

use super::zone::{name, word};
use crate::proxmox::Proxmox;
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::text::ip_address;
use crate::proxmox::object::{Create, Hooks, Managed, Names, Object, Outdates, output};

const ENDS: [(&str, &str); 2] = [
    ("start_address", "start-address"),
    ("end_address", "end-address"),
];

pub fn subnet() -> Object {
    let doc = "A subnet of a vnet. A change takes effect once SDN is applied.";
    let path = "cluster/sdn/vnets/{vnet}/subnets/{id=subnet}";
    Object {
        id: Some("{vnet}/{id}"),
        import_id: Some("`<vnet>/<zone>-<address>-<prefix length>`"),
        subtype: Some("subnet"),
        create: Create::Derived,
        gone: Some(Phrase::NoSuchSdnObject),
        takes_digest: true,
        arrays: &["dhcp-range"],
        outdates: Outdates::Sdn,
        options: |reply| {
            let mut options = Options::from_reply(reply);
            options.set("subnet", reply.text("cidr"));
            options
        },
        validate,
        hooks: &Subnet,
        needs_in_words: "`SDN.Allocate` on its vnet's zone, `/sdn/zones/<zone>`",
        ..Object::new(Names::Both("sdn_subnet"), path, doc, attributes)
    }
}

fn address(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc).validate(ip_address)
}

fn read_range(options: &Options, key: &str) -> Value {
    let first = options.get(key).and_then(|ranges| ranges.lines().next());
    let range = |line| {
        let properties = PropertyString::parse(line);
        Value::object(ENDS.map(|(name, key)| (name, properties.get(key).into())))
    };
    first.map(range).into()
}

/// Further ranges that were added by hand stay for as long as there is a first.
fn write_range(options: &mut Options, key: &str, range: &Value) -> api::Result<()> {
    if *range != read_range(options, key) {
        let first = ENDS
            .map(|(name, key)| format!("{key}={}", range[name]))
            .join(",");
        let others = options.get(key).unwrap_or_default().lines().skip(1);
        let ranges = Vec::from_iter([first.as_str()].into_iter().chain(others)).join("\n");
        options.set(key, if range.is_null() { "" } else { &ranges });
    }
    Ok(())
}

fn attributes() -> Vec<Attr> {
    let ends = vec![
        address("start_address", "The first address.").required(),
        address("end_address", "The last address.").required(),
    ];
    vec![
        Attr::string("id", "`<zone>-<address>-<prefix length>`").read_only(),
        name("vnet", "The vnet.").replaces(),
        Attr::string("cidr", "The network, such as `10.0.0.0/24`.")
            .required()
            .replaces()
            .validate(|text| {
                let parsed = text.text().parse::<IpNet>();
                parsed
                    .map(drop)
                    .map_err(|_| "must be a network such as 10.0.0.0/24".into())
            })
            .key("subnet"),
        address("gateway", "The gateway's address.").key("gateway"),
        Attr::bool("snat", "Whether traffic that leaves it is masqueraded.").key("snat"),
        word(
            "dns_zone_prefix",
            "dnszoneprefix",
            "What comes before the zone's domain.",
        ),
        address("dhcp_dns_server", "The name server that DHCP hands out.").key("dhcp-dns-server"),
        Attr::nested(
            "dhcp_range",
            Nesting::Single,
            "The addresses that DHCP hands out.",
            ends,
        )
        .key("dhcp-range")
        .custom(read_range, write_range),
    ]
}

fn validate(config: &Value, diagnostics: &mut Diagnostics) {
    let Ok(network) = config["cidr"].text().parse::<IpNet>() else {
        return;
    };
    let paths = [
        "gateway",
        "dhcp_range.start_address",
        "dhcp_range.end_address",
    ];
    let addresses = paths.map(|path| config.at(path).text().parse::<IpAddr>().ok());
    for (path, address) in paths.into_iter().zip(addresses) {
        // A network of one address has its gateway outside.
        let is_exempt =
            path == "gateway" && matches!(network, IpNet::V4(it) if it.prefix_len() == 32);
        if let Some(address) = address.filter(|it| !network.contains(it) && !is_exempt) {
            diagnostics.error(
                path,
                "Not in the subnet",
                format!("{address} is not in {network}."),
            );
        }
    }
    if matches!(addresses, [_, Some(start), Some(end)] if start > end) {
        diagnostics.error(
            "dhcp_range",
            "Invalid dhcp_range",
            "`start_address` comes after `end_address`.",
        );
    }
}

/// Proxmox names a subnet for its vnet's zone and its network.
async fn id_of(pve: &Proxmox, subnet: &Value) -> Result<String> {
    let path = ["cluster", "sdn", "vnets", subnet["vnet"].text()];
    let zone = pve.api.send(Request::get(path)).await?.text("zone");
    Ok(format!(
        "{zone}-{}",
        subnet["cidr"].text().replace('/', "-")
    ))
}

struct Subnet;

#[async_trait]
impl Hooks for Subnet {
    async fn derive_name(&self, pve: &Proxmox, planned: &Value) -> Result<Option<String>> {
        id_of(pve, planned).await.map(Some)
    }
}

/// By its vnet and its network.
pub struct Lookup;

#[async_trait]
impl DataSource<Proxmox> for Lookup {
    fn schema(&self) -> Schema {
        let as_given = |attribute: Attr| {
            let is_key = ["vnet", "cidr"].contains(&attribute.name);
            let mut given = if is_key {
                attribute
            } else {
                output(&attribute)
            };
            given.replaces = false;
            given.optional |= given.name == "dhcp_range";
            given
        };
        Schema::new(
            "A subnet of a vnet.",
            attributes().into_iter().map(as_given).collect(),
        )
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let config = &query.config;
        let named = config.clone().with("id", id_of(pve, config).await?);
        let found = Managed::new(subnet()).read(pve, &named, true).await?;
        let found = found
            .with_context(|| format!("vnet {} has no subnet {}", config["vnet"], config["cidr"]))?;
        Ok(found.with("id", format!("{}/{}", config["vnet"], config["cidr"])))
    }
}
