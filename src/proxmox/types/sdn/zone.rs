//! What all types of zone share.

use pve::api::Phrase;
use tfplugin::Attr;

use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::section::node_names;
use crate::proxmox::object::{Names, Object};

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
        data_source: true,
        ..Object::new(names, "cluster/sdn/zones/{id=zone}", doc, own)
    }
}

pub fn word(name: &'static str, key: &'static str, doc: &'static str) -> Attr {
    let word = Attr::string(name, doc).key(key);
    word.matching("[A-Za-z0-9._-]*", "a name, without spaces")
}

pub fn common() -> Vec<Attr> {
    let staging = |attribute: Attr, key| attribute.read_only().volatile().key(key);
    vec![
        Attr::string("id", "The zone's name.")
            .required()
            .replaces()
            .matching(
                "[A-Za-z][A-Za-z0-9]{1,7}",
                "a letter, then 1 to 7 letters or digits",
            ),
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
