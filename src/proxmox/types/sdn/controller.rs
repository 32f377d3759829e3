//! `proxmox_sdn_controller_evpn`

use pve::api::Phrase;
use tfplugin::Attr;

use super::zone::{addresses, name, word};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::{BlankInSource, Names, Object, Outdates};

pub fn evpn() -> Object {
    let doc = "The cluster's one EVPN controller. A change takes effect once SDN is applied.";
    let path = "cluster/sdn/controllers/{id=controller}";
    Object {
        subtype: Some("evpn"),
        gone: Some(Phrase::NoSuchSdnObject),
        takes_digest: true,
        outdates: Outdates::Sdn,
        read_with: Some(("/sdn/controllers/{id}", "SDN.Allocate")),
        write_with: Some(("/sdn/controllers", "SDN.Allocate")),
        validate: |config, diagnostics| {
            let (peers, fabric) = (&config["peers"], &config["fabric"]);
            if peers.is_known() && fabric.is_known() && peers.is_empty() == fabric.is_empty() {
                diagnostics.error(
                    "",
                    "Peers or a fabric",
                    "Set exactly one of `peers` and `fabric`.",
                );
            }
        },
        data_source: true,
        ..Object::new(Names::Short("sdn_controller_evpn"), path, doc, attributes)
    }
}

fn attributes() -> Vec<Attr> {
    vec![
        name("id", "The controller's name.").replaces(),
        Attr::int("asn", "The autonomous system's number.")
            .required()
            .between(0, 4_294_967_295)
            .key("asn"),
        addresses("The addresses of the BGP peers.").extend(BlankInSource),
        word("fabric", "fabric", "The fabric whose nodes are the peers.").extend(BlankInSource),
        Attr::string("digest", "A hash of all the controllers.")
            .read_only()
            .volatile()
            .key("digest"),
    ]
}
