//! `proxmox_sdn_fabric_openfabric` and `_ospf`, and the nodes of each.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};
use pve::api::{Options, Phrase};
use pve::ids::PropertyString;
use tfplugin::{Attr, Diagnostics, Value};

use crate::proxmox::checks::{Need, Needs};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::succession::{Link, Parent};
use crate::proxmox::object::text::address;
use crate::proxmox::object::{Names, Object, Outdates};

pub fn all() -> Vec<Object> {
    let openfabric = Object {
        validate: |config, diagnostics| {
            require_one(["ip_prefix", "ip6_prefix"], config, diagnostics)
        },
        ..fabric(
            "sdn_fabric_openfabric",
            "openfabric",
            "An OpenFabric fabric. A change takes effect once SDN is applied.",
            openfabric_attributes,
        )
    };
    let openfabric_node = Object {
        validate: |config, diagnostics| require_one(["ip", "ip6"], config, diagnostics),
        ..node(
            "sdn_fabric_node_openfabric",
            "openfabric",
            "A node of an OpenFabric fabric. A change takes effect once SDN is applied.",
            || {
                let ip6 = address::<Ipv6Addr>(
                    "ip6",
                    "2001:db8::1",
                    "Its IPv6 address, within the fabric's `ip6_prefix`.",
                );
                node_attributes(vec![ip(), ip6.key("ip6")])
            },
        )
    };
    vec![
        openfabric,
        openfabric_node,
        fabric(
            "sdn_fabric_ospf",
            "ospf",
            "An OSPF fabric. A change takes effect once SDN is applied.",
            ospf_attributes,
        ),
        node(
            "sdn_fabric_node_ospf",
            "ospf",
            "A node of an OSPF fabric. A change takes effect once SDN is applied.",
            || node_attributes(vec![ip().required()]),
        ),
    ]
}

fn require_one([a, b]: [&str; 2], config: &Value, diagnostics: &mut Diagnostics) {
    if config[a].is_null() && config[b].is_null() {
        diagnostics.error("", "Missing address", format!("Set `{a}`, `{b}` or both."));
    }
}

fn needs_release(_: &Value, needs: &mut Needs) {
    let (since, what) = ((9, 0), "A fabric");
    needs.add("", Need::Release { since, what });
}

fn of_protocol(protocol: &'static str, object: Object) -> Object {
    Object {
        subtype: Some(protocol),
        subtype_key: "protocol",
        always: &["protocol"],
        arrays: &["delete", "interfaces"],
        gone: Some(Phrase::NoSuchFabric),
        takes_digest: true,
        outdates: Outdates::Sdn,
        data_source: true,
        ..object
    }
}

fn fabric(
    name: &'static str,
    protocol: &'static str,
    doc: &'static str,
    attributes: fn() -> Vec<Attr>,
) -> Object {
    let path = "cluster/sdn/fabrics/fabric/{id}";
    Object {
        create_with: Some(("/sdn/fabrics", "SDN.Allocate")),
        write_with: Some(("/sdn/fabrics/{id}", "SDN.Allocate")),
        needs: needs_release,
        as_parent: |id| Some(Parent::Fabric(id)),
        ..of_protocol(
            protocol,
            Object::new(Names::Both(name), path, doc, attributes),
        )
    }
}

fn node(
    name: &'static str,
    protocol: &'static str,
    doc: &'static str,
    attributes: fn() -> Vec<Attr>,
) -> Object {
    let path = "cluster/sdn/fabrics/node/{fabric_id}/{node_id}";
    Object {
        id: Some("{fabric_id}/{node_id}"),
        parents_at: Some("cluster/sdn/fabrics/fabric"),
        write_with: Some(("/sdn/fabrics/{fabric_id}", "SDN.Allocate")),
        needs: |member, needs| {
            let node = member["node_id"].text();
            needs.node("node_id", node);
            needs.privilege("node_id", format!("/nodes/{node}"), "Sys.Modify");
            needs_release(member, needs);
        },
        links: |member| {
            let [fabric, node] = ["fabric_id", "node_id"].map(|name| member[name].to_string());
            vec![Link::InFabric { fabric, node }]
        },
        ..of_protocol(
            protocol,
            Object::new(Names::Both(name), path, doc, attributes),
        )
    }
}

fn fabric_id(name: &'static str) -> Attr {
    let id = Attr::string(name, "The fabric's name.")
        .required()
        .replaces();
    id.matching(
        "[A-Za-z0-9]([A-Za-z0-9-]{0,6}[A-Za-z0-9])?",
        "at most 8 letters, digits or `-`, with no `-` at either end",
    )
}

fn ip_prefix() -> Attr {
    address::<Ipv4Net>(
        "ip_prefix",
        "192.0.2.0/24",
        "The network of its nodes' IPv4 addresses.",
    )
    .key("ip_prefix")
}

fn openfabric_attributes() -> Vec<Attr> {
    let interval = |name, doc| Attr::int(name, doc).between(1, 600).key(name);
    vec![
        fabric_id("id"),
        ip_prefix(),
        address::<Ipv6Net>(
            "ip6_prefix",
            "2001:db8::/64",
            "The network of its nodes' IPv6 addresses.",
        )
        .key("ip6_prefix"),
        interval("hello_interval", "The seconds between hello packets."),
        interval(
            "csnp_interval",
            "The seconds between summaries of the link states.",
        ),
    ]
}

fn ospf_attributes() -> Vec<Attr> {
    let area = Attr::string(
        "area",
        "The area, as a number or in the form of an IPv4 address.",
    );
    let area = area
        .required()
        .matching(r"\d+|\d+(\.\d+){3}", "a number, or have the form 0.0.0.1");
    vec![fabric_id("id"), area.key("area"), ip_prefix().required()]
}

fn ip() -> Attr {
    address::<Ipv4Addr>(
        "ip",
        "192.0.2.1",
        "Its IPv4 address, within the fabric's `ip_prefix`.",
    )
    .key("ip")
}

/// Each interface's name, with its whole entry.
fn interfaces(options: &Options, key: &str) -> Vec<(String, String)> {
    let name = |entry: &str| {
        PropertyString::parse(entry)
            .get("name")
            .unwrap_or(entry)
            .to_owned()
    };
    let entries = options.get(key).unwrap_or_default().lines();
    entries
        .map(|entry| (name(entry), entry.to_owned()))
        .collect()
}

fn node_attributes(addresses: Vec<Attr>) -> Vec<Attr> {
    let names = Attr::string_set(
        "interface_names",
        "The interfaces that join the fabric. One that stays keeps its other settings.",
    )
    .required()
    .matching("[A-Za-z][A-Za-z0-9_.:-]+", "the name of an interface")
    .key("interfaces")
    .custom(
        |options, key| Value::list(interfaces(options, key).into_iter().map(|it| it.0)),
        |options, key, names| {
            let mut entries = interfaces(options, key);
            entries.retain(|(held, _)| names.strings().any(|name| name == held));
            for name in names.strings() {
                if !entries.iter().any(|(held, _)| held == name) {
                    entries.push((name.into(), format!("name={name}")));
                }
            }
            options.set(
                key,
                Vec::from_iter(entries.into_iter().map(|it| it.1)).join("\n"),
            );
            Ok(())
        },
    );
    let own = vec![
        Attr::string("id", "`<fabric_id>/<node_id>`.").read_only(),
        fabric_id("fabric_id"),
        Attr::string("node_id", "The node.").required().replaces(),
        names,
    ];
    [own, addresses].concat()
}
