//! `network_interface`

use tfplugin::Attr;

use super::{NETWORK, amount, flag};
use crate::proxmox::guest::common::{sent_mac, usual_mac};
use crate::proxmox::guest::settings::{Declare, Slot};
use crate::proxmox::object::binding::Bind;

pub fn attributes() -> Vec<Attr> {
    let fields = vec![
        Attr::string("name", "The interface's name in the container, such as `eth0`.")
            .required()
            .matching(r"\s*[\w.-]+\s*", "made of letters, digits, `.`, `_` and `-`")
            .property("name")
            .restarts(),
        Attr::bool("enabled", "Whether the link is up.").default(true).custom(
            |options, slot| (options.properties(slot).get("link_down") != Some("1")).into(),
            |options, slot, enabled| options.edit(slot, |device| device.set("link_down", enabled.is_empty().then_some("1"))),
        ),
        Attr::string("bridge", "The bridge or SDN network to connect to.").default("vmbr0").property("bridge").absent(""),
        Attr::string("mac_address", "The MAC address; a random one unless set.")
            .computed()
            .matching(r"\s*[[:xdigit:]]{2}([:-][[:xdigit:]]{2}){5}\s*", "a MAC address such as BC:24:11:00:00:01")
            .normalized(usual_mac)
            .property("hwaddr")
            .codec(|mac| mac.into(), |mac| sent_mac(mac).to_string()),
        flag("firewall", "Whether Proxmox's firewall filters the interface.").property("firewall"),
        flag("host_managed", "Whether the node sets the addresses, for a container with no network tools. Needs Proxmox 9.1.").property("host-managed").restarts(),
        amount("vlan_id", "The VLAN tag; none if 0.").between(0, 4094).property("tag"),
        amount("mtu", "The MTU; the bridge's if 0.")
            .validate(|mtu| match mtu.as_int() {
                Some(0 | 64..=65535) => Ok(()),
                _ => Err("must be 0, or between 64 and 65535".into()),
            })
            .property("mtu"),
        Attr::float("rate_limit", "Megabytes per second; no limit if 0.").default(0).at_least(0).property("rate"),
    ];
    vec![
        Attr::blocks("network_interface", "A network interface, matched by position. Its addresses are in the `ip_config` at the same position.", fields)
            .count(0, 10)
            .slot(Slot::Packed("net"))
            .needs(NETWORK),
    ]
}
