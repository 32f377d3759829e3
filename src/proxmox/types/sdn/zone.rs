//! What all types of zone share.

use std::net::IpAddr;

use anyhow::Result;
use async_trait::async_trait;
use pve::api::Phrase;
use serde::{Deserialize, Serialize};
use tfplugin::{Attr, Plan};

use crate::proxmox::Proxmox;
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::section::node_names;
use crate::proxmox::object::{Hooks, Names, Object, Outdates};
use crate::run::notes;

pub fn zone(names: Names, kind: &'static str, doc: &'static str, own: fn() -> Vec<Attr>) -> Object {
    Object {
        subtype: Some(kind),
        gone: Some(Phrase::NoSuchSdnObject),
        is_staged: true,
        takes_digest: true,
        // Proxmox looks for the server of a `dnszone` in the same request.
        always: &["dns"],
        create_with: Some(("/sdn/zones", "SDN.Allocate")),
        read_with: Some(("/sdn/zones/{id}", "SDN.Allocate")),
        outdates: Outdates::Sdn,
        hooks: &Zone,
        data_source: true,
        ..Object::new(names, "cluster/sdn/zones/{id=zone}", doc, own)
    }
}

/// The type that this run gives a zone.
#[derive(Serialize, Deserialize)]
pub struct PlannedZone {
    zone: String,
    kind: String,
}

impl PlannedZone {
    pub fn kind_of(zone: &str) -> Option<String> {
        let mut planned = notes::all::<Self>().into_iter();
        planned.find(|it| it.zone == zone).map(|it| it.kind)
    }
}

struct Zone;

#[async_trait]
impl Hooks for Zone {
    async fn plan(&self, _: &Proxmox, plan: &mut Plan) -> Result<()> {
        let telling = [
            ("controller", "evpn"),
            ("service_vlan", "qinq"),
            ("peers", "vxlan"),
            ("bridge", "vlan"),
        ];
        let kind = telling.iter().find(|(name, _)| plan.planned.has(name));
        notes::leave(&PlannedZone {
            zone: plan.planned["id"].text().into(),
            kind: kind.map_or("simple", |(_, kind)| kind).into(),
        });
        Ok(())
    }
}

pub fn name(name: &'static str, doc: &'static str) -> Attr {
    let name = Attr::string(name, doc).required();
    name.matching(
        "[A-Za-z][A-Za-z0-9]{1,7}",
        "a letter, then 1 to 7 letters or digits",
    )
}

pub fn addresses(doc: &'static str) -> Attr {
    let peers = Attr::string_set("peers", doc).key("peers");
    peers.validate(
        |peers| match peers.strings().all(|it| it.parse::<IpAddr>().is_ok()) {
            true => Ok(()),
            false => Err("must be IP addresses".into()),
        },
    )
}

pub fn word(name: &'static str, key: &'static str, doc: &'static str) -> Attr {
    let word = Attr::string(name, doc).key(key);
    word.matching("[A-Za-z0-9._-]*", "a name, without spaces")
}

pub fn common() -> Vec<Attr> {
    let staging = |attribute: Attr, key| attribute.read_only().volatile().key(key);
    vec![
        name("id", "The zone's name.").replaces(),
        node_names("The nodes that have it; `[]` means all. When omitted, it stays as it is."),
        Attr::int("mtu", "The MTU. When omitted, it stays as it is.")
            .computed()
            .at_least(1)
            .key("mtu"),
        word("ipam", "ipam", "The IPAM that hands out its addresses."),
        word("dns", "dns", "The DNS plugin that registers its guests."),
        word(
            "reverse_dns",
            "reversedns",
            "The same, for reverse lookups.",
        ),
        word("dns_zone", "dnszone", "The domain of its guests.").requires("dns"),
        staging(
            Attr::string("state", "`new` or `changed` while staged."),
            "state",
        ),
        staging(
            Attr::bool("pending", "True while a change is staged."),
            "pending",
        ),
    ]
}
