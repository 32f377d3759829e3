//! The five types of zone, and the list of all zones.

use tfplugin::{Attr, Value};

use super::zone::{addresses, common, word, zone};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::rows::Rows;
use crate::proxmox::object::{Names, Object};

pub fn simple() -> Object {
    let doc = "An SDN zone of bridges that each node has to itself. A change takes effect once SDN is applied.";
    zone(Names::Both("sdn_zone_simple"), "simple", doc, || {
        let dhcp = Attr::string("dhcp", "The DHCP server for its subnets.");
        [common(), vec![dhcp.one_of(&["dnsmasq"]).key("dhcp")]].concat()
    })
}

pub fn vlan() -> Object {
    let doc = "An SDN zone of VLANs on a bridge. A change takes effect once SDN is applied.";
    zone(Names::Both("sdn_zone_vlan"), "vlan", doc, || {
        let bridge = word("bridge", "bridge", "The bridge, which each node must have.");
        [common(), vec![bridge.required()]].concat()
    })
}

pub fn qinq() -> Object {
    let doc = "An SDN zone of VLANs inside one VLAN. A change takes effect once SDN is applied.";
    zone(Names::Both("sdn_zone_qinq"), "qinq", doc, || {
        let own = vec![
            word("bridge", "bridge", "The bridge, which each node must have.").required(),
            Attr::int("service_vlan", "The outer VLAN.")
                .required()
                .between(1, 4094)
                .key("tag"),
            Attr::string("service_vlan_protocol", "The protocol of the outer VLAN.")
                .computed()
                .default("802.1q")
                .one_of(&["802.1ad", "802.1q"])
                .key("vlan-protocol"),
        ];
        [common(), own].concat()
    })
}

pub fn vxlan() -> Object {
    let doc =
        "An SDN zone of tunnels between the nodes. A change takes effect once SDN is applied.";
    zone(Names::Both("sdn_zone_vxlan"), "vxlan", doc, || {
        [
            common(),
            vec![addresses("The address of each node.").required()],
        ]
        .concat()
    })
}

pub fn evpn() -> Object {
    let doc = "An SDN zone that is routed by BGP. A change takes effect once SDN is applied.";
    zone(Names::Both("sdn_zone_evpn"), "evpn", doc, || {
        let flag = |name, key, doc| Attr::bool(name, doc).computed().default(false).key(key);
        let own = vec![
            word("controller", "controller", "The EVPN controller.").required(),
            Attr::int("vrf_vxlan", "The VXLAN id that carries its routing.")
                .required()
                .between(1, 16_777_215)
                .key("vrf-vxlan"),
            flag(
                "advertise_subnets",
                "advertise-subnets",
                "Whether whole subnets are announced, for guests that are silent.",
            ),
            flag(
                "disable_arp_nd_suppression",
                "disable-arp-nd-suppression",
                "Whether ARP and neighbour discovery are flooded.",
            ),
            Attr::string_set(
                "exit_nodes",
                "The nodes that route out of it. When omitted, it stays as it is.",
            )
            .computed()
            .matching("[A-Za-z0-9-]+", "names of nodes")
            .key("exitnodes")
            .absent(Value::List(Vec::new())),
            flag(
                "exit_nodes_local_routing",
                "exitnodes-local-routing",
                "Whether those nodes can reach its guests themselves.",
            ),
            word(
                "primary_exit_node",
                "exitnodes-primary",
                "The one of them that is preferred.",
            ),
            Attr::string(
                "rt_import",
                "The route targets to import, such as `65000:100`.",
            )
            .matching(
                "([0-9]+:[0-9]+(,[0-9]+:[0-9]+)*)?",
                "route targets such as `65000:100`",
            )
            .key("rt-import"),
        ];
        [common(), own].concat()
    })
}

pub fn all() -> Vec<Object> {
    vec![simple(), vlan(), qinq(), vxlan(), evpn()]
}

pub fn list() -> Rows {
    let fields = || {
        let mut fields = vec![
            Attr::string("id", "The zone's name.").key("zone"),
            Attr::string("type", "Such as `vlan`.").key("type"),
        ];
        for field in all().iter().flat_map(|zone| (zone.attributes)()) {
            if !fields.iter().any(|it| it.name == field.name) {
                fields.push(field.default(Value::Null));
            }
        }
        fields
    };
    Rows {
        fills_blanks: true,
        has_filter: true,
        seen_with: Some(("/sdn/zones", "SDN.Audit")),
        ..Rows::new(
            "cluster/sdn/zones",
            "zones",
            "The SDN zones, as they are staged.",
            fields,
        )
    }
}
